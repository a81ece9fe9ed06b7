"""The catalogue: the shipped tables of cards and models, and the user's own `catalogue.toml` on top of them."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from inferbook import project
from inferbook.errors import InputError, suggest
from inferbook.sizing import checks

Kind = Literal["cards", "models"]
OWN = "catalogue.toml"


class Entry(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...


E = TypeVar("E", bound=Entry)


def own_file() -> Path:
    return (project.find() or Path.cwd()) / OWN


@cache
def _shipped(kind: Kind) -> dict[str, Any]:
    return dict(tomllib.loads(project.read_text(Path(__file__).parent / "data" / f"{kind}.toml"))[kind])


def _own(kind: Kind, make: type[E]) -> dict[str, E]:
    if not (path := own_file()).is_file():
        return {}
    try:
        data = tomllib.loads(project.read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None
    for table in (name for name in data if name not in ("cards", "models") or not isinstance(data[name], dict)):
        raise InputError(f"{path}: '{table}' is not known. Start each entry with [cards.NAME] or [models.NAME].")
    return {name: checked(make, name, entry, f"{path}: {kind}.{name}") for name, entry in data.get(kind, {}).items()}


def checked(make: type[E], name: str, entry: object, where: str) -> E:
    """An entry whose keys and values were checked. The import is slow, so the shipped ones are left to a test."""
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(entry, dict):
        raise InputError(f"{where}: expected a table of `key = value` lines.")
    known = [field.name for field in fields(make) if field.name != "id"]  # type: ignore[arg-type]
    for key in (key for key in entry if key not in known):
        dotted = isinstance(entry[key], dict) and key[0].isdigit()
        raise InputError(f"{where}.{key}: " + ("quote a name that holds a dot." if dotted else suggest(key, known)))
    try:
        made = TypeAdapter(make).validate_python({"id": name, "title": name} | entry)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise InputError(f"{where}.{first['loc'][0]}: {first['msg']}.") from None
    for key in entry.keys() - {"config"}:
        value = getattr(made, key)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        for number in (item for item in items if isinstance(item, int | float)):
            checks.positive(**{f"{where}.{key}": number})
    return made


def entries(kind: Kind, make: type[E]) -> dict[str, E]:
    """By id. An entry of the user's replaces a shipped one of the same id."""
    return {name: make(**{"id": name} | entry) for name, entry in _shipped(kind).items()} | _own(kind, make)


def plain(name: str) -> str:
    """A name without what people vary: letter case, spaces and hyphens."""
    return re.sub(r"[\s_-]", "", name.lower())


def match(name: str, known: Mapping[str, E]) -> E | None:
    return next((entry for entry in reversed(list(known.values())) if plain(name) in map(plain, entry.names)), None)


def remedy(name: str, known: Mapping[str, E]) -> str:
    """For a name that matches no entry."""
    ids = {plain(other): key for key, entry in known.items() for other in entry.names}
    close = [key for key in known if plain(name) and plain(name) in plain(key)]
    close = close or [ids[other] for other in get_close_matches(plain(name), ids, n=1, cutoff=0.7)]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else f"Choose from: {', '.join(known)}."
