"""Options that take numbers as people type them, and refuse what is ambiguous by the option's name."""

import math
import re
from collections.abc import Callable
from typing import Any

from typer import Option

from inferbook.errors import InputError

_NUMBER = re.compile(r"(?P<digits>[+-]?(?:\d[\d,]*\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(?P<unit>.*)")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)[_\s](?=\d{3}(?!\d))")  # 4_000 or 4 000
_COMMAS_FOR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_FOR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_CURRENCY_SIGNS = "$€£ "
_SMALLEST, _LARGEST = 1e-9, 1e15  # these keep every product and quotient finite
_MOST_GPUS = 1024


def option(
    flag: str,
    read: Callable[[str], object],
    metavar: str,
    help: str,
    panel: str | None = None,
    alias: str | None = None,
) -> Any:
    """Return an option whose value `read` parses. Its ValueError becomes an InputError that names the option.

    `panel` is the option's group in --help, and `alias` another spelling of the flag.
    """
    flags = [flag, alias] if alias else [flag]

    def parse(text: object) -> object:
        try:
            return read(str(text).strip().lower())
        except ValueError as problem:
            raise InputError(f"{' / '.join(flags)}: '{text}' {problem}") from None

    return Option(*flags, parser=parse, metavar=metavar, help=help, rich_help_panel=panel)


def _number(text: str, units: dict[str, float], example: str, zero: bool = False) -> float:
    """Read a number and multiply it by the factor of its unit, if it has one."""
    match = _NUMBER.fullmatch(_DIGIT_SEPARATOR.sub("", text))
    if not match or match["unit"] not in ("", *units):
        raise ValueError(f"is not a number in a form that this option takes. Write it like {example}.")
    digits = match["digits"]
    if "," in digits and not _COMMAS_FOR_THOUSANDS.fullmatch(digits):
        raise ValueError(f"is ambiguous. Use a point for decimals, and write it like {example}.")
    value = float(digits.replace(",", "")) * units.get(match["unit"], 1)
    if value < 0 or (value == 0 and not zero):
        raise ValueError(f"is not valid. It must be {'zero or more' if zero else 'above zero'}.")
    if value > _LARGEST:
        raise ValueError("is too large.")
    if 0 < value < _SMALLEST:
        raise ValueError("is too small.")
    return value


def _whole(text: str, value: float) -> int:
    if _POINT_FOR_THOUSANDS.fullmatch(text):
        raise ValueError("is ambiguous. Write a whole number without a point.")
    if value != math.floor(value):
        raise ValueError("is not valid. It must be a whole number.")
    return int(value)


def count(text: str) -> int:
    """Read a whole number above zero."""
    return _whole(text, _number(text, {}, "2"))


def count_or_zero(text: str) -> int:
    """Read a whole number that may be zero."""
    return _whole(text, _number(text, {}, "3", zero=True))


def tokens(text: str) -> int:
    """Read a number of tokens. A k is 1,024, as in a model's "32K context"."""
    return _whole(text, _number(text, {"k": 2**10, "m": 2**20}, "32768 or 32k"))


def tokens_or_zero(text: str) -> int:
    """Read a number of tokens that may be zero."""
    return _whole(text, _number(text, {"k": 2**10, "m": 2**20}, "32768 or 32k", zero=True))


def measure(*units: str) -> Callable[[str], float]:
    """Return a reader for a positive number that may be followed by one of these units."""
    return lambda text: _number(text, dict.fromkeys(units, 1), "2.5")


def request_rate(text: str) -> float:
    """Read a number of requests per second."""
    return measure("/s", "req/s", "rps")(text)


def milliseconds(text: str) -> float:
    """Read a duration, and return milliseconds."""
    return _number(text, {"ms": 1, "s": 1000}, "500 or 0.5s")


def hours(text: str) -> float:
    """Read a duration, and return hours."""
    return _number(text, {"h": 1, "hour": 1, "hours": 1, "m": 1 / 60, "min": 1 / 60, "d": 24}, "8, 0.5 or 90min")


def speed(text: str) -> float:
    """Read a throughput in tokens per second. A k is 1,000."""
    return _number(re.sub(r"\s*tok/s$", "", text), {"k": 1000}, "4000 or 4k")


def money(text: str, zero: bool = False) -> float:
    """Read a price, with or without its currency sign. A k is 1,000."""
    return _number(text.strip(_CURRENCY_SIGNS), {"k": 1000}, "2800, 2.8k or 0.25", zero)


def money_or_zero(text: str) -> float:
    """Read a price that may be zero."""
    return money(text, zero=True)


def large_sum(text: str) -> float:
    """Read a price in the thousands. 2.800 is refused, because many write 2,800 that way."""
    if _POINT_FOR_THOUSANDS.fullmatch(text.strip(_CURRENCY_SIGNS)):
        raise ValueError("is ambiguous. Write thousands without a point, and at most two decimals.")
    return money(text)


def share(text: str) -> float:
    """Read a fraction or a percentage, and return a fraction above 0 and at most 1."""
    value = _number(text, {"%": 0.01}, "0.3 or 30%")
    if 1 < value <= 100 and not text.endswith("%"):
        raise ValueError(f"is ambiguous. Write {text}% or {value / 100:g}.")
    if value > 1:
        raise ValueError("is more than 100%.")
    return value


def gib(text: str) -> float:
    """Read an amount of memory, and return GiB."""
    if re.search(r"\d\s*[gm]b$", text):
        raise ValueError("is ambiguous: vLLM's logs write GB for GiB. Give GiB, as 57.5 or 57.5GiB.")
    return _number(text, {"gib": 1, "mib": 2**-10}, "57.5 or 57.5GiB")


def gpus(text: str) -> int:
    """Read a number of GPUs."""
    value = count(text)
    if value > _MOST_GPUS:
        raise ValueError(f"is more than {_MOST_GPUS:,} GPUs.")
    return value


def volume(text: str) -> float:
    """Read a number of requests or tokens that is billed. A k is 1,000, an M a million and a B a billion."""
    if _POINT_FOR_THOUSANDS.fullmatch(text):
        raise ValueError("is ambiguous. Write thousands without a point.")
    return _number(text, {"k": 1e3, "m": 1e6, "b": 1e9}, "500000, 500k or 1.2M")
