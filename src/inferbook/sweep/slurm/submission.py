"""The login node's part: plan, download, submit, and follow the jobs. Its own hardware plays no part."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from inferbook.errors import EnvironmentFault, InferbookError, InputError
from inferbook.hardware.machine import Host
from inferbook.measure.recorder import PendingRun
from inferbook.spec.experiment import Selected
from inferbook.spec.spelling import readable
from inferbook.store.folder import Store
from inferbook.store.records import Gpu, Machine, Run
from inferbook.store.scrub import anonymous
from inferbook.sweep import plan
from inferbook.sweep.options import Options
from inferbook.sweep.plan import PlanItem, StoredRuns
from inferbook.sweep.progress import say
from inferbook.sweep.runner import Sweep
from inferbook.sweep.slurm import commands
from inferbook.sweep.slurm.batch import Assignment, Batch, Order
from inferbook.sweep.slurm.commands import Job, SbatchOptions
from inferbook.texts import counted

# Polling slows down from the first to the second while nothing changes.
_SHORTEST_POLL_S = 1.0
_LONGEST_POLL_S = 30.0
_REMEDIES = {
    "TIMEOUT": " Ask for more with --sbatch=--time=...",
    "OUT_OF_MEMORY": " Ask for more with --sbatch=--mem=...",
}


class Submission(Sweep):
    """A sweep whose configurations are measured by Slurm jobs, one for each."""

    def __init__(self, store: Store, root: Path | None, options: Options, sbatch: SbatchOptions) -> None:
        self._root = root
        self._sbatch = sbatch
        self._nodes = commands.nodes(sbatch)
        self._gpus = max(node.gpus for node in self._nodes)
        self._known_hosts: list[tuple[Host, StoredRuns]] = []  # the kinds of node that earlier jobs ran on
        super().__init__(store, root, options)
        if options.evict:
            raise InputError(
                "--evict cannot be used with --slurm: all checkpoints are downloaded before the jobs start."
            )

    def _detect(self) -> Host:
        """Until a job has run, only the number of a node's GPUs is known."""
        gpus = (Gpu(name="GPU", memory_mib=0),) * self._gpus
        cores = min(node.cores for node in self._nodes)
        return Host(Machine(cpu="", cores=cores, memory_gib=0, os="", python="", gpus=gpus), title="a Slurm node")

    def plan(self, selected: Iterable[Selected]) -> list[PlanItem]:
        for batch in Batch.all(self.store):
            if batch.queued:
                say(f"An earlier submission is still open: {batch.job_name}. Waiting for it first.")
                self._follow(batch)
        self._known_hosts = [(Host(machine), self.stored_on(machine)) for machine in self._known_machines()]
        return super().plan(selected)

    def _known_machines(self) -> set[Machine]:
        """Return the machines that jobs with this placement have reported, each with a whole node's GPUs."""
        machines = set()
        for batch in Batch.all(self.store):
            if batch.order.placement != self._sbatch.placement:
                continue
            for index in range(len(batch.order.cells)):
                report = batch.report(index)
                if report:
                    machines.add(report.machine.model_copy(update={"gpus": report.machine.gpus[:1] * self._gpus}))
        return machines

    def _runs_due(self, item: PlanItem, stored: StoredRuns) -> list[PendingRun]:
        """Nothing is missing once one kind of node, among those that such jobs have met, has it all."""
        hosts = self._known_hosts or [(self.host, {})]
        return min((plan.runs_due(item, host, there, self.options.mode) for host, there in hosts), key=len)

    def _take_gpus(self, items: Sequence[PlanItem]) -> None:
        """Slurm gives each job its own."""

    def _fetch_all(self, items: Iterable[PlanItem]) -> None:
        """Download here, because a job would do it on paid GPUs, and its node may have no network."""
        for item in items:
            try:
                for role in item.launch.checkpoints:
                    self._fetch(item, role, say)
            except EnvironmentFault as fault:
                say(f"{readable(item.name)} was not submitted: {fault}")
                self.skip(item, fault)
                self.note_skipped([item])

    def run(self, planned: Sequence[PlanItem]) -> list[Run]:
        self._fetch_all(plan.pending(planned))
        items = plan.pending(planned)
        if not items:
            return []
        assignments = [
            Assignment(
                file=str(item.experiment.path.resolve()),
                configuration=item.configuration.name,
                gpus=item.configuration.layout.gpus if self._gpus else 0,
            )
            for item in items
        ]
        order = Order(
            root=str(self._root) if self._root else None,
            placement=self._sbatch.placement,
            mode=self.options.as_parameter(),
            cells=assignments,
        )
        before = {run.id for run in self.store.runs()}
        faults = self._follow(Batch.create(self.store, order), submit=True)
        for index, reason in faults.items():
            self.skip(items[index], InferbookError(reason))
        return [run for run in self.store.runs() if run.id not in before]

    def _submit(self, batch: Batch) -> None:
        """Submit one array for each number of GPUs: an array's jobs all ask for the same."""
        log = f"{str(batch.folder).replace('%', '%%')}/%a.log"
        command = [sys.executable, "-m", "inferbook.sweep.slurm.job", str(batch.folder)]
        arrays: dict[int, list[int]] = {}
        for index, assignment in enumerate(batch.order.cells):
            arrays.setdefault(assignment.gpus, []).append(index)
        for gpus, indices in arrays.items():
            words = [f"--output={log}", "--open-mode=append", f"--chdir={Path.cwd()}", "--export=ALL"]
            words += [*commands.resources(gpus, self._nodes, self._sbatch), *self._sbatch.words]
            array = commands.submit(batch.job_name, indices, words, command)
            say(f"Array {array}: {counted(len(indices), 'configuration')} to measure, each on {counted(gpus, 'GPU')}")
        say(f"Their logs are in {batch.folder}. Ctrl-C or `scancel --name={batch.job_name}` cancels them.")

    def _follow(self, batch: Batch, submit: bool = False) -> dict[int, str]:
        """Wait until all of a batch's jobs have ended. Returns the faults that left work undone, by the job's index."""
        try:
            if submit:
                self._submit(batch)
            last_seen = _watch(batch)
        except (KeyboardInterrupt, SystemExit, EnvironmentFault):
            commands.cancel(batch.job_name)
            say("The jobs are cancelled. Finished runs are stored; run the same command to resume.")
            raise
        batch.close()
        faults = {}
        with self.store.edit_ledger() as ledger:
            for index, assignment in enumerate(batch.order.cells):
                report = batch.report(index)
                if report and report.finished:
                    reason, is_fault = report.skipped, report.fault
                else:
                    reason, is_fault = _cut_short(last_seen.get(index)), True
                ledger.skipped.pop(assignment.name, None)
                if reason:
                    ledger.skipped[assignment.name] = anonymous(reason)
                    say(f"Still missing: {readable(assignment.name)}. {reason} Its log is {batch.log(index)}")
                    if is_fault:
                        faults[index] = reason
        return faults


def _cut_short(job: Job | None) -> str:
    state = job.state if job and job.ended else "no longer known to Slurm"
    return f"Its job ended before its work was done ({state}).{_REMEDIES.get(state, '')}"


def _watch(batch: Batch) -> dict[int, Job]:
    """Tell every change of a job's state until all have ended. Returns the last that was seen of each."""
    seen: dict[int, Job] = {}
    pause_s = _SHORTEST_POLL_S
    while True:
        try:
            now = commands.jobs(batch.job_name)
        except EnvironmentFault as fault:  # jobs outlive a controller's restart
            say(f"{fault} Trying again.")
            time.sleep(_LONGEST_POLL_S)
            continue
        changed = False
        for index, job in now.items():
            earlier_state = seen[index].state if index in seen else "PENDING"
            if job.state != earlier_state:
                changed = True
                _tell_state(job, batch.order.cells[index])
        if changed or not seen:
            _tell_counts(list(now.values()), len(batch.order.cells))
        seen |= now
        if all(job.ended for job in now.values()):
            return seen
        pause_s = _SHORTEST_POLL_S if changed else min(_LONGEST_POLL_S, 1.1 * pause_s)
        time.sleep(pause_s)


def _tell_state(job: Job, assignment: Assignment) -> None:
    if job.state != "COMPLETING":
        state = "was put back in the queue" if job.state == "PENDING" else f"{job.state.lower()} {job.place}"
        say(f"  job {job.id}, {readable(assignment.name)}: {state.strip()}")


def _tell_counts(jobs: Sequence[Job], total: int) -> None:
    active = sum(not job.ended for job in jobs)
    reasons = Counter(job.place for job in jobs if job.state == "PENDING")
    line = f"[{total - active}/{total}] {active - reasons.total()} running, {reasons.total()} waiting"
    say(f"{line} {', '.join(reasons)}" if reasons else line)
