"""A quality workload as an experiment file gives it, and where its items come from."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, Field, JsonValue, StrictBool, model_validator

from inferbook.errors import InputError, suggest
from inferbook.spec import question_file, tasks
from inferbook.spec.quality import MOST_ITEMS, Quality
from inferbook.spec.questions import SCORERS, Question
from inferbook.spec.secrets import credential_in
from inferbook.spec.tasks import retrieval
from inferbook.spec.values import Count, NotNegative, Tokens, one_of
from inferbook.spec.yamlfile import BadKey, Strict

_DEFAULT_ITEMS = 200
_DEFAULT_RETRIEVAL_LEN = 8192
_MOST_RETRIEVAL_TOKENS = 10**8  # in all prompts together, which are held in memory
_PACKAGED_TASK = re.compile(r"inspect_evals/\w+")
_TASK_FILE = re.compile(r"(?P<path>.+\.py)(?P<name>@\w+)?")


@dataclass(frozen=True)
class ItemSource:
    """What a quality workload needs besides its identity. None of it is stored with a run."""

    questions: Sequence[Question] = ()  # of a user's file
    inspect_task: str | None = None  # a name, or a file's absolute path
    task_args: Mapping[str, JsonValue] = field(default_factory=dict)
    keep_outputs: bool = False


class QualityEntry(Strict):
    """The keys of a quality workload."""

    kind: Literal["quality"]
    task: str | None = None
    file: str | None = None
    items: Annotated[Count, Field(le=MOST_ITEMS)] | None = None
    scorer: Annotated[str, one_of(*SCORERS)] | None = None
    task_args: dict[str, JsonValue] | None = None
    input_len: Tokens | None = None
    max_tokens: Tokens = Field(default=1024, validation_alias=AliasChoices("max_tokens", "output_len"))
    concurrency: Count = 32
    temperature: Annotated[NotNegative, Field(le=2)] = 0
    keep_outputs: StrictBool = False

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if (self.task is None) == (self.file is None):
            raise ValueError(f"give either `file` or `task`. The built-in tasks are {', '.join(tasks.NAMES)}.")
        if self.task is not None and self.task not in tasks.NAMES and not self._names_inspect_task:
            others = "An Inspect task is written as inspect_evals/gsm8k, or as the path of its .py file."
            raise BadKey("task", f"'{self.task}' is not a built-in task. {suggest(self.task, tasks.NAMES)} {others}")
        if self.scorer and self.task:
            raise BadKey("scorer", "a task has a scorer of its own. Remove this.")
        if self.task_args and not self._names_inspect_task:
            raise BadKey("task_args", "only an Inspect task takes these. Remove them.")
        if credential_in(self.task_args or {}):
            raise BadKey("task_args", "these hold a secret, which every run would store. Export it in your shell.")
        if self.input_len and self.task != tasks.RETRIEVAL:
            raise BadKey("input_len", "these prompts have their own lengths. Remove this.")
        if self.input_len and self.input_len < retrieval.SHORTEST:
            raise BadKey("input_len", f"the retrieval task needs at least {retrieval.SHORTEST} tokens. Raise this.")
        return self

    @property
    def _names_inspect_task(self) -> bool:
        return bool(self.task and (_PACKAGED_TASK.fullmatch(self.task) or _TASK_FILE.fullmatch(self.task)))

    def resolve(self, folder: Path) -> tuple[Quality, ItemSource]:
        """Return what enters a run's key, and the rest. Relative paths start at `folder`. Raises InputError."""
        keys = self.model_dump(include={"task", "input_len", "max_tokens", "concurrency", "temperature"})
        keys |= {"items": self.items or _DEFAULT_ITEMS, "task_args": self.task_args or None}
        questions: Sequence[Question] = ()
        inspect_task = self.task if self._names_inspect_task else None
        task_file = _TASK_FILE.fullmatch(self.task or "")
        if self.file is not None:
            questions = question_file.read(folder / Path(self.file).expanduser(), self.scorer or "exact")[: self.items]
            content = json.dumps([[one.messages, one.targets, one.scorer] for one in questions])
            keys |= {"items": len(questions), "digest": _digest(content.encode())}
        elif task_file:
            path = (folder / Path(task_file["path"]).expanduser()).absolute()
            name = task_file["name"] or ""
            inspect_task = f"{path}{name}"
            arguments = json.dumps([name, self.task_args or {}], sort_keys=True)  # these may hold paths or prompts
            digest = _digest(_code(path) + arguments.encode())
            keys |= {"task": None, "task_args": None, "task_file": True, "digest": digest}
        elif self.task == tasks.RETRIEVAL:
            keys["input_len"] = self.input_len or _DEFAULT_RETRIEVAL_LEN
            if keys["input_len"] * keys["items"] > _MOST_RETRIEVAL_TOKENS:
                raise InputError(f"the prompts exceed the limit of {_MOST_RETRIEVAL_TOKENS:,} tokens. Lower `items`.")
        return Quality(**keys), ItemSource(questions, inspect_task, self.task_args or {}, self.keep_outputs)


def _code(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the file of an Inspect task.") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
