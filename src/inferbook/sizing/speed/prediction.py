"""The result of `predict`: throughput, TTFT and TPOT with their intervals, what limits them, and the caveats."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from inferbook.sizing import capacity
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed import intervals, power
from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.fit import Fit
from inferbook.sizing.speed.waves import FIGURES, Speeds, speeds

SPENT_ON = {
    "weights": "reading weights",
    "cache": "reading the KV cache",
    "arithmetic": "compute",
    "exchange": "communication between GPUs",
    "overhead": "overhead",
}


class Interval(NamedTuple):
    """A figure and the ends of its 80% interval."""

    value: float
    low: float
    high: float


def flat(figures: Mapping[str, Interval | None]) -> dict[str, float | None]:
    """Return each figure under the three keys NAME, NAME_low and NAME_high."""
    values = {}
    for name, figure in figures.items():
        values[name] = figure.value if figure else None
        values[f"{name}_low"] = figure.low if figure else None
        values[f"{name}_high"] = figure.high if figure else None
    return values


def settings(case: Case) -> dict[str, Any]:
    """Return the settings that a prediction used, under their JSON keys."""
    serving = case.serving
    return {
        "tp": serving.tp,
        "pp": serving.pp,
        "dp": serving.dp,
        "ep": serving.ep,
        "kv_dtype": capacity.kv_dtype(case.model, serving),
        "power_cap_w": case.watts,
    }


@dataclass(frozen=True)
class Prediction:
    """What the speed model says about a case, with the fit that it used."""

    case: Case
    speeds: Speeds
    fit: Fit

    def figure(self, name: str) -> Interval | None:
        """Return one of `FIGURES` with its interval, or None for the TPOT of a one-token output."""
        value = getattr(self.speeds, name)
        groups = intervals.groups_of(self.case, self.speeds.batch_limit)
        only_ttfts = self.case.load.output_len == 1 and "single" in groups
        if any(self._outside_the_data()):
            groups = tuple(intervals.GROUPS)
        if name == "output_tok_s" and only_ttfts:
            shortest, longest = intervals.ends(self.fit.intervals["ttft_ms"], groups)
            return Interval(value, value / longest, value / shortest)
        low, high = intervals.ends(self.fit.intervals[name], groups)
        return Interval(value, value * low, value * high) if value else None

    @property
    def input_tok_s(self) -> Interval:
        """The prompt tokens per second of the whole run. With outputs of one token, this is the prefill throughput."""
        load = self.case.load
        return Interval(*(end * load.input_len / load.output_len for end in self.figure("output_tok_s") or ()))

    @property
    def limited_by(self) -> str:
        """The key in `SPENT_ON` of what takes the most time."""
        shares = self.speeds.time_shares._asdict()
        return max(shares, key=lambda name: shares[name])

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each reason to trust this prediction less than its interval says."""
        case, load = self.case, self.case.load
        architecture = case.model.architecture
        if case.resident(load.context, case.left.gib) < 1:
            yield "The weights leave so little memory that the server may not start."
        elif case.resident(load.input_len + load.output_len // 2, case.left.low_gib) < 0.8 * self.speeds.batch:
            yield "The KV cache may hold a much smaller batch than is assumed here; `inferbook capacity` has its range."
        if architecture.exceeds_context(load.context):
            yield f"The model's config allows only {architecture.max_context:,} tokens of context."
        if case.serving.dp > 1 and not case.shares_experts and load.concurrency > case.serving.dp:
            yield "The replicas are assumed to be evenly loaded. Some published runs behind a proxy were much slower."
        if self.fit.outdated:
            yield f"Your {fits.NAME} is from an earlier release, and applies only in part. Run `inferbook refit`."
        if case.format == "nvfp4" and case.model.scheme == "W4A16":
            yield (
                f"{case.model.checkpoint or case.model.title} computes in 16 bits (W4A16), so its prefill is "
                "slower than with 4-bit activations (W4A4). If you serve a W4A4 checkpoint, give its Hugging Face id."
            )
        if case.card.compute_capability is None:
            yield (
                f"The catalogue lacks the `compute_capability` of the {case.card.title}, so it is treated as an older "
                "GPU without FP8 or FP4 tensor cores. Add it, or the prediction may be much too slow."
            )
        if case.power_cap_w and case.power_cap_w > case.card.power_w:
            yield f"The {case.card.title} is rated for {case.card.power_w:g} W, so that is the power cap used here."
        for reason in self._outside_the_data():
            yield f"Outside the validated range: {reason}."

    def _outside_the_data(self) -> Iterator[str]:
        """Yield each way in which the case differs from all benchmarks. It then gets the widest interval."""
        case = self.case
        lowest_w = power.LOWEST_SWEPT * case.full_power_w
        if case.watts < case.card.power_w and not case.is_rtx_pro_6000:
            yield "the effect of a power cap was measured only on RTX PRO 6000 GPUs"
        elif case.watts < round(lowest_w):
            yield f"the power cap is {case.watts:g} W, and the measurements end at {lowest_w:.0f} W"
        for name, found in fits.kinds(case).items():
            for new in sorted(found.difference(self.fit.kinds.get(name, ()))):
                yield f"no calibration benchmark has this {name} ({new})"
        for name, size in fits.sizes(case).items():
            least, most = self.fit.ranges.get(name, (size, size))
            if not least <= size <= most:
                yield f"the {name} is {size:,}, and the calibration benchmarks span {least:,} to {most:,}"

    def as_json(self) -> dict[str, Any]:
        """Return the figures, the settings and the warnings of `predict --json`."""
        return {
            **flat({name: self.figure(name) for name in FIGURES}),
            **flat({"input_tok_s": self.input_tok_s}),
            "limited_by": self.limited_by,
            "time_shares": self.speeds.time_shares._asdict(),
            "batch": self.speeds.batch,
            "batch_limit": self.speeds.batch_limit,
            **settings(self.case),
            "evidence": "predicted",
            "warnings": list(self.warnings()),
        }


def predict(case: Case, fit: Fit | None = None) -> Prediction:
    """Predict a case, by default with the project's own fit or else the shipped one. Raises DoesNotFit."""
    fit = fit or fits.load()
    return Prediction(case, speeds(case, fit.constants), fit)
