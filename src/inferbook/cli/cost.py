"""`inferbook cost`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated

from inferbook.cli import options, text, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cost as arithmetic
from inferbook.texts import money

_LABELS = {
    "monthly_cost": "Server cost per month",
    "depreciation": "  depreciation",
    "electricity": "  electricity",
    "hosting": "  hosting",
    "cost_per_million_tokens": "Cost per 1M output tokens",
    "cost_per_million_tokens_with_prompts": "  including the prefill of their prompts",
    "cost_per_request": "Cost per request",
    "cost_per_successful_task": "Cost per successful task",
    "api_cost_per_request": "API cost per request",
    "break_even_tokens_per_month": "Break-even output tokens per month",
    "break_even_requests_per_month": "Break-even requests per month",
    "break_even_utilization": "Break-even utilization",
    "servers": "Servers needed for your volume",
    "self_hosted_cost_per_month": "Self-hosted cost per month",
    "api_cost_per_month": "API cost per month",
    "savings_per_month": "Savings per month against the API",
}

# The panels of --help
_LOAD = "Throughput"
_RENTED = "A rented server"
_OWNED = "An owned server"
_REQUESTS = "Cost per request and per task"
_API = "Break-even with an API"

Throughput = Annotated[
    float, option("--tok-s", typed.speed, "N", "Peak output throughput in tok/s, over all users.", _LOAD)
]
Utilization = Annotated[
    float | None,
    option("--utilization", typed.share, "FRACTION", "Mean load as a part of --tok-s. [default: 100%]", _LOAD),
]
RequestsPerMonth = Annotated[
    float | None, option("--requests-per-month", typed.volume, "N", "Or your requests per month, as in 1.2M.", _LOAD)
]
TokensPerMonth = Annotated[
    float | None, option("--tokens-per-month", typed.volume, "N", "Or your output tokens per month, as in 2B.", _LOAD)
]
MonthlyCost = Annotated[float | None, option("--monthly-cost", typed.large_sum, "PRICE", "Rent per month.", _RENTED)]
HourlyCost = Annotated[float | None, option("--hourly-cost", typed.money, "PRICE", "Or rent per hour.", _RENTED)]
Purchase = Annotated[float | None, option("--purchase", typed.large_sum, "PRICE", "The purchase price.", _OWNED)]
Years = Annotated[float | None, option("--years", typed.measure("y"), "N", "Years of depreciation.", _OWNED)]
PowerKw = Annotated[float | None, option("--power-kw", typed.measure("kw"), "KW", "Mean power at the wall.", _OWNED)]
Electricity = Annotated[float | None, option("--electricity", typed.money_or_zero, "PRICE", "Price per kWh.", _OWNED)]
Pue = Annotated[float | None, option("--pue", typed.measure(), "N", "Power usage effectiveness. [default: 1]", _OWNED)]
Hosting = Annotated[float | None, option("--hosting", typed.money_or_zero, "PRICE", "Hosting per month.", _OWNED)]
InputLen = Annotated[int | None, option("--input-len", typed.tokens, "N", "Prompt tokens per request.", _REQUESTS)]
CachedLen = Annotated[
    int | None,
    option("--cached-len", typed.tokens_or_zero, "N", "Prompt tokens served from the prefix cache.", _REQUESTS),
]
OutputLen = Annotated[int | None, option("--output-len", typed.tokens, "N", "Output tokens per request.", _REQUESTS)]
Prefill = Annotated[
    float | None, option("--prefill-tok-s", typed.speed, "N", "Peak prefill throughput in tok/s.", _REQUESTS)
]
SuccessRate = Annotated[
    float | None, option("--success-rate", typed.share, "RATE", "The tasks that succeed, as in 70%.", _REQUESTS)
]
RequestsPerTask = Annotated[
    float | None, option("--requests-per-task", typed.measure(), "N", "Requests in one task. [default: 1]", _REQUESTS)
]
ApiInput = Annotated[float | None, option("--api-input-price", typed.money, "PRICE", "Per 1M input tokens.", _API)]
ApiCachedInput = Annotated[
    float | None, option("--api-cached-input-price", typed.money_or_zero, "PRICE", "Per 1M cached input tokens.", _API)
]
ApiOutput = Annotated[float | None, option("--api-output-price", typed.money, "PRICE", "Per 1M output tokens.", _API)]


def cost(
    tok_s: Throughput,
    utilization: Utilization = None,
    requests_per_month: RequestsPerMonth = None,
    tokens_per_month: TokensPerMonth = None,
    monthly: MonthlyCost = None,
    hourly: HourlyCost = None,
    purchase: Purchase = None,
    years: Years = None,
    power_kw: PowerKw = None,
    electricity: Electricity = None,
    pue: Pue = None,
    hosting: Hosting = None,
    input_len: InputLen = None,
    cached_len: CachedLen = None,
    output_len: OutputLen = None,
    prefill_tok_s: Prefill = None,
    success_rate: SuccessRate = None,
    requests_per_task: RequestsPerTask = None,
    api_input: ApiInput = None,
    api_cached_input: ApiCachedInput = None,
    api_output: ApiOutput = None,
    json: options.Json = False,
) -> None:
    """Work out what tokens, requests and tasks cost on a rented or owned server, and when it beats an API."""
    prices = [price for price in (monthly, hourly, purchase) if price is not None]
    if len(prices) != 1:
        raise InputError("Give the server's price with exactly one of --monthly-cost, --hourly-cost and --purchase.")
    loads = [load for load in (utilization, requests_per_month, tokens_per_month) if load is not None]
    if len(loads) > 1:
        raise InputError("Give the load in one way: --utilization, --requests-per-month or --tokens-per-month.")
    if api_cached_input is not None:
        _require_together({"--api-cached-input-price": api_cached_input, "--cached-len": cached_len}, optional={})
    _require_together(
        {"--purchase": purchase, "--years": years, "--power-kw": power_kw, "--electricity": electricity},
        optional={"--pue": pue, "--hosting": hosting},
    )
    _require_together(
        {"--input-len": input_len, "--output-len": output_len, "--prefill-tok-s": prefill_tok_s},
        optional={
            "--cached-len": cached_len,
            "--requests-per-month": requests_per_month,
            "--success-rate": success_rate,
            "--requests-per-task": requests_per_task,
            "--api-input-price": api_input,
        },
    )
    _require_together({"--success-rate": success_rate}, optional={"--requests-per-task": requests_per_task})
    if input_len:
        _require_together(
            {"--api-input-price": api_input, "--api-output-price": api_output},
            optional={"--api-cached-input-price": api_cached_input},
        )

    if purchase and years and power_kw:
        ownership = arithmetic.owned(purchase, years, power_kw, electricity or 0.0, pue or 1, hosting or 0)
        result = {"monthly_cost": ownership.monthly_cost} | asdict(ownership)
    elif hourly:
        result = {"monthly_cost": hourly * arithmetic.HOURS_PER_MONTH}
    else:
        result = {"monthly_cost": prices[0]}
    monthly_cost = result["monthly_cost"]

    # The unit of the volume is a request if its lengths are given, and otherwise an output token.
    seconds, volume = 1 / tok_s, tokens_per_month
    api_cost = api_output / 1e6 if api_output else None
    if input_len and output_len and prefill_tok_s:
        seconds = arithmetic.request_seconds(input_len, output_len, prefill_tok_s, tok_s, cached_len or 0)
        volume = tokens_per_month / output_len if tokens_per_month else requests_per_month
        if api_input and api_output:
            api_cost = arithmetic.api_cost_per_request(
                input_len, output_len, api_input, api_output, cached_len or 0, api_cached_input
            )
    utilization = arithmetic.fleet(volume, seconds).utilization if volume else utilization or 1.0
    result["cost_per_million_tokens"] = arithmetic.cost_per_million_tokens(monthly_cost, tok_s, utilization)

    if output_len:
        per_request = arithmetic.cost_per_request(monthly_cost, seconds, utilization)
        result["cost_per_million_tokens_with_prompts"] = per_request * 1e6 / output_len
        result["cost_per_request"] = per_request
        if success_rate:
            per_task = arithmetic.cost_per_success(per_request, success_rate, requests_per_task or 1)
            result["cost_per_successful_task"] = per_task
    if api_cost:
        break_even = arithmetic.break_even(monthly_cost, api_cost, seconds)
        if output_len:
            result["api_cost_per_request"] = api_cost
            result["break_even_requests_per_month"] = break_even.volume
        else:
            result["break_even_tokens_per_month"] = break_even.volume
        result["break_even_utilization"] = break_even.utilization
    if volume:
        result |= _monthly_bills(volume, seconds, monthly_cost, api_cost)

    if json:
        options.print_json(result | {"utilization": utilization, "evidence": "predicted"})
        return
    print(_finding(result, utilization))
    print("Predicted from your figures, in your currency:")
    text.table([(_LABELS[key], _formatted(key, value)) for key, value in result.items()])
    if volume:
        print("This assumes that the volume is spread evenly over the month. Peak hours may need more servers.")
    if cached_len and api_cost and api_cached_input is None:
        print("Cached tokens are charged the full input price. If the API's is lower, give --api-cached-input-price.")


def _finding(result: Mapping[str, float], utilization: float) -> str:
    """Return the cost of output tokens and, if an API's price is given, which of the two is cheaper."""
    price = result.get("cost_per_million_tokens_with_prompts", result["cost_per_million_tokens"])
    prompts = ", prompts included," if "cost_per_request" in result else ""
    finding = (
        f"Self-hosting costs {money(price, '')} per 1M output tokens{prompts} at {utilization * 100:.3g}% utilization."
    )
    break_even = result.get("break_even_utilization")
    if break_even is None:
        return finding
    if break_even > 1:
        return f"{finding} The API is cheaper at any utilization."
    return f"{finding} It is cheaper than the API only above {break_even:.1%} utilization."


def _monthly_bills(volume: float, seconds: float, monthly_cost: float, api_cost: float | None) -> dict[str, float]:
    servers = arithmetic.fleet(volume, seconds).servers
    bills = {"servers": servers, "self_hosted_cost_per_month": servers * monthly_cost}
    if api_cost:
        bills["api_cost_per_month"] = volume * api_cost
        bills["savings_per_month"] = volume * api_cost - servers * monthly_cost
    return bills


def _require_together(required: Mapping[str, float | None], optional: Mapping[str, float | None]) -> None:
    """Refuse a group of flags if one of them is given while a required one is not."""
    given = [flag for flag, value in {**required, **optional}.items() if value is not None]
    missing = [flag for flag, value in required.items() if value is None]
    if given and missing:
        raise InputError(f"{given[0]} also needs {', '.join(missing)}.")


def _formatted(key: str, value: float) -> str:
    if key == "break_even_utilization":
        if value > 1:
            return f"{value:.1%} (more than the server can serve, so the API is always cheaper)"
        return f"{value:.1%}"
    if value < 0:
        return f"none (the API costs {money(-value, '')} less)"
    return f"{value:,.0f}" if key == "servers" else money(value, "")
