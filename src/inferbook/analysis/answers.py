"""The answers of stored quality runs, and two configurations' answers set against each other item by item."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean

from inferbook.analysis import paired
from inferbook.analysis.intervals import Ratio
from inferbook.analysis.paired import Difference, Verdict
from inferbook.spec.quality import Quality
from inferbook.spec.traffic import AnyWorkload
from inferbook.store.observation import StoredRun
from inferbook.store.records import Item


@dataclass(frozen=True)
class Answers:
    """What the repeats of one quality workload on one configuration answered."""

    repeats: Sequence[Mapping[str, Item]]  # each by the item's id
    top_tokens: Sequence[Mapping[str, Sequence[int]]]  # each by the passage's id

    @classmethod
    def read(cls, runs: Sequence[StoredRun]) -> "Answers | None":
        """Return the answers of those runs that got any. None if no run did."""
        graded = [one for one in runs if one.run.scores and one.run.scores.failed < one.run.scores.items]
        repeats = [{item.id: item for item in one.store.items(one.run)} for one in graded]
        if not repeats or not all(repeats):
            return None
        return cls(repeats, [{row.id: row.tokens for row in one.store.top_tokens(one.run)} for one in graded])

    @classmethod
    def pooled(cls, by_task: Iterable[tuple[str, "Answers"]]) -> "Answers":
        """Return several tasks as one. A task that comes twice counts as further repeats of its items."""
        repeats = [
            {f"{task} {name}": item for name, item in repeat.items()}
            for task, answers in by_task
            for repeat in answers.repeats
        ]
        return cls(repeats, [])

    def values(self, field: str) -> dict[str, list[float]]:
        """Return a field of `Item`, such as `score`, in each repeat, by the item's id."""
        values = defaultdict(list)
        for repeat in self.repeats:
            for name, item in repeat.items():
                values[name].append(getattr(item, field))
        return values

    def means(self, field: str) -> dict[str, float]:
        """Return a field of `Item` averaged over the repeats, by the item's id."""
        return {name: fmean(some) for name, some in self.values(field).items()}

    @property
    def failed_fraction(self) -> float:
        """The fraction of all attempts to which no answer came."""
        return fmean(item.outcome == "failed" for repeat in self.repeats for item in repeat.values())

    @property
    def noise_flips(self) -> int | None:
        """The items that flip between two of the repeats, on average. None for a single run."""
        repeated = [scores for scores in self.values("score").values() if len(scores) > 1]
        chances = [fmean(first != second for first, second in combinations(scores, 2)) for scores in repeated]
        return round(sum(chances)) if chances else None


@dataclass(frozen=True)
class AccuracyChange:
    """Accuracy on both sides, as fractions of the same items. Counts are means over all pairs of repeats."""

    base: float
    new: float
    difference: float  # new minus base
    low: float
    high: float
    items: int
    flips: int  # lost plus gained
    lost: int
    gained: int
    noise_flips: int | None  # between the base's own repeats
    items_needed: int | None  # to settle an unclear verdict
    top1_agreement: float | None  # the fraction of prompt positions at which both sides favour the same token
    noise_top1_agreement: float | None  # between the base's own repeats


@dataclass(frozen=True)
class Compared:
    """The verdict on a configuration's accuracy, with the figures behind it."""

    verdict: Verdict
    notes: Sequence[str]
    accuracy: AccuracyChange
    output_tokens: tuple[float, float]  # for each item, on the base and the new side
    output_ratio: Ratio | None  # None: a side generated no token


def same_items(base: AnyWorkload, new: AnyWorkload) -> bool:
    """Return whether two workloads ask the same questions in the same way, at whatever concurrency."""
    if not isinstance(base, Quality) or not isinstance(new, Quality):
        return False
    return base == new.model_copy(update={"concurrency": base.concurrency})


def compare(base: Answers, new: Answers, tolerance: float) -> Compared | None:
    """Return the new side's accuracy against the base's. None if the sides did not get the same items.

    `tolerance` is the loss of accuracy that passes, as a fraction: 0.01 is one point.
    """
    base_scores, new_scores = base.means("score"), new.means("score")
    if base_scores.keys() != new_scores.keys():
        return None
    before, after = _in_order(base_scores), _in_order(new_scores)
    difference = Difference.of(before, after)
    low, high = difference.interval
    lost, gained = round(paired.lost(before, after)), round(paired.lost(after, before))
    is_open = difference.verdict(tolerance) == "unclear"
    accuracy = AccuracyChange(
        base=fmean(before),
        new=fmean(after),
        difference=difference.value,
        low=low,
        high=high,
        items=difference.items,
        flips=lost + gained,
        lost=lost,
        gained=gained,
        noise_flips=base.noise_flips,
        items_needed=difference.items_needed(tolerance) if is_open else None,
        top1_agreement=_agreement(list(product(base.top_tokens, new.top_tokens))),
        noise_top1_agreement=_agreement(list(combinations(base.top_tokens, 2))),
    )
    verdict, notes = _judge(difference.verdict(tolerance), accuracy, base.failed_fraction, tolerance)
    base_tokens, new_tokens = _in_order(base.means("output_tokens")), _in_order(new.means("output_tokens"))
    ratio = paired.ratio_of_totals(new_tokens, base_tokens) if any(base_tokens) and any(new_tokens) else None
    return Compared(verdict, notes, accuracy, (fmean(base_tokens), fmean(new_tokens)), ratio)


def _in_order(by_item: Mapping[str, float]) -> list[float]:
    return [by_item[name] for name in sorted(by_item)]


def _judge(found: Verdict, accuracy: AccuracyChange, base_failed: float, tolerance: float) -> tuple[Verdict, list[str]]:
    """A base that answers next to nothing, or that lost requests, would let any configuration pass."""
    if accuracy.base <= tolerance and accuracy.low <= 0:
        return "unclear", ["the baseline gets too few items right for a loss to show: choose an easier task"]
    if found == "no worse" and accuracy.low - base_failed <= -tolerance:
        return "unclear", ["the baseline's failed requests could hide a loss: measure it again"]
    if found != "unclear":
        return found, []
    notes = ["less accurate, but perhaps within the tolerance"] if accuracy.high < 0 else []
    if accuracy.items_needed:
        return found, [*notes, f"about {accuracy.items_needed:,} items would settle it"]
    return found, [*notes, "the difference is too near the tolerance for more items to settle it"]


def _agreement(pairs: Sequence[tuple[Mapping[str, Sequence[int]], Mapping[str, Sequence[int]]]]) -> float | None:
    same = [
        one == other
        for first, second in pairs
        for passage in first.keys() & second.keys()
        for one, other in zip(first[passage], second[passage], strict=False)
    ]
    return fmean(same) if same else None
