"""Catch look-alikes: files with a known format's field names, whose figures are in other units."""

from inferbook.store.imported import GUIDELLM, Imported

# A smaller disagreement is a warning. Another unit, or a throughput for each GPU, gives a factor of 2 or more.
_LARGEST_FACTOR = 1.5
_ROUNDING_TOK_S = 0.01


def contradiction(run: Imported) -> str | None:
    """Return how the run's figures contradict each other, or None if they agree."""
    lower, higher = sorted([run.output_tok_s, run.implied_tok_s])
    has_own_period = run.client == GUIDELLM  # older versions time the throughput from the first token
    if not has_own_period and higher > _LARGEST_FACTOR * (lower + _ROUNDING_TOK_S):
        return (
            f"its throughput is {run.output_tok_s:,.2f} tok/s, but its tokens over its duration give "
            f"{run.implied_tok_s:,.2f} tok/s, so it may use other units"
        )
    if not _latencies_fit(run):
        return "its latencies do not match its duration, so it may use other units"
    return None


def _latencies_fit(run: Imported) -> bool:
    ttft_ms = run.ttft_ms.p50 or run.mean_ttft_ms
    if not ttft_ms or not run.succeeded:
        return True
    decode_ms = (run.tpot_ms.p50 or 0) * (run.output_tokens / run.succeeded - 1)
    request_s = (ttft_ms + decode_ms) / 1000
    if request_s > 3 * run.duration_s:
        return False
    # With a request rate the server may idle, so short requests in a long run prove nothing.
    back_to_back = run.facts.request_rate is None and run.facts.concurrency
    return not back_to_back or request_s * run.succeeded >= run.duration_s / 10
