"""The one call with which a notebook runs or loads its experiment."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from inferbook import project
from inferbook.analysis.results import Results, Snapshot, load_experiments
from inferbook.spec.experiment import load_all, select
from inferbook.store.folder import Store
from inferbook.sweep.options import Options

_reading_once = False


def run_experiment(
    experiment: str | Path,
    results: str | Path | None,
    only: Sequence[str],
    measure: bool | str | Mapping[str, object],
) -> Results:
    """Do what `inferbook.run` describes."""
    options = None if measure is False else Options.from_parameter(measure)
    root = project.root()
    store = root / (results or project.LOCAL) if results or options else None
    patterns = [only] if isinstance(only, str) else only
    if store and options:
        from inferbook.sweep import notebook  # slow imports, which reading does not need

        notebook.measure(select(load_all(root / experiment), patterns), Store(store), root, options)
        _snapshot.cache_clear()
        _of_folder.cache_clear()
    if not _reading_once:
        found = load_experiments(load_all(root / experiment), root, Store(store) if store else None)
    elif (root / experiment).is_dir():
        found = _of_folder(root / experiment, root, store).twin()
    else:
        found = _snapshot(root, store).results(load_all(root / experiment))
    select(found.experiments, patterns)  # a mistyped pattern is refused, even if nothing is measured
    return found


def read_once() -> None:
    """Let later calls in this process share one reading of the stored runs, as a build's notebooks can."""
    global _reading_once
    _reading_once = True


@lru_cache(maxsize=1)
def _snapshot(root: Path, store: Path | None) -> Snapshot:
    return Snapshot(root, Store(store) if store else None)


@lru_cache(maxsize=1)
def _of_folder(folder: Path, root: Path, store: Path | None) -> Results:
    return _snapshot(root, store).results(load_all(folder))
