"""What `run` and `book` do before they measure: plan, ask, and get the engines ready."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import typer

from inferbook import engines
from inferbook.errors import InputError, OutOfTime
from inferbook.spec.experiment import Experiment, Selected, select
from inferbook.spec.spelling import readable
from inferbook.store.folder import Store
from inferbook.store.records import Run
from inferbook.store.scrub import safe
from inferbook.sweep import bar, estimate, node_check, preflight, remote
from inferbook.sweep.options import Options
from inferbook.sweep.plan import PlanItem, pending
from inferbook.sweep.progress import say
from inferbook.sweep.remote import RunningServer
from inferbook.sweep.runner import Sweep
from inferbook.sweep.slurm.commands import SbatchOptions
from inferbook.sweep.slurm.submission import Submission
from inferbook.sweep.unattended import outlive_terminal

WhenToCheck = Literal["always", "if large", "never"]
# A sweep that is longer than this, or downloads more, is worth some minutes of checking the node first.
_LONG_S = 3600
_LARGE_BYTES = 2 * 10**9
_LOG = "sweep.log"


def checked_selection(experiments: Sequence[Experiment], only: Sequence[str]) -> list[Selected]:
    """Return the configurations that `only` selects. A mistake that an engine finds in any other is refused too."""
    for experiment in experiments:
        for configuration in experiment.configurations:
            engines.launch(configuration)
    selected = select(experiments, only)
    for note in dict.fromkeys(note for experiment, _ in selected for note in experiment.notes):
        print(safe(f"warning: {note}"), file=sys.stderr)
    return selected


def new_sweep(results: Path, root: Path | None, options: Options, slurm: bool, sbatch: Sequence[str] | None) -> Sweep:
    """Return a sweep into the folder `results`: on this machine, or in Slurm jobs."""
    if slurm and options.budget.limited:
        raise InputError(
            "--hours cannot be used with --slurm, whose queue sets the times. Pass --sbatch=--deadline=..."
        )
    if slurm:
        return Submission(Store(results), root, options, SbatchOptions.parse(sbatch or ()))
    if sbatch:
        raise InputError("--sbatch also needs --slurm.")
    return Sweep(Store(results), root, options)


def prepare(sweep: Sweep, selected: Sequence[Selected], yes: bool, check_node: WhenToCheck) -> list[PlanItem]:
    """Plan, show the plan, ask unless `yes`, install the engines and check the node. Returns the plan."""
    log = sweep.store.path / _LOG
    outlive_terminal(log)
    items = sweep.plan(selected)
    downloads = preflight.check_access(sweep, items)
    say(preflight.describe(sweep, items, downloads))
    if _beyond_smoke(items):
        if not yes and sys.stdin.isatty():
            typer.confirm("Start?", default=True, abort=True, err=True)
        say(f"The sweep continues if the terminal closes. Its log is {log}; `kill {os.getpid()}` stops it.")
    large = estimate.total_s(items) > _LONG_S or sum(downloads.values()) > _LARGE_BYTES
    check_wanted = check_node == "always" or (check_node == "if large" and large)
    with suppress(OutOfTime):  # the sweep then ends at once, and says so
        preflight.prepare_engines(sweep, items)
        if check_wanted and _beyond_smoke(items) and sweep.host.indices:
            node_check.require_all(_beyond_smoke(items), sweep.host, sweep.options.budget)
    return items


def _beyond_smoke(items: Sequence[PlanItem]) -> list[PlanItem]:
    return [item for item in pending(items) if not item.experiment.smoke]


def run_directly(sweep: Sweep, items: Sequence[PlanItem]) -> list[Run]:
    """Measure without notebooks, and return the new runs. Slurm's jobs run side by side, so they get no bar."""
    if isinstance(sweep, Submission):
        return sweep.run(items)
    with bar.following(estimate.each_run_s(items), sweep.options) as followed:
        sweep.options = followed
        return sweep.run(items)


def run_on_running_server(
    sweep: Sweep, selected: Sequence[Selected], server: RunningServer, configuration_stated: bool
) -> list[Run]:
    """Send the workloads of the selected experiments to a running server, and return the new runs.

    With `configuration_stated`, the user made the selection in order to say which configuration the server runs.
    """
    if server.name and not re.fullmatch(r"\w[\w.+-]{0,59}", server.name):
        raise InputError(f"--name: '{server.name}' cannot be a name. Use letters, digits and . _ + -")
    if configuration_stated:
        configurations = [configuration for _, configuration in selected]
        names = [readable(configuration.name) for configuration in configurations]
        if len(set(names)) > 1:
            matches = f"{len(names)} match, such as {', '.join(names[:3])}"
            raise InputError(f"--only: a running server is one configuration, and {matches}.")
        server = replace(server, configuration=configurations[0])
    outlive_terminal(sweep.store.path / _LOG)
    experiments = {experiment.path: experiment for experiment, _ in selected}
    return remote.measure(sweep, list(experiments.values()), server)
