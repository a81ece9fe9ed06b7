"""The accuracy on record for a checkpoint, and what that means for a recommendation.

A record belongs to a checkpoint, a KV cache type and a method of speculative decoding. It therefore carries over from
the experiment that graded the answers to deployments with another parallelism, context or GPU.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from inferbook.analysis import paired, retention
from inferbook.analysis.paired import Verdict
from inferbook.analysis.retention import Graded, Retention
from inferbook.store.observation import Observation

# A published score with one of these caveats would spoil a total over tasks.
LEFT_OUT = frozenset({"implausible-base", "part-of-total", "few-items"})
_CONCLUSIONS = {
    "no worse": "That is no worse than BF16, within a tolerance of {}.",
    "worse": "That is worse than BF16, beyond a tolerance of {}.",
    "unclear": "That interval is too wide to tell whether it is within {} of BF16.",
}


class Served(NamedTuple):
    """The settings on which a deployment's accuracy depends."""

    model: str | None
    checkpoint: str | None
    quantization: str | None
    kv_dtype: str | None
    speculative: str | None

    @classmethod
    def of(cls, one: Observation) -> "Served":
        """Return an observation's."""
        return cls(one.model, one.checkpoint, one.quantization, one.kv_dtype, one.speculative)

    @property
    def cache(self) -> str | None:
        """The KV cache's type if it is quantized, and otherwise None."""
        return None if self.kv_dtype in (None, "auto", *retention.UNQUANTIZED) else self.kv_dtype

    @property
    def unquantized(self) -> bool:
        """Whether the weights and the KV cache both have 16 bits or more."""
        return self.quantization in retention.UNQUANTIZED and not self.cache

    @property
    def key(self) -> tuple[str, str | None, str]:
        """What two spellings of the same settings share."""
        return (self.checkpoint or "").lower(), self.cache, self.speculative or "none"


@dataclass(frozen=True)
class Record:
    """One source's accuracy over all its tasks, as a fraction. The fields from `base` on need a BF16 baseline."""

    origin: Observation
    tasks: Sequence[str]
    items: int
    accuracy: float
    base: float | None = None
    low: float | None = None  # the 95% interval of `accuracy` minus `base`
    high: float | None = None
    verdict: Verdict | None = None

    @property
    def kept(self) -> float | None:
        """Its accuracy over the baseline's."""
        return self.accuracy / self.base if self.base else None


class Records:
    """Finds a deployment's accuracy: measured before published, and then from the most items."""

    def __init__(self, observations: Sequence[Observation], tolerance: float = paired.TOLERANCE) -> None:
        """`tolerance` is the loss of accuracy that passes, as a fraction."""
        self._tolerance = tolerance
        found = [*_measured(observations, tolerance), *published(observations, tolerance)]
        self._records = sorted(found, key=lambda one: (one.origin.evidence, not one.verdict, -one.items))
        self._compared = {one.origin.model for one in found if one.verdict and one.origin.evidence == "measured"}

    def find(self, served: Served) -> Record | None:
        """Return the record of these settings, or else that of the same without speculative decoding.

        Failing that, quantized weights get their record with an FP8 KV cache, unless the cache may be why it is worse.
        """
        plain = served._replace(speculative=None)
        found = self._exactly(served) or self._exactly(plain)
        if found or served.cache:
            return found
        if not served.unquantized:
            harder = self._exactly(plain._replace(kv_dtype="fp8"))
            return harder if harder and harder.verdict != "worse" else None
        # A published line names only the quantized checkpoint, and gives its model's BF16 score beside it.
        for record in self._records:
            if record.base and record.origin.evidence == "published" and record.origin.model == served.model:
                return Record(record.origin, record.tasks, record.items, record.base)
        return None

    def _exactly(self, served: Served) -> Record | None:
        fitting = (record for record in self._records if Served.of(record.origin).key == served.key)
        return next(fitting, None) if served.checkpoint else None

    def preference(self, served: Served) -> int:
        """Return 0 for settings to prefer, 1 for those not shown to be no worse, and 2 for those shown to be worse.

        Until a model's answers have been compared here, nothing is held against settings that merely lack proof.
        """
        record = self.find(served)
        verdict = record.verdict if record else None
        if verdict == "worse":
            return 2
        if verdict == "no worse" or served.unquantized:
            return 0
        return 1 if served.model in self._compared else 0

    def brief(self, served: Served) -> str:
        """Return the accuracy that these settings keep, for a table's cell."""
        record = self.find(served)
        if served.unquantized:
            return "baseline"
        if not record or record.kept is None:
            return "unknown"
        return f"{record.kept:.1%}, {record.verdict} ({record.origin.evidence})"

    def statement(self, served: Served) -> str:
        """Return one or two sentences on the accuracy that these settings keep."""
        record = self.find(served)
        if record and record.verdict and record.kept is not None:
            assert record.low is not None and record.high is not None
            interval = f"95% interval: {100 * record.low:+.1f} to {100 * record.high:+.1f} points"
            subject = "It" if Served.of(record.origin).cache == served.cache else "Even with an FP8 KV cache, it"
            text = f"{subject} keeps {record.kept:.1%} of BF16's accuracy on {record.items:,} items ({interval})."
            tolerance = "1 point" if self._tolerance == 0.01 else f"{100 * self._tolerance:g} points"
            return f"{text} {_CONCLUSIONS[record.verdict].format(tolerance)}"
        if served.unquantized:
            return "Its weights and KV cache are unquantized, so it is the baseline for accuracy."
        if record:
            return f"It answers {record.accuracy:.1%} of {record.items:,} items correctly; no BF16 run is stored."
        return "Its accuracy against BF16 is unknown: we have no result for this checkpoint and KV cache type."


def _measured(observations: Sequence[Observation], tolerance: float) -> Iterator[Record]:
    """A rerun of a baseline measures noise, and a server that answers garbage says nothing about its checkpoint."""
    deployments = retention.graded(one for one in observations if not one.random_weights)
    compared = {one.deployment.deployment: one for one in retention.retentions(deployments, tolerance)}
    for deployment, tasks in deployments.items():
        if retention.answers_garbage(tasks):
            continue
        if deployment in compared and not retention.is_lossless(tasks[0].first):
            yield _against_baseline(compared[deployment])
        elif deployment not in compared and any(task.answers for task in tasks):
            yield _alone(tasks)


def _against_baseline(found: Retention) -> Record:
    change = found.overall.accuracy
    alone = Record(found.deployment, list(found.by_workload), change.items, change.new)
    return replace(alone, base=change.base, low=change.low, high=change.high, verdict=found.verdict)


def _alone(tasks: Sequence[Graded]) -> Record:
    scores = retention.pooled([(task, task.answers) for task in tasks if task.answers]).means("score")
    names = [str(task.first.workload) for task in tasks if task.answers]
    return Record(tasks[0].first, names, len(scores), fmean(scores.values()))


def published(observations: Iterable[Observation], tolerance: float = paired.TOLERANCE) -> Iterator[Record]:
    """Yield each published deployment's total over the tasks whose number of items is known, against BF16.

    The sources give totals and not items, so the interval is the wider one for unpaired samples.
    """
    deployments = defaultdict[str, dict[str, list[Observation]]](lambda: defaultdict(list))
    for one in observations:
        scored = {"accuracy", "base_accuracy"} <= one.values.keys() and (one.baseline or "").lower() == "bf16"
        if scored and one.requests and not LEFT_OUT & set(one.caveats.split()):
            deployments[one.deployment][str(one.workload)].append(one)
    for tasks in deployments.values():
        sizes = [repeats[0].requests or 0 for repeats in tasks.values()]
        accuracy, base = (
            fmean([fmean(one.values[metric] for one in repeats) for repeats in tasks.values()], weights=sizes)
            for metric in ("accuracy", "base_accuracy")
        )
        low, high = paired.unpaired_interval(base, accuracy, sum(sizes))
        first = next(iter(tasks.values()))[0]
        yield Record(first, list(tasks), sum(sizes), accuracy, base, low, high, paired.verdict(low, high, tolerance))
