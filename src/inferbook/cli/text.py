"""Tables and notes for a terminal. In a pipe or a log, nothing is wrapped or cut, and there are no colour codes."""

import io
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill

from inferbook.texts import one_line, printable

_UNLIMITED_WIDTH = 1_000_000
_NOTE_WIDTH = 100


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED_WIDTH


def table(lines: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns. A cell is plain text, never rich markup."""
    from rich.console import Console  # --json does not pay for these imports
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for line in lines:
        grid.add_row(*(Text(one_line(str(cell)), overflow="fold") for cell in line))
    drawn = io.StringIO()
    Console(file=drawn, width=_width(), force_terminal=False, force_jupyter=False).print(grid)
    for row in drawn.getvalue().splitlines():
        print(row.rstrip())


def notes(sentences: Iterable[str]) -> None:
    """Print each sentence as a bullet."""
    width = min(_width(), _NOTE_WIDTH) if sys.stdout.isatty() else _UNLIMITED_WIDTH
    for sentence in sentences:
        print(fill(printable(sentence), width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False))


def rounded(value: float) -> str:
    """Format a value to three significant digits, which is more than a prediction knows."""
    three_digits = float(f"{value:.3g}")
    return f"{three_digits:,.10g}"


def percentiles(values: Mapping[int, float]) -> str:
    """Return a latency's percentiles as "120 / 480 / 1,020", or "-" if it has none."""
    return " / ".join(map(rounded, values.values())) or "-"
