"""The client's result as our per-request table, and that table added up."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from inferbook.spec.workload import Workload
from inferbook.store.records import Request, Summary


def table(result: Mapping[str, Any]) -> list[Request]:
    first = min(result["start_times"])
    columns = (result[name] for name in ("start_times", "input_lens", "output_lens", "ttfts", "itls", "errors"))
    return [
        Request(
            start_s=round(start - first, 6),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            ttft_ms=round(ttft_s * 1000, 3) or None,
            chunk_gaps_ms=[round(gap_s * 1000, 3) for gap_s in gaps_s],
            error=error.strip().splitlines()[-1] if error.strip() else None if ttft_s else "no token came back",
        )
        for start, input_tokens, output_tokens, ttft_s, gaps_s, error in zip(*columns, strict=True)
    ]


def totals(result: Mapping[str, Any]) -> dict[str, float]:
    """The client's own whole-run figures."""
    return {name: value for name, value in result.items() if isinstance(value, int | float)}


def summarise(requests: Sequence[Request], workload: Workload, duration_s: float) -> Summary:
    # The client counts a stream that broke off as completed. Here a request needs all its tokens.
    whole = [r for r in requests if not r.error and r.output_tokens == workload.output_len]
    errored = sum(1 for r in requests if r.error)
    ttfts_ms = [r.ttft_ms for r in whole if r.ttft_ms]
    tpots_ms = [sum(r.chunk_gaps_ms) / (r.output_tokens - 1) for r in whole if r.output_tokens > 1]
    return Summary(
        duration_s=duration_s,
        completed=len(whole),
        errored=errored,
        truncated=len(requests) - len(whole) - errored,
        input_tokens=sum(r.input_tokens for r in whole),
        output_tokens=sum(r.output_tokens for r in whole),
        median_ttft_ms=median(ttfts_ms) if ttfts_ms else None,
        median_tpot_ms=median(tpots_ms) if tpots_ms else None,
    )
