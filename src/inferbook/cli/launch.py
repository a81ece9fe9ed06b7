"""What `run` and `book` do before they measure: plan, ask, and get the engines ready."""

import os
import sys
from collections.abc import Sequence

import typer

from inferbook.spec.configuration import Configuration
from inferbook.spec.experiment import Experiment
from inferbook.sweep import preflight
from inferbook.sweep.plan import Mode, Step, pending
from inferbook.sweep.progress import say
from inferbook.sweep.runner import Sweep
from inferbook.sweep.unattended import outlive_terminal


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
