"""Read a user's YAML file, and word every complaint about it with file, line, key and remedy."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from inferbook.errors import InputError, suggest

Key = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)
_MAX_NODES = 50_000  # aliases can make a small file huge, or endless


class UnknownKey(ValueError):
    def __init__(self, key: object, known: Iterable[str]) -> None:
        super().__init__(f"unknown key. {suggest(key, known)}")
        self.key = str(key)


class Strict(BaseModel):
    """A part of a user's file. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        return cls.only_known(data)

    @classmethod
    def only_known(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKey(key, cls.model_fields)
        return data


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Key, int] = {}
        try:
            text = path.read_bytes()
            self._index(yaml.compose(text, yaml.SafeLoader), ())
            self.data = yaml.safe_load(text)
        except OSError as error:
            siblings = [p.name for p in path.parent.glob("*.y*ml")]
            remedy = suggest(path.name, siblings) if siblings else "Give the path of a YAML file."
            raise InputError(f"{path}: {error.strerror}. {remedy}") from None
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}. Check indentation and quotes.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path}: not readable as YAML: {error}. Save it as UTF-8 text.") from None
        if not isinstance(self.data, dict):
            self.fail((), "expected `key: value` lines. Start from a copy of a file in experiments/.")

    def _index(self, node: yaml.Node | None, key: Key) -> None:
        if len(self._lines) > _MAX_NODES or len(key) > 30:
            self.fail(key[:1], "too large or too deeply nested. Check its aliases.")
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(str(name.value), name, value) for name, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(i, value, value) for i, value in enumerate(node.value)]
        for name, marked, value in children:
            earlier = self._lines.get((*key, name))
            self._lines[*key, name] = marked.start_mark.line + 1
            if earlier:
                self.fail((*key, name), f"already given on line {earlier}. Keep one of the two.")
            self._index(value, (*key, name))

    def fail(self, key: Key, problem: str) -> NoReturn:
        line = next((f":{self._lines[key[:n]]}" for n in range(len(key), 0, -1) if key[:n] in self._lines), "")
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        raise InputError(f"{self.path}{line}: {dotted + ': ' if dotted else ''}{problem}")

    def parse(self, model: type[M], data: object, at: Key = ()) -> M:
        try:
            return model.model_validate(data)
        except ValidationError as invalid:
            self._explain(invalid, at)

    def _explain(self, invalid: ValidationError, at: Key) -> NoReturn:
        error = invalid.errors()[0]
        key, cause = (*at, *(part for part in error["loc"] if part != "[key]")), error.get("ctx", {}).get("error")
        if cause:
            self.fail((*key, cause.key) if isinstance(cause, UnknownKey) else key, str(cause))
        if error["type"] == "missing":
            self.fail(key, "missing. Add it.")
        wanted = "Input should be `key: value` lines" if error["type"] in ("model_type", "dict_type") else error["msg"]
        self.fail(key, f"{error['input']!r:.80} does not fit. {wanted.replace('Input should be', 'It must be')}.")
