"""A decision as DataFrames: its traffic, its options, their costs, and their latencies."""

import pandas as pd

from inferbook.analysis.decision import wording
from inferbook.analysis.decision.options import Decision
from inferbook.spec.decision import Api, HourlyRental, MonthlyRental, Offer, Purchase
from inferbook.texts import money


def traffic(decision: Decision) -> pd.DataFrame:
    """Return a row for each `load`: its lengths, its `slo` in words, `requests_per_s` and `requests_per_month`."""
    rows = []
    for name, load in decision.question.traffic.items():
        stated = load.model_dump(include={"users", "hours_per_month", "input_len", "output_len"})
        rates = {"requests_per_s": load.requests_per_s, "requests_per_month": load.requests_per_month}
        slo = str(load.slo) if load.slo else "none"
        rows.append({"load": name, **stated, "cached_len": load.cached_len or 0, **rates, "slo": slo})
    return pd.DataFrame(rows)


def options(decision: Decision) -> pd.DataFrame:
    """Return a row for each `option`, cheapest first. NA stands for what does not apply to its `kind`.

    `running_cost` is the `monthly_cost` without depreciation, and `purchase` is paid once. `headroom` is the multiple
    of the traffic that still meets the SLOs. `verdict`, `payback`, `accuracy` and `configuration` are in words.
    """
    rows = []
    for option in decision.options:
        sizing = option.sizing
        rows.append(
            {
                "option": option.name,
                "kind": option.kind,
                "hardware": wording.hardware(option),
                "monthly_cost": option.monthly_cost,
                "running_cost": option.running_cost,
                "purchase": option.offer.purchase if isinstance(option.offer, Purchase) else 0.0,
                "years": option.offer.years if isinstance(option.offer, Purchase) else None,
                "quote": _quote(option.offer, decision.question.currency),
                "meets_slo": option.meets_slo,
                "verdict": wording.slo_verdict(option),
                "reason": option.miss,
                "payback_months": option.payback_months,
                "payback": wording.payback(option, decision),
                "headroom": sizing.headroom if sizing else None,
                "accuracy": sizing.accuracy_statement if sizing else None,
                "configuration": sizing.setup.label if sizing else None,
            }
        )
    numbers = dict.fromkeys(["years", "payback_months", "headroom"], "float64")
    return pd.DataFrame(rows).astype(numbers).sort_values("monthly_cost", kind="stable", ignore_index=True)


def _quote(offer: Offer, currency: str) -> str:
    def price(amount: float) -> str:
        """Unlike a computed amount, a quote is not rounded."""
        if round(amount, 2 if amount < 100 else 0) == amount and amount >= 0.1:
            return money(amount, currency)
        space = " " if currency.isalpha() else ""
        return f"{currency}{space}{amount:,.10g}"

    match offer:
        case Purchase():
            power = f"{offer.power_kw:g} kW × PUE {offer.pue:g} × 720 hours at {price(offer.electricity)} a kWh"
            return f"{price(offer.purchase)} over {offer.years:g} years; {power}"
        case HourlyRental():
            return f"{price(offer.hourly_cost)} an hour × {offer.hours_per_month:g} hours"
        case MonthlyRental():
            return f"{price(offer.monthly_cost)} a month"
        case Api():
            cached = "" if offer.cached_input_price is None else f"{price(offer.cached_input_price)} cached input, "
            return f"Per 1M tokens: {price(offer.input_price)} input, {cached}{price(offer.output_price)} output"


def costs(decision: Decision) -> pd.DataFrame:
    """Return each `option`'s `monthly_cost` by `part`: a server's by kind of cost, and an API's by load."""
    return pd.DataFrame(
        {"option": option.name, "part": part, "monthly_cost": amount}
        for option in decision.options
        for part, amount in option.monthly_parts.items()
    )


def latencies(decision: Decision) -> pd.DataFrame:
    """Return each `load` on each server `option` that keeps up, with all loads running at once.

    The columns are `ttft_ms_p50`, `_p95` and `_p99`, the same for `tpot_ms`, `slo_attainment` and `meets_slo`.
    """
    rows = []
    for option in decision.options:
        for name, load in option.steady_loads.items():
            rows.append({"option": option.name, "load": name, **load.as_json()})
    return pd.DataFrame(rows)
