"""Read a trace of requests: Mooncake's JSON lines, or any table or JSON with times, input and output tokens."""

import csv
import hashlib
import io
import json
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from pydantic import StrictBool

from inferbook import project
from inferbook.errors import InputError
from inferbook.spec import times, trace_blocks, trace_columns, trace_rows
from inferbook.spec.slo import WithSlo
from inferbook.spec.trace_columns import Named, plain
from inferbook.spec.traffic import BLOCK_TOKENS, Arrival, Trace
from inferbook.spec.values import Count, NotNegative, Positive, one_of

MAX_MB = 200
MAX_REQUESTS, MAX_PROMPT_TOKENS = 10**6, 10**8  # of a replay: the client holds every prompt in memory
MAX_SIMULATED = 10**5  # requests, of any length
_TEXTS = ("messages", "tools")
_UNCOUNTED_INPUT = ("cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's input_tokens lacks them


class TraceEntry(WithSlo):
    """A trace as an experiment file gives it."""

    kind: Literal["trace"]
    file: str
    seconds: Positive | None = None  # of the trace's own time, from its first request
    speed: Positive = 1
    time_unit: Annotated[str, one_of(*times.UNITS)] | None = None
    day_first: StrictBool | None = None
    columns: Named = Named()
    block_size: Count | None = None  # the tokens that each of `hash_ids` stands for
    bucket_s: NotNegative | None = None  # the period that each row sums; 0: each row is one request


def _whole(line: int, name: str, value: object) -> int:
    text = "" if value is None else str(value).strip()
    if text.isascii() and text.isdecimal() and len(text) < 10:  # the usual case, which millions of rows make slow
        return int(text)
    if re.fullmatch(r"[1-9]\d{0,2}([,'’\s]\d{3})+(\.00?)?", text):
        text = re.sub(r"[^\d.]", "", text)
    if re.fullmatch(r"[0-9]([.,][0-9]{1,20})?[eE]\+?0?[0-9]", text):
        text = f"{Decimal(text.replace(',', '.')).normalize():f}"
    match = re.fullmatch(r"([0-9]{0,9})([.,]00?)?", text)
    if not match:
        raise InputError(f"line {line}: {name} is {text!r:.40}, which is not a whole number of tokens.")
    return int(match[1] or 0)


class _Texts:
    """A column of texts with their lines, in little more memory than its characters. A list takes ten times that."""

    def __init__(self) -> None:
        self._lines, self._ends, self._bytes = array("I"), array("I"), io.BytesIO()

    def append(self, line: int, text: str) -> None:
        self._bytes.write(text.encode(errors="replace"))
        self._lines.append(line)
        self._ends.append(self._bytes.tell())

    def __iter__(self) -> Iterator[tuple[int, str]]:
        content, begin = self._bytes.getvalue(), 0
        for line, end in zip(self._lines, self._ends, strict=True):
            yield line, content[begin:end].decode()
            begin = end


class _ReplaySize:
    """Counts the requests of a replay, and refuses it as soon as it is too large."""

    def __init__(self, simulated: bool) -> None:
        self._simulated = simulated
        self._requests = self._tokens = 0

    def add(self, input_len: int, output_len: int) -> None:
        if input_len and output_len:
            self._requests += 1
            self._tokens += input_len
        if self._simulated:
            if self._requests > MAX_SIMULATED:
                raise InputError(f"a simulation takes at most {MAX_SIMULATED:,} requests. Set `seconds`, or lower it.")
        elif self._requests > MAX_REQUESTS or self._tokens > MAX_PROMPT_TOKENS:
            limits = f"{MAX_REQUESTS:,} requests and {MAX_PROMPT_TOKENS:,} prompt tokens"
            raise InputError(f"the replay is over the limit of {limits}. Set `seconds`, or lower it.")


class _Log:
    """A trace's file, read column by column, with notes on what the replay leaves out or takes for granted."""

    def __init__(self, file: TextIO, entry: TraceEntry, simulated: bool) -> None:
        self._entry = entry
        self._stated: dict[str, Any] = {}
        rows = trace_rows.read(file, entry.columns, self._stated)
        first = next(rows, None)
        if not first:
            raise InputError("it holds no request.")
        self._names = trace_columns.names_in(first[1])
        self._columns = trace_columns.find(self._names, entry.columns)
        if entry.bucket_s and not self._columns.requests:
            raise InputError("`bucket_s` needs a column with each row's number of requests. Name it num_requests.")
        self._times, self._blocks = _Texts(), _Texts()
        self._inputs, self._outputs, self._counts = array("Q"), array("Q"), array("Q")
        self._block_size = trace_blocks.BlockSize()
        self._texts: set[str] = set()
        size = _ReplaySize(simulated)
        for line, row in chain([first], rows):
            self._add(line, row)
            if not entry.seconds and not entry.bucket_s:  # all of it is replayed, so a refusal need not read on
                size.add(self._inputs[-1], self._outputs[-1])
        self.block_tokens = self._block_size.tokens(entry.block_size or self._stated_block_size())
        self._unit = entry.time_unit or trace_columns.stated_unit(self._columns.time)
        self._seconds = times.read(self._times, self._unit, self._usual_unit(), entry.day_first)

    def _add(self, line: int, row: Mapping[str, Any]) -> None:
        time, input_name, output_name, _ = self._columns
        input_len = _whole(line, input_name, _cell(line, row, input_name))
        output_len = _whole(line, output_name, _cell(line, row, output_name))
        ids = trace_blocks.ids(line, row["hash_ids"]) if "hash_ids" in row else []
        self._times.append(line, str(_cell(line, row, time)).strip())
        self._blocks.append(line, " ".join(ids))
        self._inputs.append(input_len)
        self._outputs.append(output_len)
        self._counts.append(self._requests_in(line, row))
        self._block_size.add(line, len(ids), input_len, output_len)
        for name in _TEXTS:
            if row.get(name):
                self._texts.add(name)

    def _requests_in(self, line: int, row: Mapping[str, Any]) -> int:
        name, bucket_s = self._columns.requests, self._entry.bucket_s
        if name is None or bucket_s == 0:
            return 1
        if bucket_s:
            return _whole(line, name, _cell(line, row, name))
        stated = str(row.get(name)).strip()
        if re.fullmatch(r"[1-9][\d\s.,eE+]*", stated) and not re.fullmatch(r"1([.,]00?)?", stated):
            raise InputError(
                f"line {line}: {name} is {stated:.20}, so its rows are sums over several requests. Set `bucket_s` to "
                "the seconds that a row covers to spread them evenly, or to 0 if each row is one request after all."
            )
        return 1

    def _stated_block_size(self) -> int | None:
        stated = self._stated.get("block_size")
        return stated if isinstance(stated, int) and stated > 0 else None

    def _usual_unit(self) -> str | None:
        """Return the unit of the public trace whose layout this is, if there is one."""
        layout = plain(self._columns.time), plain(self._columns.input)
        if layout == ("timestamp", "inputlength"):
            if "parent_chat_id" in self._names:  # Alibaba's Bailian
                return "s"
            return "ms" if self.block_tokens == BLOCK_TOKENS else None  # Mooncake
        is_vidur = layout == ("arrivedat", "numprefilltokens")
        is_kv_cache_tester = layout == ("t", "in") and "hash_id_scope" in self._stated
        return "s" if is_vidur or is_kv_cache_tester else None

    def requests(self) -> Iterator[Arrival]:
        """Yield the requests within `seconds` of the earliest, in the file's order."""
        earliest_s, wanted_s = min(self._seconds), self._entry.seconds
        rows = zip(self._seconds, self._inputs, self._outputs, self._counts, self._blocks, strict=True)
        for begin_s, inputs, outputs, count, (line, ids) in rows:
            if min(inputs, outputs) > 0 and not 0 < count <= min(inputs, outputs):
                raise InputError(f"line {line}: {count:,} requests cannot have {min(inputs, outputs):,} tokens.")
            count = count if inputs and outputs else min(count, 1)
            for index in range(count):
                time_s = begin_s + index * (self._entry.bucket_s or 0) / count
                if wanted_s and time_s - earliest_s > wanted_s:
                    break
                blocks = tuple(map(int, ids.split()))
                yield Arrival(time_s, _part(inputs, index, count), _part(outputs, index, count), blocks)

    def notes(self) -> Iterator[str]:
        """Yield what the user should know of how the file was read."""
        entry = self._entry
        if self._texts:
            texts = " and ".join(f"`{name}`" for name in sorted(self._texts))
            sent = "Each request is sent as random tokens of the length that it states."
            yield f"its {texts} are not replayed. {sent} To send the text itself, use `kind: chat`."
        uncounted = [name for name in self._names if name.endswith(_UNCOUNTED_INPUT)]
        if uncounted and self._columns.input.endswith("input_tokens"):
            yield f"prompts have the length of `{self._columns.input}` alone, without `{uncounted[0]}`."
        total = self._stated.get("total")
        if self._stated.get("has_more") is True or (isinstance(total, int) and total > len(self._inputs)):
            yield "it is one page of a longer log. Put the other pages after it in the file to replay them too."
        if self._block_size.leave_a_rest and self.block_tokens == BLOCK_TOKENS and not entry.block_size:
            yield f"in blocks of {BLOCK_TOKENS} tokens, its hash_ids do not cover whole prompts. Check `block_size`."
        if not self._unit and self._usual_unit() == "ms" and times.are_fractions(self._times):
            yield "its times have fractions, and are read as Mooncake's milliseconds. Set `time_unit` to confirm it."
        if entry.bucket_s is None and not self._columns.requests and _whole_minutes(self._seconds):
            yield "its times are whole minutes apart. If its rows are sums, add num_requests and set `bucket_s`."


def _cell(line: int, row: Mapping[str, Any], name: str) -> Any:
    try:
        return trace_columns.value_of(row, name)
    except KeyError:
        raise InputError(f"line {line} has no {name}.") from None


def _part(total: int, index: int, count: int) -> int:
    """Return one of `count` whole numbers that are as alike as can be, and add up to `total`."""
    return (total + index) // count


def _whole_minutes(seconds: Sequence[float]) -> bool:
    return any(seconds) and all(time_s % 60 == 0 for time_s in seconds)


def read(
    path: Path, entry: TraceEntry, notes: list[str] | None = None, simulated: bool = False
) -> tuple[Trace, list[Arrival]]:
    """Return what identifies a trace, and its arrivals in order of time, from zero.

    Files that differ only in their spelling give the same digest. `notes` is given what the user should be told.
    A trace that is only `simulated` has other limits, as no prompt is built.
    """
    file = project.open_text(path, MAX_MB, "Keep the hour that you want to replay.")
    usable: list[Arrival] = []
    left_out = 0
    size = _ReplaySize(simulated)
    try:
        log = _Log(file, entry, simulated)
        for request in log.requests():
            size.add(request.input_len, request.output_len)
            if request.input_len and request.output_len:
                usable.append(request)
            else:
                left_out += 1
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not usable:
        raise InputError(f"{path}: no request has both a prompt and an output.")
    if notes is not None:
        notes += [f"{path}: {note}" for note in log.notes()]
        if left_out:
            notes.append(f"{path}: rows left out for lack of a prompt or an output: {left_out:,}.")
    first_s = min(usable).time_s
    arrivals = sorted(row._replace(time_s=round((row.time_s - first_s) / entry.speed, 3)) for row in usable)
    other_blocks = log.block_tokens != BLOCK_TOKENS and any(arrival.blocks for arrival in arrivals)
    trace = Trace(
        kind="trace",
        digest=hashlib.sha256(json.dumps(arrivals).encode()).hexdigest()[:16],
        requests=len(usable),
        left_out=left_out,
        seconds=arrivals[-1].time_s,
        block_tokens=log.block_tokens if other_blocks else None,
        **entry.model_dump(include=set(WithSlo.model_fields)),
    )
    return trace, arrivals
