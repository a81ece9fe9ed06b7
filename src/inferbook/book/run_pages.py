"""A page for each measured deployment: its runs, commands, versions and logs, without this machine's names."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inferbook.analysis import columns, labels, measured, traffic, verdict
from inferbook.analysis.results import Results
from inferbook.report import formats
from inferbook.report.rendering import render
from inferbook.store.observation import Observation, StoredRun
from inferbook.store.records import Run, Start
from inferbook.store.scrub import anonymous

FOLDER = "runs"
_KERNELS = {"gemm": "GEMM", "moe": "MoE"}


@dataclass(frozen=True)
class _Line:
    """One run, as the template's table shows it."""

    repeat: int
    folder: str
    tok_s: str
    completed: str
    scores: str
    status: str
    reason: str
    start: str


def write(results: Results, folder: Path) -> None:
    """Write a page, a CSV file and the server logs for each measured deployment into a new folder."""
    folder.mkdir()
    pages = defaultdict[str, dict[str, tuple[Observation, StoredRun]]](dict)
    for one in results.observations:
        if one.stored and one.workload:
            pages[measured.server_id(one.stored.run.identity)].setdefault(one.stored.run.id, (one, one.stored))
    for name, runs in pages.items():
        _write_page(list(runs.values()), folder / f"{name}.html")


def _write_page(runs: Sequence[tuple[Observation, StoredRun]], file: Path) -> None:
    runs = sorted(runs, key=lambda pair: not pair[0].local)
    # People count repeats from 1, so the page and its CSV do. The stored runs and `inferbook runs` count from 0.
    described = [
        (one, verdict.describe(stored.run) | {"reason": _reason(stored), "repeat": stored.run.repeat + 1})
        for one, stored in runs
    ]
    file.with_suffix(".csv").write_text(columns.csv(described), encoding="utf-8-sig", newline="")
    by_machine = defaultdict(list)
    for one, stored in runs:
        by_machine[_source(one)].append((one, stored))
    page = render(
        "runs",
        title=_title(*runs[0]),
        machines={source: _machine(some, file.parent) for source, some in by_machine.items()},
        csv=file.with_suffix(".csv").name,
    )
    file.write_text(page, encoding="utf-8")


def _title(one: Observation, stored: StoredRun) -> str:
    title = f"{one.title}, {labels.label(one)}"
    if stored.run.identity.flags.get("dtype") in ("float32", "float"):
        return f"{title}, with the weights converted to float32"
    return title


def _machine(runs: Sequence[tuple[Observation, StoredRun]], folder: Path) -> dict[str, object]:
    """Return one machine's part of a page, and write its server logs into `folder`."""
    starts = {stored.start.id: stored for _, stored in runs}
    for stored in starts.values():
        _copy_log(stored, folder)
    by_workload = defaultdict(list)
    for one, stored in runs:
        by_workload[f"{one.workload}: {labels.workload(stored.run.identity.workload)}"].append(stored)
    clients = {name: _client_command(some[0]) for name, some in by_workload.items()}
    return {
        "local": runs[0][0].local,
        "versions": _versions([stored for _, stored in runs]),
        "workloads": {name: [_line(stored) for stored in some] for name, some in by_workload.items()},
        "starts": {start_id: _start(stored.start) for start_id, stored in starts.items()},
        "clients": {name: command for name, command in clients.items() if command},
    }


def _copy_log(stored: StoredRun, folder: Path) -> None:
    log = stored.store.start_folder(stored.start.id) / "server.log"
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else "The log was removed."
    (folder / f"{stored.start.id}.txt").write_text(anonymous(text), encoding="utf-8-sig")


def _source(one: Observation) -> str:
    return f"{one.source}, at {one.power_cap_w} W" if one.power_cap_w else str(one.source)


def _reason(stored: StoredRun) -> str:
    return anonymous(verdict.reason(stored.run) or "")


def _command(words: Sequence[str], env: Mapping[str, str]) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in env.items()]
    return anonymous(" ".join([*variables, shlex.join(words)]))


def _versions(runs: Sequence[StoredRun]) -> dict[str, object]:
    identity = runs[0].run.identity
    versions: dict[str, object] = {
        f"{role.capitalize()} checkpoint": f"{checkpoint.name} at {checkpoint.revision or 'an unknown commit'}"
        for role, checkpoint in identity.checkpoints.items()
    }
    if identity.running:
        versions["Engine"] = f"{identity.running.engine or 'unknown'}, {identity.engine.version}"
    else:
        engine = labels.engine(identity.engine_name)
        versions["Engine"] = f"{engine} {identity.engine.version}, {identity.engine.build} build"
    versions["Load client"] = f"vLLM {identity.client.version}"
    for stored in runs:
        versions |= stored.run.identity.tools or {}
    versions |= identity.shell or {}
    if identity.running:
        versions |= identity.flags
    return versions


def _line(stored: StoredRun) -> _Line:
    run = stored.run
    tok_s = verdict.tok_s(run)
    return _Line(
        repeat=run.repeat + 1,
        folder=f"{run.key}/{run.id}",
        tok_s=formats.number(tok_s) if tok_s else "–",
        completed=f"{verdict.completed(run):,} of {run.requests:,}",
        scores=_scores(run),
        status=verdict.status(run),
        reason=_reason(stored),
        start=run.start,
    )


def _scores(run: Run) -> str:
    """Return how many of a run's answers were correct, or how many of its requests met an SLO."""
    attained = traffic.slo_attainment(run)
    if attained is not None:
        return labels.attainment(attained, traffic.slo_met(run))
    return labels.scores(run.scores) if run.scores else ""


def _start(start: Start) -> dict[str, object]:
    commands = [_command(start.command, start.env)]
    commands += [_command(one.command, one.env) for one in start.further or ()]
    return {
        "machine": start.machine,
        "commands": commands if start.machine else [],
        "kernels": [f"{_KERNELS.get(kind, kind)} by {name}" for kind, name in start.backends.items()],
    }


def _client_command(stored: StoredRun) -> str | None:
    details = stored.store.run_folder(stored.run) / "details.json"
    command = json.loads(details.read_bytes()).get("command") if details.exists() else None
    return _command(command, {}) if command else None
