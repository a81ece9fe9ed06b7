"""The workloads of an experiment file: its own, or a suite that it names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, RootModel

from inferbook import project
from inferbook.errors import InputError, suggest
from inferbook.spec import trace
from inferbook.spec.chat_entry import FILE_KEYS, ChatEntry
from inferbook.spec.chat_file import ChatFile
from inferbook.spec.quality_entry import ItemSource, QualityEntry
from inferbook.spec.spelling import readable, stored_spelling
from inferbook.spec.traffic import AnyWorkload, Arrival, Chat, Conversations, Goodput, Intruder, Poisson, Resent
from inferbook.spec.values import Name
from inferbook.spec.workload import WorkloadEntry
from inferbook.spec.yamlfile import Key, YamlFile

_KINDS: Mapping[str, type[BaseModel]] = {
    "random": WorkloadEntry,
    "text": WorkloadEntry,
    "chat": ChatEntry,
    "goodput": Goodput,
    "resent": Resent,
    "intruder": Intruder,
    "conversations": Conversations,
    "trace": trace.TraceEntry,
    "quality": QualityEntry,
}
_AXES = ("concurrency", "input_len", "rate", "speed")
_UNTIMED = "a quality workload's requests are not timed. Put this on a `chat` workload beside it."
# Keys that most kinds take, and why a kind does not.
_NOT_FOR = {
    "goodput": {
        "rate": "a goodput search chooses its own rates. Remove this.",
        "chat": "unknown key. Did you mean 'file'?",
    },
    "trace": {"rate": "a trace has its own arrival times. Use `speed` to change their rate."},
    "resent": {"rate": "its two requests go one after the other. Remove this."},
    "intruder": {"rate": "its requests have fixed times. Remove this."},
    "quality": dict.fromkeys(("rate", "ttft_ms", "tpot_ms", "attainment"), _UNTIMED),
}


class _Entries(RootModel[Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]]):
    pass


@dataclass
class Suite:
    """An experiment's workloads by name, and what those that come from a user's file need of it."""

    workloads: dict[str, AnyWorkload] = field(default_factory=dict)
    for_speculation: set[str] = field(default_factory=set)
    traces: dict[str, Sequence[Arrival]] = field(default_factory=dict)
    chats: dict[str, ChatFile] = field(default_factory=dict)
    item_sources: dict[str, ItemSource] = field(default_factory=dict)  # of quality workloads
    notes: list[str] = field(default_factory=list)


def load(source: YamlFile, value: object) -> Suite:
    """Return the suite for the value of a file's `workloads`: the name of a suite, or the workloads themselves."""
    at: Key = ("workloads",)
    if isinstance(value, str):
        folders = (project.TEMPLATE / "experiments", source.path.parent)
        files = {file.stem: file for folder in folders for file in folder.glob("workloads/*.y*ml")}
        if value not in files:
            source.fail(at, f"there is no workloads/{value}.yml. {suggest(value, files)}")
        source, at = YamlFile(files[value]), ()
        value = source.data
    suite = Suite()
    for written, block in source.parse(_Entries, value, at).root.items():
        for name, keys in _expand(source, (*at, written), block):
            if name in suite.workloads:
                source.fail((*at, written), f"this gives a second workload named '{name}'. Rename one.")
            _add(suite, source, (*at, written), name, keys)
    return suite


def _expand(source: YamlFile, at: Key, block: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the keys of a workload, or of one for each value of its list."""
    lists = [key for key, value in block.items() if isinstance(value, list)]
    if not lists:
        yield str(at[-1]), block
    elif len(lists) > 1 or lists[0] not in _AXES or not block[lists[0]]:
        source.fail((*at, lists[-1]), f"only one of {', '.join(_AXES)} may be a list, and not an empty one.")
    else:
        axis = lists[0]
        for value in block[axis]:
            yield f"{at[-1]}-{value}".lower().replace(" ", ""), block | {axis: value}


def _add(suite: Suite, source: YamlFile, at: Key, name: str, keys: dict[str, Any]) -> None:
    written = str(keys.get("kind", "random"))
    kind = stored_spelling(written)
    if kind not in _KINDS:
        source.fail((*at, "kind"), f"'{written}' is not known. {suggest(written, [*map(readable, _KINDS)])}")
    if kind != written:
        keys = keys | {"kind": kind}
    for key, problem in _NOT_FOR.get(kind, {}).items():
        if key in keys:
            source.fail((*at, key), problem)
    if kind == "goodput" and "file" in keys:
        sent = {key: value for key, value in keys.items() if key in FILE_KEYS}
        one_request = source.parse(ChatEntry, sent | {"kind": "chat", "requests": 1}, at)  # each probe sets its own
        keys = {key: value for key, value in keys.items() if key not in sent}
        keys["chat"] = _chat(suite, source, at, name, one_request)
    entry: Any = source.parse(_KINDS[kind], keys, at)
    if isinstance(entry, WorkloadEntry):
        if entry.for_speculation:
            suite.for_speculation.add(name)
        entry = Poisson.of(entry.workload(), entry.rate) if entry.rate else entry.workload()
    elif isinstance(entry, ChatEntry):
        entry = _chat(suite, source, at, name, entry)
    elif isinstance(entry, trace.TraceEntry):
        try:
            entry, suite.traces[name] = trace.read(
                source.path.parent / Path(entry.file).expanduser(), entry, suite.notes
            )
        except InputError as error:
            source.fail((*at, "file"), str(error))
    elif isinstance(entry, QualityEntry):
        try:
            entry, suite.item_sources[name] = entry.resolve(source.path.parent)
        except InputError as error:
            source.fail((*at, "file" if "file" in keys else "task"), str(error))
    suite.workloads[name] = entry


def _chat(suite: Suite, source: YamlFile, at: Key, name: str, entry: ChatEntry) -> Chat:
    try:
        chat, suite.chats[name] = entry.resolve(source.path.parent, suite.notes)
    except InputError as error:
        source.fail((*at, "file"), str(error))
    return chat
