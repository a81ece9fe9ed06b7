"""What a server, a token, a request and a finished task cost. All amounts are in the caller's currency."""

from dataclasses import dataclass

from inferbook.errors import InputError
from inferbook.sizing import checks

DAYS_PER_MONTH = 30
HOURS_PER_MONTH = DAYS_PER_MONTH * 24
SECONDS_PER_MONTH = HOURS_PER_MONTH * 60 * 60


def cost_per_million_tokens(monthly_cost: float, tok_s: float, utilization: float = 1.0) -> float:
    """The monthly cost spread over the tokens of a month, at a share `utilization` of the peak speed `tok_s`."""
    checks.positive(tok_s=tok_s)
    return cost_per_request(monthly_cost, 1e6 / tok_s, utilization)


def cost_of_gpus(monthly_cost: float, gpus_in_server: int, gpus_used: int) -> float:
    """The monthly cost of the GPUs that one deployment takes, each paying an equal part of its server."""
    return monthly_cost * gpus_used / gpus_in_server


@dataclass(frozen=True)
class Ownership:
    """A month of an owned server."""

    depreciation: float
    electricity: float
    hosting: float

    @property
    def monthly_cost(self) -> float:
        return self.depreciation + self.electricity + self.hosting


def owned(
    purchase: float, years: float, power_kw: float, electricity_per_kwh: float, pue: float = 1.0, hosting: float = 0.0
) -> Ownership:
    """Written off evenly to nothing. `power_kw` is the mean draw at the wall; `pue` adds the room's share to it."""
    checks.positive(purchase=purchase, years=years, power_kw=power_kw, pue=pue)
    checks.not_negative(electricity_per_kwh=electricity_per_kwh, hosting=hosting)
    if pue < 1:
        raise InputError(f"pue: {pue:g} does not fit. It is the room's power over the servers', so at least 1.")
    return Ownership(purchase / (12 * years), power_kw * pue * HOURS_PER_MONTH * electricity_per_kwh, hosting)


def request_seconds(input_len: float, output_len: float, prefill_tok_s: float, tok_s: float) -> float:
    """How long one request keeps the whole machine from other work: it reads or writes, never both at full speed."""
    checks.positive(input_len=input_len, output_len=output_len, prefill_tok_s=prefill_tok_s, tok_s=tok_s)
    return input_len / prefill_tok_s + output_len / tok_s


def cost_per_request(monthly_cost: float, seconds: float, utilization: float = 1.0) -> float:
    checks.positive(monthly_cost=monthly_cost, seconds=seconds)
    checks.share(utilization=utilization)
    return monthly_cost * seconds / (utilization * SECONDS_PER_MONTH)


def cost_per_success(request_cost: float, success_rate: float, requests_per_task: float = 1) -> float:
    """Failed attempts are paid for too."""
    checks.positive(request_cost=request_cost, requests_per_task=requests_per_task)
    checks.share(success_rate=success_rate)
    return request_cost * requests_per_task / success_rate


def api_cost_per_request(input_len: float, output_len: float, input_price: float, output_price: float) -> float:
    """The prices are per million tokens."""
    checks.positive(input_len=input_len, output_len=output_len, input_price=input_price, output_price=output_price)
    return (input_len * input_price + output_len * output_price) / 1e6


@dataclass(frozen=True)
class BreakEven:
    volume: float  # a month, in the unit that was priced
    utilization: float  # that the volume takes; above 1 the server can never serve it


def break_even(monthly_cost: float, api_cost: float, seconds: float) -> BreakEven:
    """Where an API's bill equals the server's, for a request or token that costs `api_cost` and takes `seconds`."""
    checks.positive(monthly_cost=monthly_cost, api_cost=api_cost, seconds=seconds)
    volume = monthly_cost / api_cost
    return BreakEven(volume, volume * seconds / SECONDS_PER_MONTH)
