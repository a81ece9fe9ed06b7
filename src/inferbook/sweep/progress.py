"""How long a sweep will take, and lines that tell how far it is. Plain lines, so that they read well in a log."""

import sys
import time
from collections.abc import Iterable

from inferbook.analysis import traffic, verdict
from inferbook.analysis.doubts import doubts
from inferbook.measure.session import Task
from inferbook.spec.workload import Workload
from inferbook.store.records import Run
from inferbook.store.scrub import without_secrets
from inferbook.sweep.plan import Step

# Rough figures for the first estimate, which the sweep's own pace then corrects. They enter no result. The GPU speeds
# are the two-card article's for its dense 27B model, the middle of the shipped matrix.
_START_S = {"gpu": 240, "cpu": 35}
_PREFILL_TOK_S = {"gpu": 15_700, "cpu": 500}
_SINGLE_TOK_S = {"gpu": 81, "cpu": 17}
_CONCURRENT_TOK_S = {"gpu": 4_000, "cpu": 60}
_HEARTBEAT_S = 60


def say(text: str) -> None:
    print(without_secrets(text), file=sys.stderr, flush=True)


def _task_s(task: Task) -> float:
    w, kind = task.identity.workload, task.identity.hardware.kind
    if not isinstance(w, Workload):
        return w.rough_s(_PREFILL_TOK_S[kind], _SINGLE_TOK_S[kind])
    decode_tok_s = min(_CONCURRENT_TOK_S[kind], _SINGLE_TOK_S[kind] * w.concurrency)
    return 1 + w.requests * (w.longest_prompt / _PREFILL_TOK_S[kind] + w.output_len / decode_tok_s)


def _start_s(step: Step, index: int) -> float:
    """The time for starting a server that falls to one of the step's tasks."""
    task = step.tasks[index]
    starts = index == 0 or (step.experiment.restart and task.repeat != step.tasks[index - 1].repeat)
    return _START_S[task.identity.hardware.kind] * starts


def estimate_s(steps: Iterable[Step]) -> float:
    return sum(_start_s(step, i) + _task_s(task) for step in steps if step.pending for i, task in enumerate(step.tasks))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def outcome(run: Run, same_reason: bool = False) -> str:
    if not (cause := verdict.cause(run)):
        found = traffic.goodput(run)
        rate = (
            [f"at {found.rate:.3g} requests a second" if found.rate else "but no rate met the targets"] if found else []
        )
        return " ".join([f"{verdict.tok_s(run):,.1f} tok/s", *rate, *(f"† {doubt.text}" for doubt in doubts(run))])
    lost = f"{verdict.status(run)} ({cause.name}), {verdict.failed(run)} of {run.requests} lost."
    return lost if same_reason else f"{lost} {verdict.reason(run)}\n    {cause.remedy}"


class Progress:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._left_s = estimate_s(steps)
        self._began = self._said = self._advanced = time.monotonic()
        # A twentieth of the plan counts as having kept to it, so that one slow start does not set the pace.
        self._planned_s = self._spent_s = self._left_s / 20 + 1

    @property
    def left(self) -> str:
        return f"about {duration(max(0, self._left_s) * self._spent_s / self._planned_s)} left"

    def say(self, text: str) -> None:
        self._said = time.monotonic()
        say(text)

    def tick(self) -> None:
        if time.monotonic() - self._said > _HEARTBEAT_S:
            self.say(f"  still working, {duration(time.monotonic() - self._began)} in")

    def finish_task(self, step: Step, index: int, typical: bool) -> None:
        self._advance(_task_s(step.tasks[index]) + _start_s(step, index), typical)

    def only_left(self, steps: Iterable[Step], typical: bool) -> None:
        """Drop all work but these steps."""
        self._advance(self._left_s - estimate_s(steps), typical)

    def _advance(self, planned_s: float, typical: bool) -> None:
        """Work that failed or was skipped is not typical, and says nothing about the pace of the rest."""
        now = time.monotonic()
        if typical:
            self._planned_s += planned_s
            self._spent_s += now - self._advanced
        self._left_s, self._advanced = self._left_s - planned_s, now
