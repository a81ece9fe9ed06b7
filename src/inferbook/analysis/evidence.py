"""Gather a project's evidence as observations: measured runs, imported runs and published figures."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from inferbook import project
from inferbook.analysis import imports, matching, measured, publishers
from inferbook.analysis.metrics import METRICS
from inferbook.errors import InputError
from inferbook.sizing import cards, catalogue, models
from inferbook.spec.experiment import Experiment
from inferbook.spec.workload import PREFILL
from inferbook.store import published
from inferbook.store.folder import Store
from inferbook.store.observation import Observation, StoredRun
from inferbook.store.records import Start

_ADDRESS = re.compile(r"https?://[^\s\[\]]+")


def stored_runs(stores: Sequence[Store], damage: list[InputError] | None = None) -> list[StoredRun]:
    """Return the runs of these folders, oldest first. One that was published from any of them counts as local."""
    published_from_here = {run_id for store in stores for run_id in store.ledger().published}
    found = {}
    for store in stores:
        runs = store.runs(damage)
        shipped = store.path.resolve().match(str(project.SHIPPED))
        names = publishers.names(runs) if shipped else {}
        starts = {start_id: _start(store, start_id, damage) for start_id in {run.start for run in runs}}
        for run in runs:
            local = run.id in published_from_here or not (shipped or run.publisher)
            publisher = None if local else names.get(run.id, run.publisher)
            found[run.id] = StoredRun(run, starts[run.start], store, local, publisher)
    return sorted(found.values(), key=lambda one: one.run.stored_at)


def _start(store: Store, start_id: str, damage: list[InputError] | None) -> Start:
    """A run is whole without the record of its start, though less is then known of the machine."""
    unknown = Start(id=start_id, command=[], env={})
    try:
        return store.start(start_id) if store.start_folder(start_id).exists() else unknown
    except InputError as error:
        if damage is None:
            raise
        damage.append(error)
        return unknown


def newest(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Return the runs that no later one replaces: measuring again supersedes a key's repeat on the same machine."""
    slots = {(one.run.key, one.run.repeat, measured.processor(one), one.local, one.publisher): one for one in runs}
    return sorted(slots.values(), key=lambda one: one.run.stored_at)


def of_experiments(
    experiments: Sequence[Experiment], runs: Sequence[StoredRun], sources: Mapping[str, str]
) -> list[Observation]:
    """Return the current runs of each configuration on each machine, under today's names."""
    observations = []
    for match in matching.matches(experiments, runs):
        by_machine = defaultdict(list)
        for one in match.runs:
            by_machine[sources[one.run.id], one.run.identity.hardware.power_cap_w].append(one)
        for (source, _), some in by_machine.items():
            # Of several commits of a checkpoint, the one measured last counts.
            latest = measured.server_id(some[-1].run.identity)
            current = [one for one in newest(some) if measured.server_id(one.run.identity) == latest]
            observations += _under_todays_names(match.experiment, measured.observe_all(current, source))
    return observations


def _under_todays_names(experiment: Experiment, observations: Sequence[Observation]) -> list[Observation]:
    first = observations[0]
    assert first.stored
    family = experiment.family and not first.capped and first.stored.configuration is not None
    named = [
        replace(one, experiment=experiment.name, workload=name, family=family)
        for name, workload in experiment.workloads.items()
        for one in sorted(observations, key=lambda one: one.repeat or 0)
        if one.stored and one.stored.run.identity.workload == workload
    ]
    return _as_deployment(named)


def once_each(observations: Sequence[Observation]) -> list[Observation]:
    """Return each run once. One that fits several experiments stays with the one that measured it."""
    deployments: dict[str | None, str] = {}
    for one in observations:
        if one.run_id not in deployments or (one.stored and one.stored.run.experiment == one.experiment):
            deployments[one.run_id] = one.deployment
    return [one for one in observations if deployments[one.run_id] == one.deployment]


def as_stored(runs: Sequence[StoredRun], sources: Mapping[str, str]) -> list[Observation]:
    """Return runs under the names and settings that they were stored with, whatever the experiment files say now."""
    deployments = defaultdict(list)
    for one in runs:
        deployments[sources[one.run.id], one.run.experiment, measured.server_id(one.run.identity)].append(one)
    observations = []
    for (source, *_), some in deployments.items():
        observations += _as_deployment(measured.observe_all(some, source))
    return observations


def _as_deployment(observations: Sequence[Observation]) -> list[Observation]:
    """Give the runs one `deployment`, and add what their server stated when it started."""
    first = observations[0]
    name = f"{first.source} {first.experiment} {first.configuration} {first.link}"
    deployment = hashlib.sha256(name.encode()).hexdigest()[:12]
    runs = [replace(one, deployment=deployment) for one in observations]
    start = measured.of_start(runs)
    return [*runs, start] if start and start.values else runs


def imported(stores: Iterable[Store], damage: list[InputError] | None = None) -> list[Observation]:
    """Return other people's runs that were imported into these folders."""
    runs = {run.id: run for store in stores for run in store.imports(damage)}
    return in_our_terms(map(imports.observe, runs.values()))


class Tables:
    """The published figures of a folder."""

    def __init__(self, folder: Path) -> None:
        self._written = published.read_folder(folder, METRICS)
        self._in_our_terms = in_our_terms(self._written)

    def beside(self, experiments: Sequence[Experiment]) -> list[Observation]:
        """Return all figures. One on an experiment's model is named as there, and joins the comparisons of models."""
        family = {
            configuration.settings.model: configuration.model
            for experiment in experiments
            if experiment.family
            for configuration in experiment.configurations
        }
        found = []
        for written, one in zip(self._written, self._in_our_terms, strict=True):
            if ours := family.get(written.model or ""):
                title, in_family = ours.title or written.model, one.dataset == published.FIGURES
                one = replace(one, model=written.model, title=title, architecture=ours.architecture, family=in_family)
            found.append(one)
        return found


def in_our_terms(observations: Iterable[Observation]) -> list[Observation]:
    """Return other people's figures with the catalogue's names for models and GPUs, and with `tok_s`."""
    known_models, known_gpus = models.known(), cards.known()
    find_model = cache(lambda name: catalogue.match(name, known_models))
    find_gpu = cache(lambda name: catalogue.match(name, known_gpus))
    found = []
    for one in observations:
        model, gpu = find_model(one.model or ""), find_gpu(one.gpu or "")
        names: dict[str, Any] = {"title": one.model, "gpu": gpu.id if gpu else one.gpu}
        if not one.link and _ADDRESS.fullmatch(one.source or ""):
            names["link"] = one.source
        if model:
            architecture = "moe" if model.has_experts else "dense"
            names |= {"model": model.id, "title": model.title, "architecture": architecture}
        found.append(replace(one, values=_with_tok_s(one), **names))
    return found


def _with_tok_s(observation: Observation) -> dict[str, float]:
    values = dict(observation.values)
    own = values.get("input_tok_s" if observation.workload == PREFILL else "output_tok_s")
    return {"tok_s": own} | values if own else values


def in_order(observations: Sequence[Observation], experiments: Sequence[Experiment]) -> list[Observation]:
    """Return them in the order of the experiment files, which puts a published figure beside the measured one."""
    settings = [one.settings for experiment in experiments for one in experiment.configurations]
    orders = {
        "model": [one.model for one in settings],
        "quantization": [one.weights for one in settings],
        "parallelism": [one.layout for one in settings],
        "speculative": [one.speculation for one in settings],
    }
    ranks = {
        column: {value: rank for rank, value in enumerate(dict.fromkeys(order))} for column, order in orders.items()
    }
    first_seen = {deployment: rank for rank, deployment in enumerate(dict.fromkeys(o.deployment for o in observations))}

    def place(one: Observation) -> tuple[object, ...]:
        axes = [rank.get(getattr(one, column), len(settings)) for column, rank in ranks.items()]
        cap_w = one.power_cap_w if one.capped else 0
        return *axes, one.variant or "", cap_w, one.evidence, first_seen[one.deployment]

    return sorted(observations, key=place)
