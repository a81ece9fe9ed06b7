"""Two sides' runs set against each other, with a verdict that can gate an upgrade."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from inferbook.analysis import intervals, sides, verdict
from inferbook.analysis.intervals import Ratio
from inferbook.analysis.rows import Value, mean
from inferbook.analysis.sides import Series, Side
from inferbook.errors import InputError
from inferbook.store.records import Run

Verdict = Literal["faster", "no worse", "repaired", "slower", "broken", "unclear"]
_FIGURES: dict[str, Callable[[Run], float | None]] = {
    "tok_s": verdict.tok_s,
    "ttft_ms": lambda run: verdict.latency(run, "ttft_ms").p50,
    "tpot_ms": lambda run: verdict.latency(run, "tpot_ms").p50,
    "j_per_token": verdict.j_per_token,
}


@dataclass(frozen=True)
class Change:
    """One figure on both sides. The ratio is new over base."""

    base: float
    new: float
    ratio: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Pair:
    base: str
    new: str | None  # None: the new side has no such run
    experiment: str  # the base's
    workload: str
    verdict: Verdict
    notes: Sequence[str]
    figures: Mapping[str, Change]
    interval_covers: Literal["restarts", "repeats"] | None
    differences: Mapping[str, tuple[str | None, str | None]]


def compare(base: Side, new: Side, tolerance: float) -> list[Pair]:
    """A pair for each of the base's configurations and workloads. `tolerance` is the slowdown that still passes."""
    if len({name for name, _ in base}) == len({name for name, _ in new}) == 1:  # one with one, whatever their names
        base, new = ({("", workload): series for (_, workload), series in side.items()} for side in (base, new))
    if not base.keys() & new.keys():
        raise InputError("The sides have no configuration and workload in common. Name one configuration on each.")
    if _ids(base) & _ids(new):
        raise InputError("Some runs are on both sides. Add a word to each that the other's runs do not have.")
    pairs = []
    for place, ours in base.items():
        theirs = new.get(place, {})
        if len(ours) == len(theirs) == 1:  # whatever their experiments
            theirs = dict(zip(ours, theirs.values(), strict=True))
        pairs += [_pair(experiment, series, theirs.get(experiment), tolerance) for experiment, series in ours.items()]
    return pairs


def _ids(side: Side) -> set[str]:
    return {run.id for found in side.values() for series in found.values() for run in series.runs}


def _pair(experiment: str, base: Series, new: Series | None, tolerance: float) -> Pair:
    name, workload = base.runs[0].configuration, base.runs[0].workload
    if new is None:
        return Pair(name, None, experiment, workload, "unclear", ["not on the new side"], {}, None, {})
    values = {name: (mean(base.runs, figure), mean(new.runs, figure)) for name, figure in _FIGURES.items()}
    both = {name: (a, b) for name, (a, b) in values.items() if a and b}
    figures = {name: _change(a, b) for name, (a, b) in both.items()}
    found, why = _judge(base.runs, new.runs, both.get("tok_s"), tolerance)
    notes = [*why, *(f"{side}: {reason}" for side, one in (("base", base), ("new", new)) for reason in _reasons(one))]
    covers: Literal["restarts", "repeats"] | None = None
    if "tok_s" in figures and figures["tok_s"].low:
        covers = "restarts" if all(side.across_restarts for side in both["tok_s"]) else "repeats"
    differing = sides.differences(base.settings, new.settings)
    return Pair(name, new.runs[0].configuration, experiment, workload, found, notes, figures, covers, differing)


def _change(base: Value, new: Value) -> Change:
    ratio = intervals.ratio(new.repeats, base.repeats)
    return Change(base.value, new.value, ratio.value, ratio.low, ratio.high)


def _reasons(series: Series) -> list[str]:
    speed = mean(series.runs, verdict.tok_s, energy=True)
    causes = [cause.name for run in series.runs if (cause := verdict.cause(run))]
    return list(dict.fromkeys([*causes, *(doubt.name for doubt in (speed.doubts if speed else ()))]))


def _judge(
    base: Sequence[Run], new: Sequence[Run], speeds: tuple[Value, Value] | None, tolerance: float
) -> tuple[Verdict, list[str]]:
    if base[0].identity.workload != new[0].identity.workload:
        return "unclear", ["the workloads differ"]
    failed_before, fails_now = (any(map(verdict.failed, runs)) for runs in (base, new))
    if failed_before or fails_now or not speeds:
        return ("unclear" if failed_before else "broken") if fails_now else "repaired", []
    if any(doubt.effect == "may inflate speed" for side in speeds for doubt in side.doubts):
        return "unclear", []
    return _by_speed(intervals.ratio(speeds[1].repeats, speeds[0].repeats), 1 - tolerance)


def _by_speed(ratio: Ratio, least: float) -> tuple[Verdict, list[str]]:
    if ratio.low is None or ratio.high is None:
        return "unclear", ["one run gives no verdict: raise `repeats`"]
    if ratio.low >= least:
        return "faster" if ratio.low > 1 else "no worse", []
    if ratio.high < 1 and ratio.value < least:
        return "slower", []
    return "unclear", ["the interval is too wide: raise `repeats`"]


def exit_code(pairs: Sequence[Pair]) -> int:
    """0 only if every pair is shown to be no worse; 1 if one is shown to be worse; 3 if that is open."""
    verdicts = {pair.verdict for pair in pairs}
    return 1 if verdicts & {"slower", "broken"} else 3 if "unclear" in verdicts else 0
