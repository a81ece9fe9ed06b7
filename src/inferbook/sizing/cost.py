"""What a token costs."""

DAYS_PER_MONTH = 30
SECONDS_PER_MONTH = DAYS_PER_MONTH * 24 * 60 * 60


def cost_per_million_tokens(monthly_cost: float, tok_s: float, utilization: float = 1.0) -> float:
    """The monthly cost spread over the tokens of a month, at a share `utilization` of the peak speed `tok_s`."""
    return monthly_cost * 1e6 / (tok_s * utilization * SECONDS_PER_MONTH)


def cost_of_gpus(monthly_cost: float, gpus_in_server: int, gpus_used: int) -> float:
    """The monthly cost of the GPUs that one deployment takes, each paying an equal part of its server."""
    return monthly_cost * gpus_used / gpus_in_server
