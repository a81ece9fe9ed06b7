"""One load's simulation with its interval and its caveats, and the highest rate that meets an SLO."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from inferbook.sizing.simulation.deployment import Deployment
from inferbook.sizing.simulation.outcome import Outcome
from inferbook.sizing.simulation.run import simulate
from inferbook.sizing.simulation.traffic import Traffic
from inferbook.sizing.speed import prediction
from inferbook.sizing.speed.case import DoesNotFit, Load
from inferbook.sizing.speed.prediction import Interval
from inferbook.texts import counted

_HALVINGS, _SEARCH_REQUESTS = 6, 1000


def _latency(name: str, statistic: str) -> Callable[[Outcome], float | None]:
    return lambda outcome: getattr(getattr(outcome.loads[0], name), statistic, None)


FIGURES: dict[str, Callable[[Outcome], float | None]] = {
    "output_tok_s": lambda outcome: outcome.output_tok_s,
    **{name: _latency(name, "mean") for name in ("ttft_ms", "tpot_ms")},
    **{f"{name}_{rank}": _latency(name, rank) for name in ("ttft_ms", "tpot_ms") for rank in ("p50", "p95", "p99")},
    "slo_attainment": lambda outcome: outcome.loads[0].attainment,
    "cached_fraction": lambda outcome: outcome.prefix_hit_rate,
}


@dataclass(frozen=True)
class Forecast:
    """A load's `outcome`, and the outcomes at the `slow` and the `fast` end of the speed model's 80% interval."""

    deployment: Deployment
    traffic: Traffic
    outcome: Outcome
    slow: Outcome
    fast: Outcome
    notes: Sequence[str] = ()

    def figure(self, name: str) -> Interval | None:
        """Return one of `FIGURES` with its interval, or None if the load has no such figure."""
        values = [FIGURES[name](outcome) for outcome in (self.outcome, self.slow, self.fast)]
        known = [value for value in values if value is not None]
        return Interval(known[0], min(known), max(known)) if len(known) == len(values) else None

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each thing to know before the figures are trusted."""
        outcome, traffic, scheduler = self.outcome, self.traffic, self.deployment.scheduler
        if not outcome.stable:
            yield "The load is more than the deployment can serve: its latencies grow for as long as it lasts."
        elif not self.slow.stable:
            yield "At the slow end of the interval, the load is more than the deployment can serve."
        too_long = outcome.loads[0].too_long
        if too_long:
            yield f"The context or the KV cache cannot hold {counted(too_long, 'request')}. Each counts as an SLO miss."
        if 0 < traffic.cached_len < scheduler.block_tokens:
            yield f"The cached prefix is shorter than one block of {scheduler.block_tokens:,} tokens, so it never hits."
        elif traffic.cached_len and not traffic.sessions:
            yield "This assumes that cached tokens are never evicted. Give the number of sessions to simulate eviction."
        if scheduler.replicas > 1 and outcome.prefix_hit_rate:
            yield "This assumes a sticky router, which sends each request to the replica that has its prefix."
        yield from self.notes
        limit = self.deployment.serving.sequences * scheduler.replicas
        typical = Load(*traffic.mean_lengths, max(1, min(limit, round(outcome.concurrency))))
        with suppress(DoesNotFit):  # a trace's average request may be too long
            yield from prediction.predict(self.deployment.under(typical), self.deployment.fit).warnings()

    def as_json(self) -> dict[str, Any]:
        """Return the figures, the settings and the warnings of `predict --json` with a rate or a trace."""
        outcome = self.outcome
        return {
            "stable": outcome.stable,
            **prediction.flat({name: self.figure(name) for name in FIGURES}),
            "requests_per_s": outcome.requests_per_s,
            "concurrency": outcome.concurrency,
            "requests": outcome.loads[0].requests,
            "too_long_requests": outcome.loads[0].too_long,
            "preemptions": outcome.preemptions,
            **prediction.settings(self.deployment.under(Load(1, 1, 1))),
            "evidence": "predicted",
            "warnings": list(self.warnings()),
        }


def forecast(
    deployment: Deployment, traffic: Traffic, seed: int = 0, speed: float = 1, notes: Sequence[str] = ()
) -> Forecast:
    """Simulate one load at `speed`, and at both ends of the interval around it. Raises DoesNotFit."""
    outcomes = (simulate(deployment, [traffic], seed, speed * end) for end in (1, *deployment.speed_interval))
    outcome, slow, fast = outcomes
    return Forecast(deployment, traffic, outcome, slow, fast, notes)


def goodput(deployment: Deployment, traffic: Traffic, attainment: float, speed: float = 1) -> float:
    """Return the highest stable rate, in requests a second, at which this fraction meets the traffic's SLO.

    The search starts from the traffic's own rate, and halves its range six times. Zero: no rate met it.
    """

    def passes(rate: float) -> bool:
        outcome = simulate(deployment, [replace(traffic, rate=rate)], speed=speed, requests=_SEARCH_REQUESTS)
        attained = outcome.loads[0].attainment
        return outcome.stable and (attained is None or attained >= attainment)

    met, missed = 0.0, traffic.rate or 1
    while passes(missed):
        met, missed = missed, 2 * missed
    for _ in range(_HALVINGS):
        rate = (met + missed) / 2
        if passes(rate):
            met = rate
        else:
            missed = rate
    return met
