"""One job: measure what one configuration lacks on the hardware that Slurm gave it."""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from inferbook.errors import EnvironmentFault, InferbookError, InputError
from inferbook.hardware import power_caps
from inferbook.spec.experiment import load
from inferbook.spec.spelling import readable
from inferbook.store.folder import Store
from inferbook.sweep.options import Options
from inferbook.sweep.plan import PlanItem, StoredRuns
from inferbook.sweep.progress import say
from inferbook.sweep.runner import Sweep
from inferbook.sweep.slurm import commands
from inferbook.sweep.slurm.batch import Assignment, Batch, JobReport

_KILLED = 128 + signal.SIGTERM
_NOTICE_S = 2


class JobSweep(Sweep):
    """The submission holds the store and keeps its ledger. Jobs only add runs, each in a folder of its own."""

    def __init__(self, batch: Batch, index: int) -> None:
        root = Path(batch.order.root) if batch.order.root else None
        super().__init__(Store(batch.folder.parents[1]), root, Options.from_parameter(batch.order.mode))
        self._batch = batch
        self._index = index

    def stored(self) -> StoredRuns:
        return self.stored_on(self.host.machine)

    def note_skipped(self, items: Iterable[PlanItem]) -> None:
        """The job's report tells the submission instead."""

    def _confirm_failure(self) -> None:
        """Slurm ends a job's processes in no set order. A server that it killed has not failed."""
        time.sleep(_NOTICE_S)
        with suppress(EnvironmentFault, InputError):
            job = commands.jobs(self._batch.job_name).get(self._index)
            if job and job.state != "RUNNING":
                sys.exit(_KILLED)


def _measure(sweep: JobSweep, assignment: Assignment) -> str | None:
    """Return why the configuration was skipped, if it was."""
    found = len(sweep.host.machine.gpus)
    if assignment.gpus > found:
        problem = f"The job was given {assignment.gpus} GPUs and finds {found}."
        raise EnvironmentFault("driver", f"{problem} Run `inferbook doctor` on {os.uname().nodename}.")
    experiment = load(Path(assignment.file))
    selected = [(experiment, one) for one in experiment.configurations if one.name == assignment.configuration]
    if not selected:
        raise InputError(f"{readable(assignment.configuration)} is no longer in {experiment.path.name}.")
    items = sweep.plan(selected)
    sweep.run(items)
    return items[0].skipped


def main(batch: Batch, index: int) -> int:
    """Do one job of a batch, and return its exit code."""
    assignment = batch.order.cells[index]
    if not assignment.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    power_caps.recover(say)
    sweep = JobSweep(batch, index)
    batch.write_report(index, JobReport(machine=sweep.host.machine))
    try:
        skipped = _measure(sweep, assignment)
        fault = bool(sweep.faulted)
    except InferbookError as error:
        skipped = str(error)
        fault = True
    say(f"Not measured: {skipped}" if skipped else "Done")
    batch.write_report(index, JobReport(machine=sweep.host.machine, finished=True, skipped=skipped, fault=fault))
    return 1 if fault else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_KILLED))
    sys.exit(main(Batch.read(Path(sys.argv[1])), int(os.environ["SLURM_ARRAY_TASK_ID"])))
