"""What a deployment's GPUs cost at the prices of a prices file."""

import math

import pandas as pd

from inferbook.analysis.prices import server_cost
from inferbook.sizing import cost
from inferbook.spec.prices import Prices


def monthly_costs(frame: pd.DataFrame, price: Prices) -> pd.DataFrame:
    """Return the frame with the `monthly_cost` of each row's `gpus`, in the prices' currency.

    Each GPU pays an equal part of its server. The cost is NA on a CPU, and where the number of GPUs is unstated.
    """
    gpus = frame["gpus"].astype("float64")
    costs = {count: cost.cost_of_gpus(server_cost(price), price.gpus, int(count)) for count in gpus[gpus > 0].unique()}
    return frame.assign(monthly_cost=gpus.map(costs).astype("float64"))


def bill(
    price: Prices,
    monthly_cost: float,
    tok_s: float,
    users: float,
    requests_per_hour: float,
    input_len: int,
    output_len: int,
    cached_len: int = 0,
) -> dict[str, float]:
    """Return what these users' requests cost on a deployment with this `monthly_cost`, and from the API.

    `tok_s` is its peak output throughput on such requests, prefill included. The traffic takes `deployments` of it for
    `monthly_cost`, at a `utilization` over the month and a `working_utilization` in the working hours. `cost` is for 1M
    output tokens with their prompts. The `api_` and `break_even_` values are NaN if the prices have no API.
    """
    hours, seconds = price.activity.hours_per_month, output_len / tok_s
    requests = cost.requests_per_month(users, requests_per_hour, hours)
    fleet = cost.fleet(requests, seconds, hours)
    api_cost, even = math.nan, cost.BreakEven(math.nan, math.nan)
    if price.api:
        prices = price.api.input_price, price.api.output_price
        api_cost = cost.api_cost_per_request(input_len, output_len, *prices, cached_len, price.api.cached_input_price)
        even = cost.break_even(monthly_cost, api_cost, seconds)
    return {
        "hours_per_month": hours,
        "requests": requests,
        "output_tokens": requests * output_len,
        "deployments": fleet.servers,
        "utilization": fleet.utilization,
        "working_utilization": fleet.utilization * cost.HOURS_PER_MONTH / hours,
        "monthly_cost": fleet.servers * monthly_cost,
        "cost": cost.cost_per_million_tokens(monthly_cost, tok_s, fleet.utilization),
        "api_monthly_cost": requests * api_cost,
        "break_even_requests": even.volume,
        "break_even_users": users * even.volume / requests,
        "break_even_utilization": even.utilization,
    }
