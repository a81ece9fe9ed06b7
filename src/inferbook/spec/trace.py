"""Read a trace of requests: Mooncake's JSON lines, or a table of time, input tokens and output tokens."""

import csv
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import StrictBool

from inferbook import project
from inferbook.errors import InputError
from inferbook.spec import times
from inferbook.spec.traffic import Arrival, Trace
from inferbook.spec.values import Positive, one_of
from inferbook.spec.yamlfile import Strict

MAX_BYTES, MAX_PROMPT_TOKENS = 200 * 10**6, 10**8  # the client holds every prompt in memory
_HEADER_WITHIN = 30
_COLUMNS = {
    "time": r"(request|start|arrival|created|received)?(time(stamp)?|ts|date(time)?|at)(utc)?|arrival|start|created|t",
    "input": r"(num)?(input|prompt|context|request|in)(tokens?(count)?|len(gth)?)?|tokensin",
    "output": r"(num)?(output|completion|generated|response|out)(tokens?(count)?|len(gth)?)?|tokensout",
}
_UNIT = r"(ms|millis(?:econds)?|s|sec(?:ond)?s?|us|ns)?"
Row = tuple[int, Mapping[str, Any]]


class TraceEntry(Strict):
    """A trace as an experiment file gives it."""

    kind: Literal["trace"]
    file: str
    seconds: Positive | None = None  # of the trace's own time, from its first request
    speed: Positive = 1
    time_unit: Annotated[str, one_of(*times.UNITS)] | None = None
    day_first: StrictBool | None = None


def _plain(name: object) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


def _roles(names: list[str]) -> dict[str, list[str]]:
    """The names that could be each column. A bare word such as "prompt" gives way to "prompt tokens"."""
    found = {
        role: [n for n in names if re.fullmatch(f"({p}){_UNIT * (role == 'time')}", _plain(n))]
        for role, p in _COLUMNS.items()
    }
    return {role: [n for n in some if re.search("token|len|time", _plain(n))] or some for role, some in found.items()}


def _columns(names: list[str]) -> dict[str, str]:
    for role, some in (roles := _roles(names)).items():
        if len(some) != 1:
            problem = f"both {some[0]!r} and {some[1]!r} could be" if some else "no column is"
            raise InputError(f"{problem} the {role}. Name three columns time, input_tokens and output_tokens.")
    return {role: some[0] for role, some in roles.items()}


def _table(text: str) -> Iterator[Row]:
    lines = text.splitlines(keepends=True) or [""]

    def cells(n: int, separator: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader(lines[n : n + 1], delimiter=separator, skipinitialspace=True))]

    def likeness(place: tuple[int, str]) -> int:
        return sum(map(bool, _roles(cells(*place)).values()))

    first, separator = max(((n, s) for n in range(min(len(lines), _HEADER_WITHIN)) for s in ",;\t|"), key=likeness)
    head, rows = cells(first, separator), csv.reader(lines[first + 1 :], delimiter=separator, skipinitialspace=True)
    _columns(head)
    for row in ([cell.strip() for cell in row] for row in rows):
        line = first + 1 + rows.line_num
        if any(row) and row != head:  # exports that were joined repeat their header
            if any(row[len(head) :]) or any(head[len(row) :]):
                raise InputError(f"line {line} has {len(row)} cells, and the header {len(head)}.")
            yield line, dict(zip(head, row, strict=False))


def _json_lines(text: str) -> Iterator[Row]:
    whole = text.lstrip().startswith("[")
    for n, line in enumerate([text] if whole else re.split(r"\r\n?|\n", text), 1):
        try:
            items = json.loads(line) if whole else [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {n} is not valid JSON: {error}. Give one request on each line.") from None
        for place, item in enumerate(items, n):
            if not isinstance(item, dict):
                raise InputError(f"line {place} is not a JSON object.")
            yield place, item


def _tokens(line: int, name: str, value: object) -> int:
    text = "" if value is None else str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}([,'’\s]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    if not (match := re.fullmatch(r"([0-9]{0,9})([.,]00?)?", text)):
        raise InputError(f"line {line}: {name} is {text!r:.40}, which is not plainly a whole number of tokens.")
    return int(match[1] or 0)


def _blocks(line: int, row: Mapping[str, Any]) -> tuple[int, ...]:
    blocks = row.get("hash_ids") or []
    if isinstance(blocks, str) and re.fullmatch(r"\[[\d, ]*\]", blocks):
        blocks = [int(word) for word in re.findall(r"\d+", blocks)]
    if not isinstance(blocks, list) or not all(re.fullmatch(r"-?[0-9]{1,40}(\.0)?", str(block)) for block in blocks):
        raise InputError(f"line {line}: hash_ids must be a list of whole numbers.")
    return tuple(int(str(block).removesuffix(".0")) for block in blocks)


def _arrivals(text: str, entry: TraceEntry) -> list[Arrival]:
    rows = list(_json_lines(text) if re.search(r"(?m)^\s*(\[\s*)?\{", text[:1000]) else _table(text))
    if not rows:
        raise InputError("it holds no request.")
    names = _columns(list(rows[0][1]))
    for line, name in ((line, name) for line, row in rows for name in names.values() if name not in row):
        raise InputError(f"line {line} has no {name}.")
    stated = re.search(rf"(?:[\W_]|(?<=[a-z])(?=[A-Z]))(?i:{_UNIT})\W*$", names["time"])  # time_ms, Time (s), timeMs
    mooncake = (_plain(names["time"]), _plain(names["input"])) == ("timestamp", "inputlength")
    unit = stated and (stated[1] or "").lower()
    unit = ("ms" if unit.startswith("m") else unit if unit in times.UNITS else "s") if unit else None
    cells = [(line, str(row[names["time"]]).strip()) for line, row in rows]
    seconds = times.read(cells, entry.time_unit or unit, "ms" if mooncake else None, entry.day_first)
    given, got = names["input"], names["output"]
    return [
        Arrival(time_s, _tokens(line, given, row[given]), _tokens(line, got, row[got]), _blocks(line, row))
        for time_s, (line, row) in zip(seconds, rows, strict=True)
    ]


def read(path: Path, entry: TraceEntry) -> tuple[Trace, list[Arrival]]:
    """The arrivals in order of time, from zero. Files that differ only in their spelling give the same digest."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} has more than {MAX_BYTES // 10**6} MB. Keep the hour that you want to replay.")
    text = project.read_text(path)
    try:
        rows = sorted(_arrivals(text, entry))
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    rows = [row for row in rows if not entry.seconds or row.time_s - rows[0].time_s <= entry.seconds]
    if not (whole := [row for row in rows if row.input_len and row.output_len]):
        raise InputError(f"{path}: no request has both a prompt and an answer.")
    if (tokens := sum(row.input_len for row in whole)) > MAX_PROMPT_TOKENS:
        raise InputError(f"{path}: {tokens:,} prompt tokens, and the limit is {MAX_PROMPT_TOKENS:,}. Set `seconds`.")
    arrivals = sorted(row._replace(time_s=round((row.time_s - whole[0].time_s) / entry.speed, 3)) for row in whole)
    digest = hashlib.sha256(json.dumps(arrivals).encode()).hexdigest()[:16]
    sizes = {"requests": len(whole), "left_out": len(rows) - len(whole), "seconds": arrivals[-1].time_s}
    return Trace(kind="trace", digest=digest, **sizes), arrivals
