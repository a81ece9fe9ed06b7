"""The one call with which a notebook runs or loads its experiment."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from inferbook import project
from inferbook.analysis.study import Study, load
from inferbook.errors import InputError
from inferbook.spec.experiment import load_all, select
from inferbook.store.folder import Store


def study(
    experiment: str | Path, results: str | Path | None = None, only: Sequence[str] = (), measure: bool | str = False
) -> Study:
    """All evidence on an experiment file, or on a folder of them. Relative paths start at the project's root.

    `results` is the folder of this machine's runs; without it only tracked results are read. `measure` first runs
    what is missing (True), that and what failed ("failed"), or everything ("all"), for the configurations in `only`.
    """
    if measure not in (False, True, "failed", "all"):
        raise InputError(f"measure: {measure!r} is not one of False, True, 'failed' and 'all'.")
    root = project.root()
    experiments = load_all(root / experiment)
    cells = select(experiments, [only] if isinstance(only, str) else only)
    store = Store(root / (results or project.LOCAL)) if results or measure else None
    if store and measure:
        warnings.filterwarnings("ignore", "IProgress not found")  # the hub's progress bars, which are off anyway
        from inferbook.sweep.runner import Sweep  # slow imports, which reading does not need

        with Sweep(store, root) as sweep:
            sweep.run(sweep.plan(cells, measure))
    return load(experiments, root, store)
