"""A command's view of its whole sweep: a progress bar on a terminal, and a last word if time ran out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO, cast

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from inferbook.runtime.processes import scratch
from inferbook.sweep.options import Budget, Options
from inferbook.sweep.progress import Pace, say
from inferbook.sweep.unattended import Tee


def _draw(pace: Pace, budget: Budget) -> Table:
    line = Table.grid(padding=(0, 1), expand=True)
    line.add_column(ratio=1)
    line.add_column(no_wrap=True)
    line.add_row(ProgressBar(pace.runs, pace.done), f"{pace.done:,} of {pace.runs:,} runs, {pace.left(budget)}")
    return line


@contextmanager
def _bar(tee: Tee, pace_file: Path, budget: Budget) -> Iterator[None]:
    """It is drawn on the terminal alone. Lines go above it, and into the log as ever."""
    terminal = tee.stream
    console = Console(file=terminal, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Live(
        console=console,
        get_renderable=lambda: _draw(Pace.read(pace_file), budget),
        refresh_per_second=1,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        tee.stream = cast(TextIO, FileProxy(console, terminal))
        try:
            yield
        finally:
            tee.stream = terminal


@contextmanager
def following(estimates_s: Sequence[float], options: Options) -> Iterator[Options]:
    """Surround all the measuring of one command, whose runs have these estimates.

    Yields the options to measure with. They name the file through which any process can move the bar.
    """
    with scratch() as folder, ExitStack() as drawing:
        pace_file = folder / "pace.json"
        Pace.of(estimates_s).write(pace_file)
        if isinstance(sys.stderr, Tee) and sys.stderr.isatty() and estimates_s:
            drawing.enter_context(_bar(sys.stderr, pace_file, options.budget))
        yield options.model_copy(update={"pace_file": pace_file})
        pace = Pace.read(pace_file)
    if options.budget.spent() and pace.done < pace.runs:
        say(f"The time budget is spent after {pace.done:,} of {pace.runs:,} runs. Run the same command to resume.")
