"""Two sides' runs set against each other, with a verdict that can gate an upgrade."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from inferbook.analysis import answers, intervals, paired, sides, traffic, verdict
from inferbook.analysis.answers import AccuracyChange, Answers
from inferbook.analysis.intervals import Ratio
from inferbook.analysis.problems import distinct_warnings
from inferbook.analysis.sides import Series, Side
from inferbook.analysis.validity import answers_garbage, host_busy
from inferbook.errors import InputError
from inferbook.store.records import Run

Verdict = Literal["faster", "no worse", "repaired", "slower", "worse", "broken", "unclear"]
REGRESSIONS = frozenset({"slower", "worse", "broken"})
# The JSON's name for each metric that is compared.
_FIGURES = {
    "tok_s": "tok_s",
    "ttft_ms": "ttft_ms",
    "tpot_ms": "tpot_ms",
    "itl_ms": "itl_ms",
    "j_per_token": "j_per_token",
    "goodput": "goodput_req_s",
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
class AttainmentChange:
    """The fraction of requests within an SLO's limits on both sides. The difference is new minus base."""

    base: float
    new: float
    difference: float
    required: float


Figure = Change | AccuracyChange | AttainmentChange


@dataclass(frozen=True)
class Pair:
    """One configuration and workload on both sides, with the verdict on the new one."""

    base: str
    new: str | None  # None: the new side has no such run
    experiment: str  # the base's
    workload: str
    verdict: Verdict
    notes: Sequence[str]
    figures: Mapping[str, Figure]
    interval_covers: Literal["restarts", "repeats"] | None
    differences: Mapping[str, tuple[str | None, str | None]]


def compare(base: Side, new: Side, tolerance: float, accuracy_tolerance: float = paired.TOLERANCE) -> list[Pair]:
    """Return a pair for each of the base's configurations and workloads.

    `tolerance` is the slowdown that passes, and `accuracy_tolerance` the loss of accuracy. Both are fractions.
    """
    base_names, new_names = (list(dict.fromkeys(name for name, _ in side)) for side in (base, new))
    if len(base_names) == 1 < len(new_names) and not base.keys() & new.keys():  # one with each of several
        each = [{place: found for place, found in new.items() if place[0] == name} for name in new_names]
        return [pair for one in each for pair in compare(base, one, tolerance, accuracy_tolerance)]
    if len(base_names) == len(new_names) == 1:  # one with one, whatever their names
        base, new = ({("", workload): series for (_, workload), series in side.items()} for side in (base, new))
    if not base.keys() & new.keys():
        raise InputError("The sides have no configuration and workload in common. Name one configuration on each.")
    if _ids(base) & _ids(new):
        raise InputError("Some runs are on both sides. Add a term to each side that excludes the other side's runs.")
    pairs = []
    for place, ours in base.items():
        theirs = new.get(place, {})
        if len(ours) == len(theirs) == 1:  # whatever their experiments
            theirs = dict(zip(ours, theirs.values(), strict=True))
        for experiment, series in ours.items():
            pairs.append(_pair(experiment, series, theirs.get(experiment), tolerance, accuracy_tolerance))
    return pairs


def _ids(side: Side) -> set[str]:
    return {run.id for found in side.values() for series in found.values() for run in series.runs}


def _pair(experiment: str, base: Series, new: Series | None, tolerance: float, accuracy_tolerance: float) -> Pair:
    name, workload = base.runs[0].configuration, base.runs[0].workload
    if new is None:
        return Pair(name, None, experiment, workload, "unclear", ["the new side has no such run"], {}, None, {})
    figures: dict[str, Figure]
    covers: Literal["restarts", "repeats"] | None = None
    if base.runs[0].identity.workload.kind == "quality":
        found, notes, figures = _judge_answers(base, new, accuracy_tolerance)
    else:
        found, notes = _judge(base, new, 1 - tolerance)
        figures = {
            figure: _change(base.values(metric), new.values(metric))
            for figure, metric in _FIGURES.items()
            if base.values(metric) and new.values(metric)
        }
        attainment = _attainment(base, new)
        if attainment:
            figures["slo_attainment"] = attainment
            found, notes = _allowing_for_slo(found, notes, attainment, base.runs, new.runs, tolerance)
    if found != "worse" and any(map(answers_garbage, [*base.runs, *new.runs])):
        found, notes = "unclear" if any(map(answers_garbage, base.runs)) else "broken", []
    notes += [f"base: {problem}" for problem in _problems(base)]
    notes += [f"new: {problem}" for problem in _problems(new)]
    throughput = figures.get("tok_s")
    if isinstance(throughput, Change) and throughput.low:
        served = [[run for run in side.runs if verdict.completed(run)] for side in (base, new)]
        covers = "restarts" if all(map(verdict.across_restarts, served)) else "repeats"
    differing = sides.differences(base.settings, new.settings)
    return Pair(name, new.runs[0].configuration, experiment, workload, found, notes, figures, covers, differing)


def _judge_answers(base: Series, new: Series, tolerance: float) -> tuple[Verdict, list[str], dict[str, Figure]]:
    """Single failed requests count as wrong answers. A side is broken if a whole repeat got no answer."""
    if not answers.same_items(base.runs[0].identity.workload, new.runs[0].identity.workload):
        return "unclear", ["the workloads differ"], {}
    before, after = Answers.read(base.stored), Answers.read(new.stored)
    if after is None or not all(map(verdict.completed, new.runs)):
        return "broken" if before else "unclear", [], {}
    if before is None:
        return "unclear", ["the baseline gave no answers to compare with"], {}
    compared = answers.compare(before, after, tolerance)
    if compared is None:
        return "unclear", ["the sides got different items"], {}
    figures: dict[str, Figure] = {"accuracy": compared.accuracy}
    if compared.output_ratio:
        ratio = compared.output_ratio
        figures["output_tokens"] = Change(*compared.output_tokens, ratio.value, ratio.low, ratio.high)
    return compared.verdict, list(compared.notes), figures


def _change(base: Sequence[float], new: Sequence[float]) -> Change:
    ratio = intervals.ratio(new, base)
    return Change(fmean(base), fmean(new), ratio.value, ratio.low, ratio.high)


def _attainment(base: Series, new: Series) -> AttainmentChange | None:
    slo = base.runs[0].identity.workload.slo
    if not slo or slo != new.runs[0].identity.workload.slo:
        return None
    before, after = (fmean(traffic.slo_attainment(run) or 0 for run in side.runs) for side in (base, new))
    return AttainmentChange(before, after, after - before, slo.attainment)


def _allowing_for_slo(
    found: Verdict,
    notes: list[str],
    change: AttainmentChange,
    base: Sequence[Run],
    new: Sequence[Run],
    tolerance: float,
) -> tuple[Verdict, list[str]]:
    """Throughput cannot pass a side that misses its SLO and attains less than the base. At a rate it hardly moves."""
    workload = base[0].identity.workload
    if workload.kind == "goodput" or workload != new[0].identity.workload or found in ("broken", "repaired"):
        return found, notes
    base_meets, new_meets = (attained >= change.required - 1e-9 for attained in (change.base, change.new))
    if new_meets:
        return found, notes if base_meets else [*notes, "only the new side meets the SLO"]
    note = "the new side misses the SLO" if base_meets else "both miss the SLO"
    fell = change.difference < -tolerance
    if found == "slower" or not (base_meets or fell):
        return found, [*notes, note]
    before, after = ([traffic.slo_attainment(run) or 0 for run in side] for side in (base, new))
    in_every_repeat = max(after) < min(before)
    distrusted = any(map(host_busy, new)) or any(warning.disqualifies for warning in distinct_warnings(base))
    return "worse" if fell and in_every_repeat and not distrusted else "unclear", [note]


def _problems(series: Series) -> list[str]:
    names = [cause.name for cause in map(verdict.cause, series.runs) if cause]
    if any(search and not search.rate for search in map(traffic.goodput, series.runs)):
        names.append("no rate met the SLO")
    names += [warning.name for warning in distinct_warnings(series.runs)]
    return list(dict.fromkeys(names))


def _judge(base: Series, new: Series, least: float) -> tuple[Verdict, list[str]]:
    """`least` is the lowest ratio of new to base that is no worse."""
    if base.runs[0].identity.workload != new.runs[0].identity.workload:
        return "unclear", ["the workloads differ"]
    failed_before, fails_now = any(map(_failed, base.runs)), any(map(_failed, new.runs))
    if fails_now:
        return "unclear" if failed_before else "broken", []
    if failed_before:
        return "repaired", []
    if any(warning.disqualifies for warning in distinct_warnings([*base.runs, *new.runs])):
        return "unclear", []
    if base.values("goodput_req_s") and new.values("goodput_req_s"):
        ratio = _goodput_ratio(base, new)
    else:
        ratio = intervals.ratio(new.values("tok_s"), base.values("tok_s"))
    found, notes = _by_ratio(ratio, least)
    return _allowing_for_drift(found, base.runs, new.runs) or (found, notes)


def _failed(run: Run) -> bool:
    """A search may lose requests within its attainment. It fails when no rate meets the SLO."""
    search = traffic.goodput(run)
    return search.rate is None if search else bool(verdict.failed(run))


def _goodput_ratio(base: Series, new: Series) -> Ratio:
    """A limit lies between a search's goodput and the rate that missed, so the interval allows for either end."""
    base_met, new_met = base.values("goodput_req_s"), new.values("goodput_req_s")
    ratio = intervals.ratio(new_met, base_met)
    if ratio.low is None:
        return ratio
    # A repeat that never missed sets no upper limit.
    base_missed, new_missed = base.values("missed_req_s"), new.values("missed_req_s")
    low = intervals.ratio(new_met, base_missed).low if len(base_missed) == len(base_met) else 0
    high = intervals.ratio(new_missed, base_met).high if len(new_missed) == len(new_met) else math.inf
    return Ratio(ratio.value, low, high)


def _by_ratio(ratio: Ratio, least: float) -> tuple[Verdict, list[str]]:
    if ratio.low is None or ratio.high is None:
        return "unclear", ["one run is too few for a verdict: raise `repeats`"]
    if ratio.low >= least:
        return "faster" if ratio.low > 1 else "no worse", []
    if ratio.high < 1 and ratio.value < least:
        return "slower", []
    if ratio.low == 0 or ratio.high == math.inf:
        return "unclear", ["a goodput search never missed the SLO, so its result is only a lower bound"]
    return "unclear", ["the interval is too wide: raise `repeats`"]


def _allowing_for_drift(found: Verdict, base: Sequence[Run], new: Sequence[Run]) -> tuple[Verdict, list[str]] | None:
    """What stands in place of a verdict that a change in the host between server starts could explain."""
    restarted = verdict.across_restarts(base) and verdict.across_restarts(new)
    if found == "unclear" or (restarted and _interleaved(base, new)):
        return None
    lagging = new if found == "slower" else base
    if any(map(host_busy, lagging)):
        return "unclear", ["other programs on the host could explain the result"]
    if found == "no worse" or restarted:
        return None
    note = f"it looks {found}, but repeats on one server start cannot show that: set `restart: true`"
    return "no worse" if found == "faster" else "unclear", [note]


def _interleaved(base: Sequence[Run], new: Sequence[Run]) -> bool:
    """Whether the sides took turns, so that what changed on the host meanwhile shows within each side's repeats."""
    ours, theirs = (sorted(run.stored_at for run in runs) for runs in (base, new))
    return ours[0] < theirs[-1] and theirs[0] < ours[-1]


def exit_code(pairs: Sequence[Pair]) -> int:
    """Return 0 only if every pair is shown to be no worse, 1 if one is shown to be worse, and 3 if that is open."""
    verdicts = {pair.verdict for pair in pairs}
    return 1 if verdicts & REGRESSIONS else 3 if "unclear" in verdicts else 0
