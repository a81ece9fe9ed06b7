"""The one call with which a notebook runs or loads its experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from inferbook import project
from inferbook.analysis.results import Results, load_experiments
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
        _remembered.cache_clear()
    read = _remembered if _reading_once and (root / experiment).is_dir() else _read
    found = read(root / experiment, root, store)
    select(found.experiments, patterns)  # a mistyped pattern is refused, even if nothing is measured
    return replace(found)  # with DataFrames of its own, which the caller may change


def read_once() -> None:
    """Let later calls in this process share one reading of a folder of experiments, as a build's notebooks can."""
    global _reading_once
    _reading_once = True


def _read(experiment: Path, root: Path, store: Path | None) -> Results:
    return load_experiments(load_all(experiment), root, Store(store) if store else None)


_remembered = lru_cache(maxsize=1)(_read)
