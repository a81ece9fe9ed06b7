"""Tell which columns of a trace hold the time and the lengths, from their names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from inferbook.errors import InputError, suggest
from inferbook.spec.yamlfile import Strict

_UNIT = r"(ms|millis(?:econds)?|s|sec(?:ond)?s?|us|ns)?"
_TIME = r"(request|start|arrival|created|received)?"
_INPUT, _OUTPUT = r"(num)?(input|prompt|context|request|in)", r"(num)?(output|completion|generated|response|out)"
_TOKENS = r"(tokens?(count)?|len(gth)?)"
# For each role, patterns of names without their punctuation. The first that matches any column decides, so a bare
# word such as "prompt" gives way to "prompt tokens".
_NAMES = {
    "time": (
        rf"{_TIME}(time(stamp)?|datetime)(utc)?{_UNIT}",
        rf"({_TIME}(ts|date|at)(utc)?|arrival|start|created|t){_UNIT}",
        rf"(arrived|started|starting|sent|submitted|requested)(at|time){_UNIT}",
    ),
    "input": (
        rf"{_INPUT}{_TOKENS}|tokensin",
        rf"(usage|genaiusage|responseusage)?(n|num|total)?(input|prompt|prefill)({_TOKENS}|toks)|tokensprompt|isl",
        _INPUT,
    ),
    "output": (
        rf"{_OUTPUT}{_TOKENS}|tokensout",
        rf"(usage|genaiusage|responseusage)?(n|num|total)?(output|completion|decode)({_TOKENS}|toks)|tokenscompletion|osl",
        _OUTPUT,
    ),
}
_REQUEST_COUNT = r"(n|num|numberof|total)?(model|api)?(requests|calls|invocations)(count|total)?|(request|call)?count"
_MAX_NESTING = 3


class Named(Strict):
    """The columns that the user names. A dot leads into a JSON object, as in `usage.prompt_tokens`."""

    time: str | None = None
    input: str | None = None
    output: str | None = None


class Columns(NamedTuple):
    """The names of a trace's columns, as its file spells them."""

    time: str
    input: str
    output: str
    requests: str | None  # a count of requests, which shows that rows are sums


def plain(name: object) -> str:
    """Return a name's letters, in lower case."""
    return re.sub(r"[^a-z]", "", str(name).lower())


def names_in(row: Mapping[str, Any], depth: int = 1) -> list[str]:
    """Return a row's names, with dots for those inside JSON objects."""
    names = []
    for name, value in row.items():
        if isinstance(value, dict) and depth < _MAX_NESTING:
            names += [f"{name}.{inner}" for inner in names_in(value, depth + 1)]
        else:
            names.append(name)
    return names


def value_of(row: Mapping[str, Any], name: str) -> Any:
    """Return a row's value under one of `names_in`, or None where an object is null. Raises KeyError."""
    if name in row:
        return row[name]
    outer, _, inner = name.partition(".")
    if row[outer] is None:
        return None
    if not isinstance(row[outer], dict):
        raise KeyError(name)
    return value_of(row[outer], inner)


def _candidates(role: str, names: list[str], named: Named) -> list[str]:
    wanted = getattr(named, role)
    if wanted:
        return [name for name in names if name.casefold() == wanted.casefold()]
    # A row's own columns come before those inside its objects. But `prompt` beside `usage.prompt_tokens` is text.
    own = [name for name in names if "." not in name]
    patterns = _NAMES[role]
    attempts = [(pattern, own) for pattern in patterns]
    nested = [(pattern, names) for pattern in patterns]
    for pattern, among in attempts + nested if role == "time" else attempts[:-1] + nested:
        found = [name for name in among if re.fullmatch(pattern, plain(name))]
        if found:
            return found
    return []


def roles_found(names: Iterable[str], named: Named) -> int:
    """Return how many of the time, the input and the output these names could give."""
    listed = list(names)
    return sum(1 for role in _NAMES if _candidates(role, listed, named))


def find(names: list[str], named: Named) -> Columns:
    """Return the columns. Raises InputError if one is missing, or if two names could be the same one."""
    found = {}
    for role in _NAMES:
        candidates = _candidates(role, names, named)
        if len(candidates) != 1:
            raise InputError(_problem(role, candidates, names, getattr(named, role)))
        found[role] = candidates[0]
    counts = [name for name in names if "." not in name and re.fullmatch(_REQUEST_COUNT, plain(name))]
    return Columns(**found, requests=counts[0] if counts else None)


def _problem(role: str, candidates: list[str], names: list[str], wanted: str | None) -> str:
    remedy = f"Name it, as in `columns: {{{role}: NAME}}`."
    if candidates:
        return f"both {candidates[0]!r} and {candidates[1]!r} could be the {role}. {remedy}"
    if wanted:
        return f"it has no column {wanted!r}, which `columns` names as the {role}. {suggest(wanted, names[:100])}"
    problem = f"no column gives the {role}; the columns are {names[:20]!r:.300}."
    if "messages" in names:
        chat = "To send those, use `kind: chat`."
        return f"{problem} A trace replays times and token counts, and not `messages`. {chat} {remedy}"
    if "results" in names and role != "time":
        return f"{problem} If its rows are a usage report's sums over time, export it as CSV and set `bucket_s`."
    return f"{problem} {remedy}"


def stated_unit(column: str) -> str | None:
    """Return the unit in a column's name, as in time_ms, Time (s) and timeMs."""
    stated = re.search(rf"(?:[\W_]|(?<=[a-z])(?=[A-Z]))(?i:{_UNIT})\W*$", column)
    if not stated or not stated[1]:
        return None
    unit = stated[1].lower()
    if unit.startswith("m"):
        return "ms"
    return unit if unit in ("us", "ns") else "s"
