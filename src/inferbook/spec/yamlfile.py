"""Read a user's YAML file, and word every complaint about it with file, line, key and remedy."""

import re
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml
from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError, model_validator

from inferbook.errors import InputError, suggest
from inferbook.spec.spelling import CURRENT_KEYS

Key = tuple[str | int, ...]  # the way from the top of a file to a value
Parsed = TypeVar("Parsed", bound=BaseModel)
_MAX_KB, _MAX_DEPTH, _MAX_DIGITS = 100, 30, 100
_MAX_VALUES, _MAX_CHARACTERS = 50_000, 2_000_000  # with aliases expanded
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class BadKey(ValueError):
    """A mapping has a key that it must not have."""

    def __init__(self, key: object, problem: str) -> None:
        super().__init__(problem)
        self.key = str(key)


class Strict(BaseModel):
    """A part of a user's file. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        return cls.only_known(data)

    @classmethod
    def aliases(cls) -> dict[str, str]:
        """Return the name of a field for each other name by which a file may give it."""
        found: dict[str, str] = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.validation_alias, AliasChoices):
                found |= {str(alias): name for alias in field.validation_alias.choices if alias != name}
        return found

    @classmethod
    def only_known(cls, data: Any) -> Any:
        """Return the data as it is. Raises BadKey for an unknown key, and for a field given under two names."""
        if not isinstance(data, dict):
            return data
        for key in data:
            if key in cls.model_fields:
                continue
            aliases = cls.aliases()
            if key not in aliases:
                names = dict.fromkeys(CURRENT_KEYS.get(name, name) for name in [*cls.model_fields, *aliases])
                raise BadKey(key, f"unknown key. {suggest(key, names)}")
            if aliases[key] in data:
                raise BadKey(
                    key, f"this is another name for `{aliases[key]}`, which is also given. Keep one of the two."
                )
        return data


class _Loader(yaml.SafeLoader):
    """Refuses, with the line, what would otherwise end in one of Python's own errors."""

    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        if self._depth > _MAX_DEPTH:
            raise _Refused(f"nested deeper than the limit of {_MAX_DEPTH} levels.", self.line + 1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind, line = node.tag.rpartition(":")[2], node.start_mark.line + 1
        if kind in ("int", "float") and len(node.value) > _MAX_DIGITS:
            raise _Refused(f"a number is longer than the limit of {_MAX_DIGITS} digits. Quote it if it is text.", line)
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            raise _Refused(
                f"{node.value!r:.40} is not a valid {kind}. Correct it, or quote it as text.", line
            ) from None
        if isinstance(value, str) and (control := _CONTROL.search(value)):
            raise _Refused(f"text holds the control character {control[0]!a}. Remove it.", line)
        return value


class _Refused(Exception):
    def __init__(self, problem: str, line: int) -> None:
        self.problem, self.line = problem, line


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_KB * 1000 + 1)
    except OSError as error:
        siblings = [sibling.name for sibling in path.parent.glob("*.y*ml")]
        remedy = suggest(path.name, siblings) if siblings else "Give the path of a YAML file."
        raise InputError(f"{path}: {error.strerror}. {remedy}") from None
    if len(data) > _MAX_KB * 1000:
        raise InputError(f"{path} is larger than the limit of {_MAX_KB} kB for a YAML file. Split it.")
    return data


class YamlFile:
    """A YAML file's content in `data`, and the line of each of its keys."""

    def __init__(self, path: Path, start_from: str = "Start from a copy of a file in experiments/.") -> None:
        self.path = path
        self._lines: dict[Key, int] = {}
        self._characters = 0
        content = _read(path)
        try:
            loader = _Loader(content)
            root = loader.get_single_node()
            self._index(root, ())
            self.data: Any = root and loader.construct_document(root)
        except _Refused as refused:
            raise InputError(f"{path}:{refused.line}: {refused.problem}") from None
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            remedy = "Check indentation and quotes."
            if "\xa0".encode() in content:
                remedy += " Replace its no-break spaces, as copied from a web page, with plain ones."
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}. {remedy}") from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise InputError(f"{path}: not readable as YAML: {error}. Save it as UTF-8 text.") from None
        if not isinstance(self.data, dict):
            self.fail((), f"expected `key: value` lines. {start_from}")

    def _index(self, node: yaml.Node | None, key: Key) -> None:
        """Note the line of every key. Aliases are followed, as they can make a small file huge, or endless."""
        if len(self._lines) > _MAX_VALUES or self._characters > _MAX_CHARACTERS or len(key) > _MAX_DEPTH:
            limits = f"{_MAX_VALUES:,} values, {_MAX_CHARACTERS:,} characters and {_MAX_DEPTH} levels"
            self.fail(key[:1], f"too large or too deeply nested: the limits are {limits}. Check its aliases.")
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            if not all(isinstance(name, yaml.ScalarNode) for name, _ in node.value):
                self.fail(key, "a key is a list or a mapping, or an alias of one. Keys are limited to plain names.")
            children = [(name.value, name, value) for name, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(i, value, value) for i, value in enumerate(node.value)]
        elif node:
            self._characters += len(node.value)
        for name, marked, value in children:
            earlier = self._lines.get((*key, name))
            self._lines[*key, name] = marked.start_mark.line + 1
            self._characters += len(str(name))
            if earlier:
                self.fail((*key, name), f"already given on line {earlier}. Keep one of the two.")
            self._index(value, (*key, name))

    def has(self, key: Key) -> bool:
        """Return whether the file gives this key."""
        return key in self._lines

    def place(self, key: Key) -> str:
        """Return where a key is, as `x.yml:7: matrix[0].layout`. The line is that of its nearest part in the file."""
        present = key
        while present and not self.has(present):
            present = present[:-1]
        file = f"{self.path}:{self._lines[present]}" if present else str(self.path)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        return f"{file}: {dotted}" if dotted else file

    def fail(self, key: Key, problem: str) -> NoReturn:
        """Raise InputError for a problem with this key."""
        raise InputError(f"{self.place(key)}: {problem}")

    def require_known_keys(self, model: type[Strict], data: object, at: Key) -> None:
        """Refuse keys that the model does not take, without looking at their values."""
        try:
            model.only_known(data)
        except BadKey as bad:
            self.fail((*at, bad.key), str(bad))

    def parse(self, model: type[Parsed], data: object, at: Key = ()) -> Parsed:
        """Return the data, which stands in this file under the key `at`, as an instance of the model."""
        try:
            return model.model_validate(data)
        except ValidationError as invalid:
            self._explain(invalid, at)

    def _explain(self, invalid: ValidationError, at: Key) -> NoReturn:
        error = invalid.errors()[0]
        key = at + tuple(part for part in error["loc"] if part != "[key]")
        cause = error.get("ctx", {}).get("error")
        if cause:
            self.fail((*key, cause.key) if isinstance(cause, BadKey) else key, str(cause))
        if error["type"] == "missing":
            self.fail(key, "missing. Add it.")
        wanted = "Input should be `key: value` lines" if error["type"] in ("model_type", "dict_type") else error["msg"]
        self.fail(key, f"{error['input']!r:.80} is not valid. {wanted.replace('Input should be', 'It must be')}.")
