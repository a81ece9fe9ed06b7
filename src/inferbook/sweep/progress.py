"""How far a sweep is, in plain lines that read well in a log."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from inferbook.analysis import labels, traffic, verdict
from inferbook.analysis.validity import warnings_of
from inferbook.store.files import encode, write_file
from inferbook.store.records import Run
from inferbook.store.scrub import safe
from inferbook.sweep.estimate import duration
from inferbook.sweep.options import Budget, Options

_HEARTBEAT_S = 60


def say(text: str) -> None:
    """Print a line on stderr, without secrets or escape codes."""
    print(safe(text), file=sys.stderr, flush=True)


def _goodput(found: traffic.Found) -> str:
    if not found.rate:
        return "but no rate met the SLO"
    rate = f"{found.rate:.3g}" if found.missed_at else f"at least {found.rate:.3g}"
    return f"with a goodput of {rate} requests a second"


def outcome(run: Run, same_reason: bool = False) -> str:
    """Return a run's result and warnings, or its failure. `same_reason` leaves out the reason and the remedy."""
    cause = verdict.cause(run)
    if cause:
        lost = f"{verdict.status(run)} ({cause.name}), {verdict.failed(run)} of {run.requests} requests lost."
        if run.scores:
            lost = f"{verdict.status(run)}: {labels.scores(run.scores)}."
        return lost if same_reason else f"{lost} {verdict.reason(run)}\n    {cause.remedy}"
    parts = [labels.scores(run.scores) if run.scores else f"{verdict.tok_s(run):,.1f} tok/s"]
    goodput = traffic.goodput(run)
    if goodput:
        parts.append(_goodput(goodput))
    elif run.met is not None:
        parts[0] += f"; {labels.attainment(traffic.slo_attainment(run) or 0, traffic.slo_met(run))}"
    return "\n    ".join([" ".join(parts), *(f"Warning: {warning.text}" for warning in warnings_of(run))])


class Pace(BaseModel):
    """A whole sweep's work, and how its good runs have kept to their estimates."""

    runs: int
    done: int = 0
    estimated_left_s: float
    estimated_s: float  # of the good runs so far
    spent_s: float  # on those

    @classmethod
    def of(cls, estimates_s: Sequence[float]) -> Self:
        """Return the pace before the first of the runs with these estimates."""
        # A twentieth of the plan counts as having kept to it, so that one slow start does not set the pace.
        prior_s = sum(estimates_s) / 20 + 1
        return cls(runs=len(estimates_s), estimated_left_s=sum(estimates_s), estimated_s=prior_s, spent_s=prior_s)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Return the pace that `write` left in a file."""
        return cls.model_validate_json(file.read_bytes())

    def write(self, file: Path) -> None:
        """Replace the file in one step, since another process may be reading it."""
        write_file(file, encode(self))

    def left(self, budget: Budget) -> str:
        """Return the time left in words, such as "about 8 min left"."""
        needed_s = max(0, self.estimated_left_s) * self.spent_s / self.estimated_s
        allowed_s = budget.left_s()
        if allowed_s is not None and allowed_s < needed_s:
            return f"{duration(allowed_s)} of the budget left"
        return f"about {duration(needed_s)} left"


class Progress:
    """Follows runs with these estimates. With a pace file among the options, they are one part of a command's sweep."""

    def __init__(self, estimates_s: Sequence[float], options: Options) -> None:
        self._budget = options.budget
        self._file = options.pace_file
        self._pace = Pace.read(self._file) if self._file else Pace.of(estimates_s)
        self._began = self._said = self._advanced = time.monotonic()

    @property
    def left(self) -> str:
        """The time left, in words."""
        return self._pace.left(self._budget)

    def say(self, text: str) -> None:
        """Print a line, which puts off the next sign of life."""
        self._said = time.monotonic()
        say(text)

    def tick(self) -> None:
        """Call this during every wait. It ends the wait, with OutOfTime, when the budget is spent."""
        self._budget.require_time()
        if time.monotonic() - self._said > _HEARTBEAT_S:
            self.say(f"  still working after {duration(time.monotonic() - self._began)}")

    def finish(self, estimate_s: float, typical: bool) -> None:
        """Count one run. One that failed is not typical, and says nothing about the pace of the rest."""
        self._pace.done += 1
        if typical:
            self._pace.estimated_s += estimate_s
            self._pace.spent_s += time.monotonic() - self._advanced
        self._advance(estimate_s)

    def drop(self, estimates_s: Sequence[float]) -> None:
        """Take runs that will not be made out of the plan."""
        self._pace.runs -= len(estimates_s)
        self._advance(sum(estimates_s))

    def _advance(self, estimate_s: float) -> None:
        self._pace.estimated_left_s -= estimate_s
        self._advanced = time.monotonic()
        if self._file:
            with suppress(OSError):  # a full disk is reported where it matters
                self._pace.write(self._file)
