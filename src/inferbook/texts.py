"""Make other programs' and other people's text safe to print, and write counts and amounts of money."""

import math
import re

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor movement
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, links and the clipboard
)
# Control characters other than tab and newline, the overrides of writing direction, and halves of surrogate pairs.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text without anything that a terminal would obey. A carriage return becomes a line break."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", lines))


def one_line(text: str) -> str:
    """Return the text with line breaks and other unprintable characters as Python's escapes, such as \\n."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    """Return "1 replica" or "4 replicas"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def money(amount: float, currency: str = "$") -> str:
    """Return an amount without cents from 100 up, and with at least two significant digits below."""
    decimals = 0 if amount >= 100 or amount == 0 else max(2, 1 - math.floor(math.log10(abs(amount))))
    space = " " if currency.isalpha() else ""
    return f"{currency}{space}{amount:,.{decimals}f}"
