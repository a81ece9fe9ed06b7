"""What `run` and `book` do before they measure: plan, ask, and get the engines ready."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import typer

from inferbook.errors import InputError
from inferbook.spec.configuration import Configuration
from inferbook.spec.experiment import Experiment
from inferbook.store.folder import Store
from inferbook.store.records import Run
from inferbook.sweep import preflight, remote
from inferbook.sweep.plan import Mode, Step, pending
from inferbook.sweep.progress import say
from inferbook.sweep.remote import Target
from inferbook.sweep.runner import Sweep
from inferbook.sweep.slurm.commands import Options
from inferbook.sweep.slurm.submission import Submission
from inferbook.sweep.unattended import outlive_terminal


def choose(results: Path, root: Path | None, slurm: bool, sbatch: Sequence[str] | None) -> Sweep:
    if sbatch and not slurm:
        raise InputError("--sbatch also needs --slurm.")
    return Submission(Store(results), root, Options.parse(sbatch or ())) if slurm else Sweep(Store(results), root)


def prepare(sweep: Sweep, cells: Sequence[tuple[Experiment, Configuration]], mode: Mode, yes: bool) -> list[Step]:
    outlive_terminal(log := sweep.store.path / "sweep.log")
    steps = sweep.plan(cells, mode)
    say(preflight.describe(sweep, steps, preflight.check_access(sweep, steps)))
    more_than_smoke = any(not step.experiment.smoke for step in pending(steps))
    if more_than_smoke and not yes and sys.stdin.isatty():
        typer.confirm("Start?", default=True, abort=True, err=True)
    if more_than_smoke:
        say(f"This goes on if the terminal closes. Its log is {log}; `kill {os.getpid()}` stops it.")
    preflight.prepare_engines(sweep, steps)
    return steps


def visit(
    sweep: Sweep, cells: Sequence[tuple[Experiment, Configuration]], target: Target, stated: bool, mode: Mode
) -> list[Run]:
    """`stated`: the user chose among the configurations, to say which one the server runs."""
    if target.name and not re.fullmatch(r"\w[\w.+-]{0,59}", target.name):
        raise InputError(f"--name: '{target.name}' cannot be a name. Use letters, digits and . _ + -")
    if stated and len({c.name for _, c in cells}) > 1:
        some = ", ".join(c.name for _, c in cells[:3])
        raise InputError(f"--only: a running server is one configuration, and {len(cells)} match, such as {some}.")
    outlive_terminal(sweep.store.path / "sweep.log")
    experiments = list({e.path: e for e, _ in cells}.values())
    return remote.measure(sweep, experiments, replace(target, stated=cells[0][1] if stated else None), mode)
