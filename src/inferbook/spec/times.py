"""A column of times, as numbers or as dates. What could be read in two ways is refused."""

import re
import warnings
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from inferbook.errors import InputError

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": 86400.0}
_NUMBER = re.compile(r"\d+([.,]\d+)?([eE][+-]?\d{1,2})?")
_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+(09|1\d)")  # as a spreadsheet shows a Unix time
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d{2,4}\b")
_SECONDS = re.compile(r"\d:\d\d:\d\d|T\d{6}")
_UNIX_S = (1e9, 4e9)  # from 2001 to 2096
Cells = Iterable[tuple[int, str]]  # read several times; a trace may have millions, so they are no list


def read(cells: Cells, unit: str | None, usual_unit: str | None, day_first: bool | None) -> Sequence[float]:
    """Return each cell's time in seconds from the first cell's. Each cell comes with its line number.

    Numbers are in `unit`, or else Unix times, or else in `usual_unit`.
    """
    _, first = next(iter(cells))
    if not _NUMBER.fullmatch(first):
        return _dates(cells, day_first)
    values = array("d", (_number(line, text) for line, text in cells))
    _require_plain_commas(cells)
    if len(values) > 1 and all(_ROUNDED.fullmatch(text) for _, text in cells):
        raise InputError(f"a spreadsheet has rounded its times, such as {first}. Save them with all their digits.")
    unit = unit or _unix_unit(min(values)) or usual_unit
    if not unit:
        raise InputError(f"the times are numbers without a unit. Set `time_unit` to one of {', '.join(UNITS)}.")
    return array("d", ((value - values[0]) * UNITS[unit] for value in values))


def are_fractions(cells: Cells) -> bool:
    """Return whether the times are numbers, other than Unix times, of which some are not whole."""
    if not _NUMBER.fullmatch(next(iter(cells))[1]):
        return False
    values = array("d", (_number(line, text) for line, text in cells))
    return not _unix_unit(min(values)) and not all(value.is_integer() for value in values)


def _require_plain_commas(cells: Cells) -> None:
    """Refuse a column in which every comma could as well separate thousands as mark decimals."""
    example = next((text for _, text in cells if "," in text), None)
    if example and all(_THOUSANDS.fullmatch(text) for _, text in cells if "," in text):
        raise InputError(f"the time '{example}' is ambiguous. Use a point for decimals, and no other separator.")


def _unix_unit(earliest: float) -> str | None:
    """Return the unit in which this number is a plausible Unix time, if there is one."""
    for unit in ("s", "ms", "us", "ns"):
        if _UNIX_S[0] <= earliest * UNITS[unit] <= _UNIX_S[1]:
            return unit
    return None


def _number(line: int, text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"line {line}: the time {text!r:.40} is not a plain number, but the first time is.")
    return float(text.replace(",", "."))


def _day_first(cells: Cells) -> bool:
    matches = (_DAY_AND_MONTH.match(text) for _, text in cells)
    dates = {(int(match[1]), int(match[2])) for match in matches if match}
    first_is_day = any(first > 12 for first, _ in dates)
    second_is_day = any(second > 12 for _, second in dates)
    if len(dates) > 1 and first_is_day == second_is_day:
        raise InputError("its dates may have the day or the month first. Set `day_first` to true or false.")
    return first_is_day


def _date(line: int, text: str, day_first: bool) -> datetime:
    if not _SECONDS.search(text):
        raise InputError(f"line {line}: {text!r:.40} is not a time with hours, minutes and seconds.")
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    try:
        with warnings.catch_warnings(action="error"):  # an unknown zone would be dropped
            spaced = re.sub(r"(/\d{4}):", r"\1 ", text)  # Apache's logs join date and time with a colon
            return parser.parse(spaced, dayfirst=day_first and bool(_DAY_AND_MONTH.match(text)))
    except (ValueError, OverflowError, Warning):
        raise InputError(f"line {line}: {text!r:.40} is not a time. Write it like 2026-03-01 14:05:09.2.") from None


def _dates(cells: Cells, day_first: bool | None) -> Sequence[float]:
    day_first = _day_first(cells) if day_first is None else day_first
    first = _date(*next(iter(cells)), day_first)
    seconds = array("d")
    for line, text in cells:
        date = _date(line, text, day_first)
        if (date.tzinfo is None) != (first.tzinfo is None):
            raise InputError(f"line {line}: some times have a zone and others have none.")
        seconds.append((date - first).total_seconds())
    return seconds
