"""The search for the highest arrival rate that meets the targets."""

import math
from collections.abc import Callable, Sequence

from inferbook.spec.traffic import Arrival, Goodput
from inferbook.store.records import Request

_UP, _MOST_UP, _DOWN, _MOST_DOWN = 1.5, 4, 2, 4


def search(passes: Callable[[float], bool], peak: float, precision: float) -> None:
    """Step away from the closed loop's rate until the answer changes, and then halve the gap."""
    first = passes(peak)
    factor, steps = (_UP, _MOST_UP) if first else (1 / _DOWN, _MOST_DOWN)
    other = next((rate for n in range(1, steps + 1) if passes(rate := peak * factor**n) != first), None)
    if other is None:
        return
    low, high = sorted((other, other / factor))
    while high / low > 1 + precision:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if passes(middle) else (low, middle)


def met(requests: Sequence[Request], arrivals: Sequence[Arrival], w: Goodput) -> int:
    """Failed and cut requests are misses. A request that the client sent late has waited from when it was due."""

    def meets(request: Request, due: Arrival) -> bool:
        if request.error or request.output_tokens != due.output_len:
            return False
        late_ms = 1000 * max(0, request.start_s - due.time_s)
        fast = sum(request.chunk_gaps_ms) <= w.tpot_ms * (due.output_len - 1) or due.output_len == 1
        return fast and late_ms + (request.ttft_ms or math.inf) <= w.ttft_ms

    return sum(map(meets, requests, arrivals))
