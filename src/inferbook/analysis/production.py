"""What a period of production traffic used and cost."""

from collections.abc import Iterator

from inferbook.analysis.prices import server_cost
from inferbook.sizing import cost
from inferbook.spec.prices import Prices
from inferbook.store.records import Production
from inferbook.texts import counted

_NOTED = 0.02  # of the period


def output_tok_s(period: Production) -> float:
    """Return the mean output throughput over the whole period, since a server is paid for in its gaps too."""
    return period.output_tokens / period.seconds


def utilization(period: Production) -> float | None:
    """Return the mean throughput as a fraction of the stated peak, or None without a peak."""
    return output_tok_s(period) / period.peak_tok_s if period.peak_tok_s else None


def monthly_cost(period: Production, prices: Prices) -> float:
    """Return what the period's GPUs cost in a month."""
    return cost.cost_of_gpus(server_cost(prices), prices.gpus, period.gpus or prices.gpus)


def cost_per_million_tokens(period: Production, monthly: float | None) -> float | None:
    """Return the cost of a million output tokens, or None without a price or tokens."""
    return cost.cost_per_million_tokens(monthly, output_tok_s(period)) if monthly and period.output_tokens else None


def notes(period: Production) -> Iterator[str]:
    """Yield a sentence on each reason to distrust the period's totals."""
    for warning in period.warnings:
        yield f"The totals may be incomplete, as Prometheus warned: {warning}"
    if period.seconds < (1 - _NOTED) * period.asked_s:
        share = period.seconds / period.asked_s
        yield f"The samples span {share:.1%} of the range asked for. The figures are for that part alone."
    if period.scraped_s < (1 - _NOTED) * period.seconds:
        share = 1 - period.scraped_s / period.seconds
        yield f"There are no samples for {share:.0%} of the period. That time counts as paid for."
    if period.resets:
        yield f"Engine restarts: {period.resets}. Tokens between the last scrape and a restart are not counted."
    if period.uncounted:
        yield f"Scrape gaps may hide some tokens, in {counted(period.uncounted, 'place')}. The true cost may be lower."
    if (utilization(period) or 0) > 1:
        yield "The mean throughput is above the stated peak, which must be the sum over all engines."


def describe(period: Production, monthly: float | None) -> dict[str, object]:
    """Return a period as the command line's JSON gives it."""
    return {
        **period.model_dump(mode="json", exclude={"format", "stored_at", "asked_s", "scraped_s", "busy_s", "spans"}),
        "evidence": "measured",
        "scraped_share": period.scraped_s / period.seconds,
        "busy_share": period.busy_s / period.scraped_s,
        "output_tok_s": output_tok_s(period),
        "utilization": utilization(period),
        "monthly_cost": monthly,
        "cost_per_million_tokens": cost_per_million_tokens(period, monthly),
        "notes": list(notes(period)),
    }
