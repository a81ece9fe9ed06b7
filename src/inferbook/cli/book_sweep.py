"""The measuring half of `inferbook book`: hand the sweep's plan to the notebooks, a pass at a time."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from inferbook.book.build import Book
from inferbook.cli import launch
from inferbook.errors import InferbookError, SweepStopped
from inferbook.spec.experiment import select
from inferbook.sweep import bar, estimate, notebook
from inferbook.sweep.options import Options
from inferbook.sweep.plan import PlanItem, pending
from inferbook.sweep.progress import say
from inferbook.sweep.runner import Sweep
from inferbook.sweep.slurm.submission import Submission
from inferbook.texts import counted


def measure_book(
    book: Book, sweep: Sweep, only: Sequence[str], yes: bool, skip_node_check: bool
) -> InferbookError | None:
    """Measure the smoke test and the selected configurations.

    Returns what cut the sweep short, if anything did, so that the report can be built before it is raised.
    """
    chosen = launch.checked_selection(book.experiments, only)
    smoke = select([experiment for experiment in book.experiments if experiment.smoke], [])
    selected = [one for one in smoke if one not in chosen] + chosen
    try:
        items = pending(launch.prepare(sweep, selected, yes, "never" if skip_node_check else "always"))
        if isinstance(sweep, Submission):
            sweep.run(items)
        else:
            with bar.following(estimate.each_run_s(items), sweep.options) as followed:
                _in_notebooks(book, items, followed)
    except SweepStopped as stopped:
        return stopped
    return _left_undone(sweep, items)


def _in_notebooks(book: Book, items: Sequence[PlanItem], options: Options) -> None:
    """Execute a notebook for each stretch of the plan that belongs to one experiment and one pass."""
    stretches = [list(group) for _, group in groupby(items, lambda item: (item.in_first_pass, item.experiment.path))]
    after_headlines = False
    for number, stretch in enumerate(stretches, 1):
        if options.budget.spent():
            return
        first = stretch[0]
        if after_headlines and not first.in_first_pass:
            say(f"The headline configurations are done. A first report is at {book.build()}")
        say(f"Notebook {number} of {len(stretches)}: {first.experiment.title}")
        names = [item.configuration.name for item in stretch]
        executed = book.measure(first.experiment, names, options.as_parameter())
        options = notebook.options_after(executed, options)
        after_headlines = first.configuration.headline


def _left_undone(sweep: Sweep, items: Sequence[PlanItem]) -> InferbookError | None:
    noted = sweep.store.ledger().skipped
    # A machine without a GPU is promised only the stored report where its engine cannot be built.
    without_engine = [
        item for item in sweep.faulted if item.runs and not item.engine.installed and item.engine.id.build != "cpu"
    ]
    reasons = Counter(noted[item.name] for item in [*without_engine, *items] if item.name in noted)
    if not reasons:
        return None
    lines = [f"  {counted(count, 'configuration')}: {reason}" for reason, count in reasons.items()]
    return InferbookError("\n".join(["Some configurations were not measured:", *lines]))
