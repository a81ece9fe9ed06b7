"""What a server, a token, a request and a finished task cost. All amounts are in the caller's currency."""

import math
from dataclasses import dataclass

from inferbook.errors import InputError
from inferbook.sizing import checks

DAYS_PER_MONTH = 30
HOURS_PER_MONTH = DAYS_PER_MONTH * 24
SECONDS_PER_MONTH = HOURS_PER_MONTH * 60 * 60


def cost_per_million_tokens(monthly_cost: float, tok_s: float, utilization: float = 1.0) -> float:
    """Return the cost of 1M tokens on a server that averages `utilization` of its peak `tok_s`."""
    checks.positive(tok_s=tok_s)
    return cost_per_request(monthly_cost, 1e6 / tok_s, utilization)


def cost_of_gpus(monthly_cost: float, gpus_in_server: int, gpus_used: int) -> float:
    """Return the monthly cost of the GPUs that one deployment takes, each paying an equal part of its server."""
    return monthly_cost * gpus_used / gpus_in_server


@dataclass(frozen=True)
class Ownership:
    """The monthly costs of an owned server."""

    depreciation: float
    electricity: float
    hosting: float

    @property
    def monthly_cost(self) -> float:
        """The sum of the three parts."""
        return self.depreciation + self.electricity + self.hosting


def owned(
    purchase: float, years: float, power_kw: float, electricity_per_kwh: float, pue: float = 1.0, hosting: float = 0.0
) -> Ownership:
    """Return the monthly costs of a server that is depreciated in a straight line to zero.

    `power_kw` is its mean draw at the wall, `pue` adds the facility's overhead to that, and `hosting` is per month.
    """
    checks.positive(purchase=purchase, years=years, power_kw=power_kw, pue=pue)
    checks.not_negative(electricity_per_kwh=electricity_per_kwh, hosting=hosting)
    if pue < 1:
        raise InputError(
            f"pue: {pue:g} is not valid. PUE is the facility's power over the servers', so it is at least 1."
        )
    return Ownership(
        depreciation=purchase / (12 * years),
        electricity=power_kw * pue * HOURS_PER_MONTH * electricity_per_kwh,
        hosting=hosting,
    )


def _uncached_len(input_len: float, cached_len: float) -> float:
    checks.not_negative(cached_len=cached_len)
    if cached_len > input_len:
        raise InputError(
            f"The cached length, {cached_len:,.0f} tokens, is more than the input length, {input_len:,.0f}. "
            "The input length is the whole prompt, including its cached part."
        )
    return input_len - cached_len


def request_seconds(
    input_len: float, output_len: float, prefill_tok_s: float, tok_s: float, cached_len: float = 0
) -> float:
    """Return the seconds of the whole server that one request takes: its prefill plus its decode.

    `cached_len` of the `input_len` tokens are in the prefix cache, and need no prefill.
    """
    checks.positive(input_len=input_len, output_len=output_len, prefill_tok_s=prefill_tok_s, tok_s=tok_s)
    return _uncached_len(input_len, cached_len) / prefill_tok_s + output_len / tok_s


def cost_per_request(monthly_cost: float, seconds: float, utilization: float = 1.0) -> float:
    """Return the cost of a request that takes `seconds` of a server which is busy `utilization` of the time."""
    checks.positive(monthly_cost=monthly_cost, seconds=seconds)
    checks.share(utilization=utilization)
    return monthly_cost * seconds / (utilization * SECONDS_PER_MONTH)


def cost_per_success(request_cost: float, success_rate: float, requests_per_task: float = 1) -> float:
    """Return the cost of one successful task. Failed attempts are paid for too."""
    checks.positive(request_cost=request_cost, requests_per_task=requests_per_task)
    checks.share(success_rate=success_rate)
    return request_cost * requests_per_task / success_rate


def cost_per_correct_answer(monthly_cost: float, seconds: float, correct: float, utilization: float = 1.0) -> float:
    """Return the cost of one correct answer, where all attempts together took `seconds` of the whole server."""
    checks.positive(correct=correct)
    return cost_per_request(monthly_cost, seconds, utilization) / correct


def api_cost_per_request(
    input_len: float,
    output_len: float,
    input_price: float,
    output_price: float,
    cached_len: float = 0,
    cached_input_price: float | None = None,
) -> float:
    """Return what an API charges for one request. The prices are per 1M tokens.

    `cached_len` of the `input_len` tokens cost `cached_input_price`, or `input_price` if the API has no such price.
    """
    checks.positive(input_len=input_len, output_len=output_len, input_price=input_price, output_price=output_price)
    checks.not_negative(cached_input_price=cached_input_price)
    if cached_input_price is None:
        cached_input_price = input_price
    prompt = _uncached_len(input_len, cached_len) * input_price + cached_len * cached_input_price
    return (prompt + output_len * output_price) / 1e6


@dataclass(frozen=True)
class Fleet:
    """The servers that a monthly volume takes, if it is spread evenly over the month."""

    servers: int
    utilization: float  # of each of them


def fleet(volume: float, seconds: float) -> Fleet:
    """Return the fewest servers for `volume` requests or tokens a month that each take `seconds` of one server."""
    checks.positive(volume=volume, seconds=seconds)
    busy_servers = volume * seconds / SECONDS_PER_MONTH
    servers = math.ceil(busy_servers * (1 - 1e-12))  # a rounding error must not cost a server
    return Fleet(servers, min(1.0, busy_servers / servers))


@dataclass(frozen=True)
class BreakEven:
    """The monthly volume at which a server and an API cost the same."""

    volume: float  # a month, in the unit that was priced
    utilization: float  # that the volume takes; above 1 the server can never serve it


def break_even(monthly_cost: float, api_cost: float, seconds: float) -> BreakEven:
    """Return the break-even for a request or token that costs `api_cost` from an API and takes `seconds` here."""
    checks.positive(monthly_cost=monthly_cost, api_cost=api_cost, seconds=seconds)
    volume = monthly_cost / api_cost
    return BreakEven(volume, volume * seconds / SECONDS_PER_MONTH)
