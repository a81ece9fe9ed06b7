"""A whole answer to "how fast?": the figures, their intervals, what limits them, and what was never checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from inferbook.sizing import capacity
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.fit import Fit
from inferbook.sizing.speed.waves import FIGURES, Speeds, speeds

SPENT_ON = {
    "weights": "reading weights",
    "cache": "reading the KV cache",
    "arithmetic": "arithmetic",
    "exchange": "exchange between the cards",
    "overhead": "overhead",
}


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def flat(figures: Mapping[str, Interval | None]) -> dict[str, float | None]:
    ends = ("", "_low", "_high")
    return {name + end: figure[i] if figure else None for name, figure in figures.items() for i, end in enumerate(ends)}


@dataclass(frozen=True)
class Prediction:
    case: Case
    speeds: Speeds
    fit: Fit

    def figure(self, name: str) -> Interval | None:
        value, (low, high) = getattr(self.speeds, name), self.fit.factors[name]
        return Interval(value, value * low, value * high) if value else None

    @property
    def limited_by(self) -> str:
        shares = self.speeds.time_shares._asdict()
        return max(shares, key=lambda name: shares[name])

    def warnings(self) -> Iterator[str]:
        case, load = self.case, self.case.load
        if case.resident(load.context, case.left.gib) < 1:
            yield "The weights leave so little memory that the server may not start."
        elif case.resident(load.input_len + load.output_len // 2, case.left.low_gib) < 0.8 * self.speeds.batch:
            yield "The KV pool may hold a much smaller batch than is assumed here; `inferbook capacity` has its range."
        if load.context > (longest := case.model.architecture.max_context) > 0:
            yield f"The model's config allows only {longest:,} tokens of context."
        if case.serving.mtp_tokens:
            yield "Unvalidated: no published point uses speculation, so the interval does not cover its error."
        if case.shares_experts:
            yield "Unvalidated: no published point spreads experts over copies, so the interval does not cover that."
        elif case.serving.dp > 1 and load.concurrency > 1:
            yield "The copies are loaded as unevenly as behind the published runs' proxy. A good balancer does better."
        for name, found in fits.kinds(case).items():
            for new in sorted(found - {*self.fit.kinds.get(name, ())}):
                yield f"Outside the validated range: no published point has this {name} ({new})."
        for name, size in fits.sizes(case).items():
            least, most = self.fit.ranges.get(name, (size, size))
            if not least <= size <= most:
                yield f"Outside the validated range: the {name} is {size:,}, and the points span {least:,} to {most:,}."

    def as_json(self) -> dict[str, Any]:
        s = self.case.serving
        return {
            **flat({name: self.figure(name) for name in FIGURES}),
            "input_tok_s": self.speeds.output_tok_s * self.case.load.input_len / self.case.load.output_len,
            "limited_by": self.limited_by,
            "time_shares": self.speeds.time_shares._asdict(),
            "batch": self.speeds.batch,
            "batch_limit": self.speeds.batch_limit,
            **{"tp": s.tp, "pp": s.pp, "dp": s.dp, "ep": s.ep, "kv_dtype": capacity.kv_dtype(self.case.model, s)},
            "evidence": "predicted",
            "warnings": list(self.warnings()),
        }


def predict(case: Case, fit: Fit | None = None) -> Prediction:
    fit = fit or fits.load()
    return Prediction(case, speeds(case, fit.constants), fit)
