"""`inferbook cost`."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated

from inferbook.cli import options, text, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cost as arithmetic

_LABELS = {
    "monthly_cost": "The server, a month",
    "depreciation": "  depreciation",
    "electricity": "  electricity",
    "hosting": "  hosting",
    "cost_per_million_tokens": "A million tokens at --tok-s",
    "cost_per_million_tokens_with_prompts": "  with their prompts",
    "cost_per_request": "A request",
    "cost_per_successful_task": "A successful task",
    "api_cost_per_request": "A request from the API",
    "break_even_tokens_per_month": "Break-even, output tokens a month",
    "break_even_requests_per_month": "Break-even, requests a month",
    "break_even_utilization": "Break-even, utilization",
}


def _together(flags: Mapping[str, float | None], optional: Mapping[str, float | None]) -> list[float]:
    """The values of flags that make sense only all together; none if none of them is given."""
    given = [flag for flag, value in {**flags, **optional}.items() if value is not None]
    if given and (missing := [flag for flag, value in flags.items() if value is None]):
        raise InputError(f"{given[0]} also needs {', '.join(missing)}.")
    return [value for value in flags.values() if value is not None]


def _shown(key: str, value: float) -> str:
    if key == "break_even_utilization":
        return f"{value:.1%}" + " (more than the server can serve, so the API is always cheaper)" * (value > 1)
    return f"{value:,.{0 if value >= 100 else max(2, 1 - math.floor(math.log10(value or 1)))}f}"


def cost(
    tok_s: Annotated[float, option("--tok-s", typed.speed, "N", "Peak output tokens a second, all users together.")],
    monthly: Annotated[float | None, option("--monthly-cost", typed.large_sum, "PRICE", "Rent a month.")] = None,
    hourly: Annotated[float | None, option("--hourly-cost", typed.money, "PRICE", "Or rent an hour.")] = None,
    purchase: Annotated[float | None, option("--purchase", typed.large_sum, "PRICE", "Or the price to buy it.")] = None,
    years: Annotated[float | None, option("--years", typed.measure("y"), "N", "Owned: years of depreciation.")] = None,
    power_kw: Annotated[float | None, option("--power-kw", typed.measure("kw"), "KW", "Owned: mean draw.")] = None,
    kwh: Annotated[float | None, option("--electricity", typed.money_or_zero, "PRICE", "Owned: per kWh.")] = None,
    pue: Annotated[float | None, option("--pue", typed.measure(), "N", "Owned: the room's PUE. [default: 1]")] = None,
    hosting: Annotated[float | None, option("--hosting", typed.money_or_zero, "PRICE", "Owned: a month.")] = None,
    utilization: Annotated[float, option("--utilization", typed.share, "SHARE", "Of the peak: 0.3 or 30%.")] = 1.0,
    input_len: Annotated[int | None, option("--input-len", typed.tokens, "N", "A request's prompt.")] = None,
    output_len: Annotated[int | None, option("--output-len", typed.tokens, "N", "A request's answer.")] = None,
    prefill: Annotated[float | None, option("--prefill-tok-s", typed.speed, "N", "Peak prompt speed.")] = None,
    success: Annotated[float | None, option("--success-rate", typed.share, "SHARE", "Of attempted tasks.")] = None,
    steps: Annotated[float | None, option("--requests-per-task", typed.measure(), "N", "[default: 1]")] = None,
    api_output: Annotated[float | None, option("--api-output-price", typed.money, "PRICE", "Per million.")] = None,
    api_input: Annotated[float | None, option("--api-input-price", typed.money, "PRICE", "Per million.")] = None,
    json: options.Json = False,
) -> None:
    """What tokens, requests and tasks cost on a rented or owned server, and when it beats an API."""
    if sum(price is not None for price in (monthly, hourly, purchase)) != 1:
        raise InputError("Give the server's price in one way: --monthly-cost, --hourly-cost or --purchase.")
    bought = {"--purchase": purchase, "--years": years, "--power-kw": power_kw, "--electricity": kwh}
    answer = {"monthly_cost": monthly or (hourly or 0) * arithmetic.HOURS_PER_MONTH}
    if terms := _together(bought, {"--pue": pue, "--hosting": hosting}):
        ownership = arithmetic.owned(terms[0], terms[1], terms[2], terms[3], pue or 1, hosting or 0)
        answer = {"monthly_cost": ownership.monthly_cost} | asdict(ownership)
    rent = answer["monthly_cost"]
    answer["cost_per_million_tokens"] = arithmetic.cost_per_million_tokens(rent, tok_s, utilization)

    shape = {"--input-len": input_len, "--output-len": output_len, "--prefill-tok-s": prefill}
    needs_shape = {"--success-rate": success, "--requests-per-task": steps, "--api-input-price": api_input}
    if request := _together(shape, needs_shape):
        seconds = arithmetic.request_seconds(request[0], request[1], request[2], tok_s)
        each = arithmetic.cost_per_request(rent, seconds, utilization)
        answer |= {"cost_per_million_tokens_with_prompts": each * 1e6 / request[1], "cost_per_request": each}
        if rate := _together({"--success-rate": success}, {"--requests-per-task": steps}):
            answer["cost_per_successful_task"] = arithmetic.cost_per_success(each, rate[0], steps or 1)
        if prices := _together({"--api-input-price": api_input, "--api-output-price": api_output}, {}):
            answer["api_cost_per_request"] = arithmetic.api_cost_per_request(request[0], request[1], *prices)
            even = arithmetic.break_even(rent, answer["api_cost_per_request"], seconds)
            answer |= {"break_even_requests_per_month": even.volume, "break_even_utilization": even.utilization}
    elif api_output:
        even = arithmetic.break_even(rent, api_output / 1e6, 1 / tok_s)
        answer |= {"break_even_tokens_per_month": even.volume, "break_even_utilization": even.utilization}

    if json:
        options.print_json(answer | {"utilization": utilization, "evidence": "predicted"})
        return
    print(f"Predicted from your figures and in your currency, at {utilization * 100:g}% utilization:")
    text.table([(_LABELS[key], _shown(key, value)) for key, value in answer.items()])
