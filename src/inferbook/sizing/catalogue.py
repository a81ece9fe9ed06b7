"""The catalogue: the shipped tables of GPUs and models, and the user's own `catalogue.toml` on top of them."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from inferbook import project
from inferbook.errors import InputError, suggest
from inferbook.sizing import checks

Kind = Literal["cards", "models"]
OWN = "catalogue.toml"
_NOT_KEYS = ("id", "checkpoint")  # fields that an entry gets from the name that finds it
_KIND_OF_TABLE = {"gpus": "cards", "cards": "cards", "models": "models"}


class Entry(Protocol):
    """A GPU or a model in the catalogue."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that finds this entry."""


E = TypeVar("E", bound=Entry)


def own_file() -> Path:
    """Return where the user's catalogue belongs: in the project's root, or else in the working directory."""
    return (project.find() or Path.cwd()) / OWN


@cache
def _shipped(kind: Kind) -> dict[str, Any]:
    return dict(tomllib.loads(project.read_text(Path(__file__).parent / "data" / f"{kind}.toml"))[kind])


@cache
def _shipped_entries(kind: Kind, make: type[E]) -> dict[str, E]:
    """Cached, so that the values derived from each model's config are computed once."""
    return {name: make(**{"id": name} | entry) for name, entry in _shipped(kind).items()}


def _own(kind: Kind, make: type[E]) -> dict[str, E]:
    path = own_file()
    if not path.is_file():
        return {}
    try:
        data = tomllib.loads(project.read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None
    found = {}
    for table, listed in data.items():
        if table not in _KIND_OF_TABLE or not isinstance(listed, dict):
            raise InputError(f"{path}: '{table}' is not known. Start each entry with [gpus.NAME] or [models.NAME].")
        if _KIND_OF_TABLE[table] == kind:
            for name, entry in listed.items():
                found[name] = checked(make, name, entry, f"{path}: {table}.{name}")
    return found


def _numbers(value: object) -> list[float]:
    """Return the numbers in a value, a list or a table."""
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, int | float)]


def checked(make: type[E], name: str, entry: object, where: str) -> E:
    """Check a table's keys and values, and return it as an entry.

    Importing pydantic is slow, so the shipped entries are checked by a test instead.
    """
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(entry, dict):
        raise InputError(f"{where}: expected a table of `key = value` lines.")
    known = [field.name for field in fields(make) if field.name not in _NOT_KEYS]  # type: ignore[arg-type]
    unknown = [key for key in entry if key not in known]
    if unknown:
        key = unknown[0]
        if isinstance(entry[key], dict) and key[0].isdigit():  # TOML reads [models.a-1.5] as a table "5" in "a-1"
            raise InputError(f"{where}.{key}: quote a name that holds a dot.")
        raise InputError(f"{where}.{key}: {suggest(key, known)}")
    try:
        made = TypeAdapter(make).validate_python({"id": name, "title": name} | entry)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise InputError(f"{where}.{first['loc'][0]}: {first['msg']}.") from None
    for key in entry.keys() - {"config"}:
        for number in _numbers(getattr(made, key)):
            checks.positive(**{f"{where}.{key}": number})
    return made


def entries(kind: Kind, make: type[E]) -> dict[str, E]:
    """Return all entries of a kind by id. An entry of the user's replaces a shipped one of the same id."""
    return _shipped_entries(kind, make) | _own(kind, make)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Return a name without what people vary: letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]", "", name.lower())


def match(name: str, known: Mapping[str, E]) -> E | None:
    """Return the entry that has this name. The last one wins, so the user's entries hide shipped ones."""
    wanted = plain(name)
    for entry in reversed(list(known.values())):
        if wanted in map(plain, entry.names):
            return entry
    return None


def remedy(name: str, known: Mapping[str, E]) -> str:
    """Return a sentence of advice for a name that matches no entry."""
    wanted = plain(name)
    similar = [key for key in known if wanted and wanted in plain(key)]
    if not similar:
        ids = {plain(other): key for key, entry in known.items() for other in entry.names}
        similar = [ids[other] for other in get_close_matches(wanted, ids, n=1, cutoff=0.7)]
    if similar:
        return f"Did you mean {' or '.join(map(repr, similar))}?"
    return f"Choose from: {', '.join(known)}."
