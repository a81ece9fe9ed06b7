"""Run a plan on this machine. A configuration's failure is a result; a fault of the environment is not."""

import errno
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from inferbook import clients, project
from inferbook.analysis import verdict
from inferbook.clients import inspect, tokenizer
from inferbook.errors import EnvironmentFault, InputError, OutOfTime, SweepStopped
from inferbook.hardware import machine, occupancy, power_caps
from inferbook.measure import sanity
from inferbook.measure.local import LocalBenchmark
from inferbook.measure.recorder import PendingRun
from inferbook.runtime.checkpoints import Checkpoints
from inferbook.runtime.stall import stall_limit_s, start_limit_s
from inferbook.spec.configuration import Checkpoint
from inferbook.spec.experiment import Selected
from inferbook.spec.spelling import readable
from inferbook.store.folder import Store, own_runs
from inferbook.store.records import Machine, Run
from inferbook.store.scrub import anonymous
from inferbook.sweep import estimate, plan
from inferbook.sweep.options import Options
from inferbook.sweep.plan import PlanItem, StoredRuns
from inferbook.sweep.progress import Progress, outcome, say

FAULTS_IN_A_ROW = 3


class Sweep:
    """Plans and measures configurations on this machine, into one store.

    Only `preview` works outside a `with`, which locks the store, and the GPUs once a plan needs them.
    """

    def __init__(self, store: Store, root: Path | None, options: Options) -> None:
        """`root` is the project, whose shipped runs count as stored if they came from this store."""
        stall_limit_s()  # refuse bad values now
        start_limit_s()
        self.store = store
        self.options = options
        self.host = self._detect()
        self.checkpoints = Checkpoints(store)
        self.faulted: list[PlanItem] = []  # those that a fault of the environment kept from being measured
        self.recent_faults = list(options.recent_faults)  # the kind of each fault in a row so far
        self._shipped = Store(root / project.SHIPPED if root else store.path)
        self._unavailable: dict[str, EnvironmentFault] = {}  # by the checkpoint's name
        self._locks = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as locks:
            locks.enter_context(occupancy.hold_store(self.store.path))
            self.store.remove_drafts()
            power_caps.recover(say)
            self.host = self._detect()  # a cap may have changed just now
            self._locks = locks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def _detect(self) -> machine.Host:
        return machine.detect()

    def stored(self) -> StoredRuns:
        """Return the newest run of each key and repeat."""
        return {(run.key, run.repeat): run for _, run in own_runs(self.store, self._shipped)}

    def stored_on(self, node: Machine) -> StoredRuns:
        """Return `stored` without the runs of a host with like GPUs and another processor."""
        own = own_runs(self.store, self._shipped)
        return {(run.key, run.repeat): run for store, run in own if store.processor(run.start) == node.cpu}

    def _place(self, selected: Iterable[Selected]) -> list[PlanItem]:
        return [
            plan.place(experiment, configuration, self.host, self.options) for experiment, configuration in selected
        ]

    def preview(self, selected: Iterable[Selected]) -> list[PlanItem]:
        """Return the items with the commits pinned so far, without touching the network or the disk."""
        items = self._place(selected)
        for item in items:
            item.pin({role: self.checkpoints.pinned(one) or one for role, one in item.launch.checkpoints.items()})
        return items

    def plan(self, selected: Iterable[Selected]) -> list[PlanItem]:
        """Return the items in the order of measuring, each with its pending runs. Pins commits, and takes the GPUs."""
        stored = self.stored()
        order = plan.most_informative_first if self.options.budget.limited else plan.in_order
        items = order(self._place(selected))
        for item in items:
            if item.skipped:
                continue
            try:
                item.pin({role: self._pin(checkpoint) for role, checkpoint in item.launch.checkpoints.items()})
                item.runs = self._runs_due(item, stored)
            except EnvironmentFault as fault:
                self.skip(item, fault)
        self._take_gpus(plan.pending(items))
        self.note_skipped(items)
        return items

    def _runs_due(self, item: PlanItem, stored: StoredRuns) -> list[PendingRun]:
        runs = plan.runs_due(item, self.host, stored, self.options.mode)
        if runs:
            clients.require_open_files(run.identity.workload for run in runs)
        return runs

    def _take_gpus(self, items: Sequence[PlanItem]) -> None:
        needed = max((item.configuration.layout.gpus for item in items), default=0)
        with self.host.cards(needed) as gpus:
            self._locks.enter_context(occupancy.reserve(gpus))
            occupancy.wait_until_free(gpus, say)
            for item in items:
                cap_w = item.configuration.settings.power_cap_w
                if cap_w:
                    item.skipped = power_caps.obstacle(gpus[: item.configuration.layout.gpus], cap_w)

    def _pin(self, checkpoint: Checkpoint) -> Checkpoint:
        if checkpoint.full_name not in self._unavailable:
            try:
                return self.checkpoints.pin(checkpoint)
            except EnvironmentFault as fault:
                self._unavailable[checkpoint.full_name] = fault
        raise self._unavailable[checkpoint.full_name]

    def skip(self, item: PlanItem, fault: Exception) -> None:
        """Leave an item out because of a fault, which makes the command fail in the end."""
        item.skipped = str(fault)
        self.faulted.append(item)

    def note_skipped(self, items: Iterable[PlanItem]) -> None:
        """Store which of these items are skipped and why, for the report to show."""
        with self.store.edit_ledger() as ledger:
            for item in items:
                ledger.skipped.pop(item.name, None)
                if item.skipped:
                    ledger.skipped[item.name] = anonymous(item.skipped)

    def run(self, planned: Sequence[PlanItem]) -> list[Run]:
        """Measure until all is done or the time budget is spent, and return the new runs."""
        items = plan.pending(planned)
        progress = Progress(estimate.each_run_s(items), self.options)
        runs: list[Run] = []
        waiting = deque(enumerate(items, 1))
        with suppress(OutOfTime):
            while waiting:
                self.options.budget.require_time()
                number, item = waiting.popleft()
                progress.say(f"[{number}/{len(items)}] {readable(item.name)}, {progress.left}")
                self._take_turn(item, progress, runs)
                if item.pending:  # it has further repeats, each with a start of its own
                    waiting.insert(self._peers(item, [other for _, other in waiting]), (number, item))
        return runs

    def _peers(self, item: PlanItem, waiting: Sequence[PlanItem]) -> int:
        """Return how many of the next items take turns with this one, so that a drift of the host touches all alike."""
        for count, other in enumerate(waiting):
            same_pass = other.experiment.path == item.experiment.path and other.in_first_pass == item.in_first_pass
            # With eviction, each turn of another checkpoint might download it again.
            may_evict = self.options.evict and other.launch.served_name != item.launch.served_name
            if may_evict or not same_pass:
                return count
        return len(waiting)

    def _take_turn(self, item: PlanItem, progress: Progress, runs: list[Run]) -> None:
        # One checkpoint that cannot be had is one fault, however many configurations use it.
        for checkpoint in item.launch.checkpoints.values():
            if checkpoint.full_name in self._unavailable:
                self._give_up(item, self._unavailable[checkpoint.full_name], progress)
                return
        fault = self._attempt(item, progress, runs)
        if fault:
            self._give_up(item, fault, progress)
        self._count(fault)

    def _give_up(self, item: PlanItem, fault: Exception, progress: Progress) -> None:
        progress.drop(estimate.runs_s(item))
        self.skip(item, fault)
        progress.say(f"  not measured: {fault}")
        try:
            self.note_skipped([item])
        except OSError as error:
            raise SweepStopped(f"Stopped: cannot write to {self.store.path}: {error.strerror}.") from None

    def _attempt(self, item: PlanItem, progress: Progress, runs: list[Run]) -> Exception | None:
        """Measure an item, and add to `runs`. Returns the fault that cut it short, if one did."""
        estimates_s = estimate.runs_s(item)
        last_error = None
        try:
            # Closed here, not by the garbage collector: in a notebook a traceback would keep the server and cap alive.
            with closing(self._prepare(item, progress).measure(item.runs)) as measured:
                for index, run in enumerate(measured):
                    runs.append(run)
                    progress.finish(estimates_s[index], typical=verdict.status(run) == "ok")
                    text = outcome(run, same_reason=run.error is not None and run.error == last_error)
                    progress.say(f"  {readable(run.workload)} #{run.repeat + 1}: {text} ({progress.left})")
                    last_error = run.error
        except (EnvironmentFault, InputError) as fault:
            return fault
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            return EnvironmentFault("disk", f"{error.strerror} while storing results. Free some disk space.")
        return None

    def _prepare(self, item: PlanItem, progress: Progress) -> LocalBenchmark:
        """Install and download what an item needs."""
        item.engine.install(progress.say)
        item.client_vllm.install(progress.say)
        for tool in item.tools():
            tool.install(progress.say)
        inspect.require_usable(item.experiment, [run.workload for run in item.runs], progress.tick)
        folders = {role: self._fetch(item, role, progress.say) for role in item.launch.checkpoints}
        return LocalBenchmark(
            store=self.store,
            host=self.host,
            engine=item.engine,
            client_vllm=item.client_vllm,
            experiment=item.experiment,
            configuration=item.configuration,
            on_cpu=item.on_cpu,
            launch=item.launch,
            tokenizer=tokenizer.find(folders.get("tokenizer", folders["model"]), folders["model"], item.launch.flags),
            tiny=sanity.is_tiny(folders["model"]),
            host_gib=item.host_gib,
            say=progress.say,
            tick=progress.tick,
            confirm_failure=self._confirm_failure,
        )

    def _confirm_failure(self) -> None:
        """Here nothing but the configuration ends a server."""

    def _fetch(self, item: PlanItem, role: str, say: Callable[[str], None]) -> Path:
        """Download one of an item's checkpoints, and return its folder."""
        checkpoint = item.launch.checkpoints[role]
        weights = item.launch.needs_weights(role)
        budget = self.options.budget
        try:
            needed_bytes = self.checkpoints.missing_bytes(checkpoint, weights) if self.options.evict else 0
            if needed_bytes:
                in_use = [one.name for one in item.launch.checkpoints.values()]
                self.checkpoints.evict(needed_bytes, in_use, say)
            return self.checkpoints.fetch(checkpoint, weights, say, budget.require_time if budget.limited else None)
        except EnvironmentFault as fault:
            self._unavailable[checkpoint.full_name] = fault
            raise

    def _count(self, fault: Exception | None) -> None:
        """Stop the sweep when the same kind of fault keeps coming: the rest would fare no better."""
        if not isinstance(fault, EnvironmentFault):
            self.recent_faults.clear()
            return
        if fault.kind not in self.recent_faults:
            self.recent_faults.clear()
        self.recent_faults.append(fault.kind)
        if len(self.recent_faults) >= FAULTS_IN_A_ROW:
            raise SweepStopped(
                f"Stopped after {FAULTS_IN_A_ROW} {fault.kind} faults in a row. The last: {fault}\n"
                "They were not stored as failures. Fix the cause, and run the same command to resume."
            )
