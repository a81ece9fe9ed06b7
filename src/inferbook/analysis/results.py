"""The results table: what `inferbook.load` and `inferbook.run` return."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from inferbook import project
from inferbook.analysis import evidence, frames, measured, problems
from inferbook.analysis.problems import Failure, Problems
from inferbook.errors import InputError, suggest
from inferbook.spec.experiment import Experiment, load_all
from inferbook.store import published
from inferbook.store.folder import Store
from inferbook.store.observation import Observation, StoredRun
from inferbook.store.records import Item, Moment, Production, Request


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Measured, imported and published figures. docs/python.md explains the DataFrames; the fields are internal."""

    root: Path
    experiments: Sequence[Experiment]
    observations: Sequence[Observation]
    skipped: Mapping[str, str]  # experiment/configuration: why this machine did not measure it
    outdated: int  # runs of these experiments whose settings are no longer in their files
    production: Sequence[Production]  # the newest period of each name

    @cached_property
    def measurements(self) -> pd.DataFrame:
        """One value in each row: a metric of one run, or one published figure. What is unstated is NA."""
        return frames.measurements(self.observations, self._rows)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each metric of each deployment and workload, with `mean`, `low`, `high` and `count` over repeats.

        The interval is Student's, at 95%, and for accuracy Wilson's over the items. Figures of different machines or
        sources are never averaged.
        """
        return self.summary_by_series.reset_index(drop=True)

    @cached_property
    def summary_by_series(self) -> pd.DataFrame:
        """Internal: the summary, with one index value for all metrics of a measured workload or a published line."""
        return frames.summary(self.observations, self._rows, self._problems)

    @cached_property
    def deployments(self) -> pd.DataFrame:
        """The settings of each configuration on each machine or in each source, indexed by `deployment`."""
        return frames.deployments(self._rows)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each workload that lost requests, with `failed_fraction`, `reason`, `cause` and `remedy`.

        `workload` is NA where the server did not start.
        """
        rows = [
            {"deployment": deployment, **asdict(failure)}
            for deployment, found in self._problems.items()
            for failure in found.failures
        ]
        return self._with_settings(rows, [field.name for field in fields(Failure)])

    @cached_property
    def warnings(self) -> pd.DataFrame:
        """A row for each reason to distrust a workload's figures: its `warning`, `text` and `effect`."""
        rows = [
            {
                "deployment": deployment,
                "workload": workload,
                "warning": one.name,
                "text": one.text,
                "effect": one.effect,
            }
            for deployment, found in self._problems.items()
            for workload, one in found.warnings
        ]
        return self._with_settings(rows, ["workload", "warning", "text", "effect"])

    @cached_property
    def sources(self) -> pd.DataFrame:
        """The lines of sources.csv. `short` is the name in the other tables' `source` column."""
        return _frame(published.Source, list(published.sources(self.root / project.PUBLISHED).values()))

    def requests(self, run_id: str) -> pd.DataFrame:
        """Return a row for each request of a measured run, with its tokens, its latencies in ms, and any error."""
        stored = self.stored(run_id)
        table = _frame(Request, stored.store.requests(stored.run)).rename(columns={"chunk_gaps_ms": "itl_ms"})
        table = table.astype({"ttft_ms": "float64", "output_tokens": "int64"})
        decoding_ms = table["itl_ms"].map(sum).astype("float64")
        further_tokens = (table["output_tokens"] - 1).where(table["output_tokens"] > 1)
        return table.assign(tpot_ms=decoding_ms / further_tokens, latency_ms=table["ttft_ms"] + decoding_ms)

    def items(self, run_id: str) -> pd.DataFrame:
        """Return a row for each item of a quality run, with its outcome, its tokens and why its output ended."""
        stored = self.stored(run_id)
        return _frame(Item, stored.store.items(stored.run)).astype({"score": "float64", "reasoning_tokens": "Int64"})

    def timeline(self, run_id: str) -> pd.DataFrame:
        """Return the server's token counters, queue and KV cache use over time, for conversations and traces."""
        stored = self.stored(run_id)
        return _frame(Moment, stored.store.timeline(stored.run))

    def stored(self, run_id: str) -> StoredRun:
        """Return the stored records of a measured run. They are internal, and may change between releases."""
        if run_id in self._stored:
            return self._stored[run_id]
        if any(one.run_id == run_id for one in self.observations):
            raise InputError(f"The run {run_id} was imported, and only its totals are stored.")
        raise InputError(f"No measured run has the id '{run_id}'. {suggest(str(run_id), list(self._stored)[-5:])}")

    def twin(self) -> "Results":
        """Internal: return the same results with DataFrames of their own, without computing the summary again."""
        twin = replace(self)
        shared = {"_rows": self._rows, "_problems": self._problems, "summary_by_series": self.summary_by_series.copy()}
        vars(twin).update(shared)
        return twin

    def __repr__(self) -> str:
        others = sum(one.evidence == "published" for one in self.observations)
        return f"<Results: {len(self._stored):,} measured runs, {others:,} published lines>"

    @cached_property
    def _stored(self) -> dict[str, StoredRun]:
        return {one.stored.run.id: one.stored for one in self.observations if one.stored}

    @cached_property
    def _problems(self) -> dict[str, Problems]:
        by_deployment = defaultdict(list)
        for one in self.observations:
            by_deployment[one.deployment].append(one)
        return {deployment: problems.find(some) for deployment, some in by_deployment.items()}

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return frames.described(self.observations, self._problems)

    def _with_settings(self, rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=["deployment", *columns]).astype({"deployment": "str", "workload": "str"})
        return table.join(self.deployments, on="deployment")


def _frame(model: type[BaseModel], records: Sequence[BaseModel]) -> pd.DataFrame:
    return pd.DataFrame([record.model_dump() for record in records], columns=list(model.model_fields))


def load_experiments(experiments: Sequence[Experiment], root: Path, local: Store | None) -> Results:
    """Return the current runs of these experiments beside all imported and published figures."""
    return Snapshot(root, local).results(experiments)


def load_project(folder: str | Path | None) -> Results:
    """Return every run of a project once, whether or not an experiment file still describes it."""
    root = Path(folder).expanduser().resolve() if folder else project.find()
    if root and not (root / project.PUBLISHED).is_dir():
        raise InputError(f"{root} has no {project.PUBLISHED}, so it is not a project. `inferbook init DIR` makes one.")
    # Outside a project, `inferbook run` and `inferbook import` store into the working directory.
    local = Store((root or Path.cwd()) / project.LOCAL)
    root = root or project.TEMPLATE
    return Snapshot(root, local).results(load_all(root / "experiments"), every_run=True)


class Snapshot:
    """A project's stored runs and published figures, read once for the results of any number of experiments."""

    def __init__(self, root: Path, local: Store | None) -> None:
        stores = [Store(root / project.SHIPPED), *([local] if local else [])]
        periods = sorted((period for store in stores for period in store.production()), key=lambda one: one.stored_at)
        self._root = root
        self._runs = evidence.stored_runs(stores)
        self._newest = evidence.newest(self._runs)
        self._sources = measured.sources(self._runs)
        self._tables = evidence.Tables(root / project.PUBLISHED)
        self._imported = evidence.imported(stores)
        self._skipped = local.ledger().skipped if local else {}
        self._production = list({period.name: period for period in periods}.values())

    def results(self, experiments: Sequence[Experiment], every_run: bool = False) -> Results:
        """Return these experiments' current runs (all runs with `every_run`), and published and imported figures."""
        current = evidence.of_experiments(experiments, self._runs, self._sources)
        shown = {one.run_id for one in current}
        others = [one for one in self._newest if one.run.id not in shown]
        if every_run:
            current = evidence.once_each(current) + evidence.as_stored(others, self._sources)
        names = {experiment.name for experiment in experiments}
        observations = [*current, *self._tables.beside(experiments), *self._imported]
        return Results(
            root=self._root,
            experiments=experiments,
            observations=evidence.in_order(observations, experiments),
            skipped=self._skipped,
            outdated=sum(one.run.experiment in names for one in others),
            production=self._production,
        )
