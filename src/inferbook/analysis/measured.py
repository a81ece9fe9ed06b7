"""Measured runs as observations."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from inferbook.analysis import labels, metrics, verdict
from inferbook.analysis.validity import warnings_of
from inferbook.engines import ENGINES
from inferbook.engines.vllm import format1
from inferbook.sizing import cards
from inferbook.spec.configuration import words_for
from inferbook.spec.layout import Layout
from inferbook.store.observation import Observation, StoredRun, parallelism_columns
from inferbook.store.records import Identity, Setup

_BUILDS = {"official": "", "cpu": " CPU build", "own": " own build"}


def setup_of(stored: StoredRun) -> Setup | None:
    """Return a run's engine-neutral settings. None: it is a running server that nobody described."""
    identity = stored.run.identity
    if stored.configuration:
        return Setup.of(stored.configuration, on_cpu=identity.hardware.kind == "cpu")
    if stored.run.setup or identity.running:
        return stored.run.setup
    return format1.setup_of(identity)


def server_id(identity: Identity) -> str:
    """Return a name for a run's server, whatever the workload. It stays the same while more runs are stored."""
    served = identity.model_dump_json(exclude={"workload", "tools"} | (set() if identity.routing else {"routing"}))
    return hashlib.sha256(served.encode()).hexdigest()[:12]


def processor(stored: StoredRun) -> str | None:
    """Return the host's processor. It is not in a run's key, but like GPUs in unlike hosts do not run alike."""
    return stored.start.machine.cpu if stored.start.machine else None


def machine(stored: StoredRun) -> str:
    """Return the machine and the engine in a few words."""
    identity = stored.run.identity
    hardware, engine, server = identity.hardware, identity.engine, identity.running
    if server:
        version = "of unknown version" if engine.version == "unknown" else engine.version
        return f"running server {server.name}: unknown hardware, {server.engine or 'an engine'} {version}"
    where = "this machine" if stored.local else "shipped run"
    name = hardware.name if hardware.kind == "gpu" else f"{hardware.name}, {hardware.count} cores"
    return f"{where}: {name}, {labels.engine(identity.engine_name)} {engine.version}{_BUILDS[engine.build]}"


def sources(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Return each run's `source`, by its id. Like machines are told apart by processor, and then by publisher."""
    names = {one.run.id: machine(one) for one in runs}
    names = _told_apart(names, runs, "with", processor)
    return _told_apart(names, runs, "publisher", lambda one: one.publisher)


def _told_apart(
    names: dict[str, str], runs: Sequence[StoredRun], word: str, detail: Callable[[StoredRun], str | None]
) -> dict[str, str]:
    details = defaultdict(set)
    for one in runs:
        details[names[one.run.id]].add(detail(one))
    longer = {
        one.run.id: f"{names[one.run.id]}, {word} {detail(one) or 'unknown'}"
        for one in runs
        if len(details[names[one.run.id]]) > 1
    }
    return names | longer


def observe(stored: StoredRun, source: str | None = None) -> Observation:
    """Return one run as an observation, under the names that it was stored with."""
    return observe_all([stored], source)[0]


def observe_all(runs: Sequence[StoredRun], source: str | None = None) -> list[Observation]:
    """Return an observation for each run of one deployment."""
    deployment = _deployment(runs[0], source or machine(runs[0]))
    return [Observation(**deployment, **_load(one), stored=one) for one in runs]


def of_start(observations: Iterable[Observation]) -> Observation | None:
    """Return what a deployment's server stated when it started, from the newest start that served a run."""
    served = [(one.stored, one) for one in observations if one.stored and one.stored.run.summary]
    if not served:
        return None
    stored, newest = max(served, key=lambda pair: pair[0].run.stored_at)
    if newest.running:
        return None  # its metrics tell of one engine, and not how many there are
    start, capacity = stored.start, stored.start.capacity
    caches = (newest.dp or 1) * (newest.replicas or 1)
    values = {
        "kv_tokens": capacity.tokens and capacity.tokens * caches,
        "kv_cache_gib": capacity.pool_gib,
        "weights_gib": capacity.weights_gib,
        "max_concurrency": capacity.max_concurrency,
        "idle_power_w": start.idle_w,
        "startup_s": start.seconds,
    }
    no_load: dict[str, Any] = dict.fromkeys(
        ("repeat", "workload", "workload_kind", "input_len", "output_len", "concurrency", "requests", "rate")
    )
    note = (
        "This start had a cold compile cache. A later start may get a larger KV cache."
        if start.compile_cache == "cold"
        else None
    )
    known = {name: value for name, value in values.items() if value}
    return replace(newest, **no_load, status="ok", warnings="", note=note, values=known)


def _deployment(stored: StoredRun, source: str) -> dict[str, Any]:
    identity = stored.run.identity
    hardware, server = identity.hardware, identity.running
    checkpoint = identity.checkpoints["model"].name
    setup = setup_of(stored)
    columns: dict[str, Any] = {
        "evidence": "measured",
        "source": source,
        "local": stored.local,
        "running": server is not None,
        "link": f"../runs/{server_id(identity)}.html",
        "model": checkpoint,
        "title": checkpoint,
        "checkpoint": checkpoint,
        "random_weights": identity.dummy_weights,
        "engine": identity.engine_name,
        "engine_version": None if identity.engine.version == "unknown" else identity.engine.version,
        "power_cap_w": hardware.power_cap_w,
    }
    if setup:
        engine = ENGINES.get(identity.engine_name or "")
        lacking = engine.lacks if engine else {}
        columns |= {name: value for name, value in _settings(setup).items() if name not in lacking}
    if hardware.kind == "gpu":
        card = cards.by_nvml_name(hardware.name)
        columns |= {"gpu": card.id if card else hardware.name, "gpus": hardware.count}
    elif hardware.kind == "cpu":
        columns["gpus"] = 0
    if server and setup:
        columns["variant"] = ", ".join(filter(None, [columns["variant"], "as stated"]))
    elif server:
        columns["variant"] = server.name
    return columns


def _settings(setup: Setup) -> dict[str, Any]:
    layout = Layout.parse(setup.layout)
    changes = {name: value for name, value in setup.changes.items() if name != "power_cap_w"}
    return {
        **setup.model_dump(exclude={"layout", "changes", "power_cap_w", "draft_method"}),
        **parallelism_columns(layout),
        "gpus": layout.gpus,
        "variant": ", ".join(words_for(changes)) or None,
        "capped": setup.power_cap_w is not None,
    }


def _load(stored: StoredRun) -> dict[str, Any]:
    run = stored.run
    workload = run.identity.workload
    return {
        "run_id": run.id,
        "repeat": run.repeat,
        "experiment": run.experiment,
        "configuration": stored.configuration.name if stored.configuration else run.configuration,
        "workload": run.workload,
        "workload_kind": workload.kind,
        "input_len": getattr(workload, "input_len", None),
        "output_len": getattr(workload, "output_len", None),
        # A goodput search has a concurrency only in the closed loop that opens it.
        "concurrency": None if workload.kind == "goodput" else getattr(workload, "concurrency", None),
        "requests": run.requests,
        "rate": getattr(workload, "rate", None),
        "status": verdict.status(run),
        "warnings": ", ".join(dict.fromkeys(warning.name for warning in warnings_of(run))),
        "values": metrics.of_run(run),
    }
