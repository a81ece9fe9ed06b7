"""What a row's tokens cost."""

from collections.abc import Iterable

from inferbook.analysis.rows import Row
from inferbook.analysis.study import best
from inferbook.sizing.cost import cost_of_gpus, cost_per_million_tokens
from inferbook.spec.prices import Prices
from inferbook.spec.workload import CONCURRENT


def monthly_cost(row: Row, prices: Prices) -> float | None:
    """None for a run on a CPU, or a source that does not say how many GPUs it used."""
    return cost_of_gpus(prices.monthly_cost, prices.gpus, row.gpus) if row.gpus else None


def cost(row: Row, prices: Prices, workload: str = CONCURRENT, utilization: float = 1.0) -> float | None:
    """Per million tokens, if all of the row's GPUs did nothing but this workload."""
    monthly = monthly_cost(row, prices)
    if monthly is None or workload not in row.tok_s:
        return None
    return cost_per_million_tokens(monthly, row.tok_s[workload].value, utilization)


def cheapest(rows: Iterable[Row], prices: Prices) -> list[Row]:
    """Each model's cheapest output tokens by each source of evidence, cheapest first."""
    return best(rows, lambda row: -price if (price := cost(row, prices)) else None, lambda r: (r.model, r.origin))
