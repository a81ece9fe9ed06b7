"""What a row's tokens, requests and tasks cost."""

from collections.abc import Iterable
from dataclasses import dataclass

from inferbook.analysis.rows import Row
from inferbook.analysis.study import best
from inferbook.sizing import cost as arithmetic
from inferbook.spec.prices import Owned, Prices
from inferbook.spec.workload import CONCURRENT, PREFILL


def ownership(owned: Owned) -> arithmetic.Ownership:
    return arithmetic.owned(owned.purchase, owned.years, owned.power_kw, owned.electricity, owned.pue, owned.hosting)


def server_cost(prices: Prices) -> float:
    """A month of the whole server: its rent, or without one the cost of owning it."""
    return prices.monthly_cost or (ownership(prices.owned).monthly_cost if prices.owned else 0)


def monthly_cost(row: Row, prices: Prices) -> float | None:
    """None for a run on a CPU, or a source that does not say how many GPUs it used."""
    return arithmetic.cost_of_gpus(server_cost(prices), prices.gpus, row.gpus) if row.gpus else None


def cost(row: Row, prices: Prices, workload: str = CONCURRENT, utilization: float = 1.0) -> float | None:
    """Per million tokens, if all of the row's GPUs did nothing but this workload."""
    monthly = monthly_cost(row, prices)
    if monthly is None or workload not in row.tok_s:
        return None
    return arithmetic.cost_per_million_tokens(monthly, row.tok_s[workload].value, utilization)


def cheapest(rows: Iterable[Row], prices: Prices) -> list[Row]:
    """Each model's cheapest output tokens by each source of evidence, cheapest first."""
    return best(rows, lambda row: -price if (price := cost(row, prices)) else None, lambda r: (r.model, r.origin))


@dataclass(frozen=True)
class Requests:
    """The prices file's task on one configuration, at the expected utilization."""

    row: Row
    monthly_cost: float
    seconds: float
    prompt_share: float  # of those seconds
    cost: float
    cost_per_success: float
    break_even: arithmetic.BreakEven | None


def api_cost(prices: Prices) -> float | None:
    """Of one request."""
    task, api = prices.task, prices.api
    if not task or not api:
        return None
    return arithmetic.api_cost_per_request(task.input_len, task.output_len, api.input_price, api.output_price)


def _requests(row: Row, prices: Prices) -> Requests | None:
    task, monthly, api = prices.task, monthly_cost(row, prices), api_cost(prices)
    if not task or not monthly or not {PREFILL, CONCURRENT} <= row.tok_s.keys():
        return None
    prefill = row.tok_s[PREFILL].value
    seconds = arithmetic.request_seconds(task.input_len, task.output_len, prefill, row.tok_s[CONCURRENT].value)
    each = arithmetic.cost_per_request(monthly, seconds, prices.utilization)
    success = arithmetic.cost_per_success(each, task.success_rate, task.requests)
    even = arithmetic.break_even(monthly, api, seconds) if api else None
    return Requests(row, monthly, seconds, task.input_len / prefill / seconds, each, success, even)


def requests(rows: Iterable[Row], prices: Prices) -> list[Requests]:
    """Cheapest first, for the configurations that have both speeds and no failure."""
    priced = (_requests(row, prices) for row in rows if not row.failures)
    return sorted(filter(None, priced), key=lambda one: one.cost)
