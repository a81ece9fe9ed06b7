"""Check a stored run's summary against the requests that it was added up from."""

from collections.abc import Sequence

from inferbook.errors import InputError
from inferbook.measure import goodput, requests
from inferbook.spec.quality import Quality
from inferbook.spec.traffic import Chat, Intruder, Trace
from inferbook.store.folder import Store
from inferbook.store.records import Item, Request, Run, Scores

_RECOMPUTED = ("completed", "errored", "truncated", "input_tokens", "output_tokens", "ttft_ms", "tpot_ms")
_ROUNDING_S = 0.005
_CLIENT_OVERHEAD_S = 1


def require_consistent(store: Store, run: Run) -> None:
    """Refuse, by the file's name, a run whose figures are not those of its requests."""
    problem = _problem(store, run)
    if problem:
        remedy = "Restore it, or move its folder out of the results and measure it again."
        raise InputError(f"{store.run_folder(run) / 'run.json'} is inconsistent: {problem}. {remedy}")


def _problem(store: Store, run: Run) -> str | None:
    if run.key != run.identity.key:
        return "its key does not match its settings"
    if run.scores:
        return _items_problem(run, run.scores, store.items(run))
    return _requests_problem(run, store.requests(run))


def _items_problem(run: Run, scores: Scores, items: Sequence[Item]) -> str | None:
    if len(items) != scores.items:
        return f"items.jsonl.gz has {len(items):,} items, which differs from the run's count"
    if Scores.of(items, scores.duration_s, scores.resumed) != scores or scores.summary() != run.summary:
        return "its scores do not match its items"
    return None


def _requests_problem(run: Run, table: Sequence[Request]) -> str | None:
    if not run.summary:
        return None
    if len(table) != run.summary.completed + run.summary.errored + run.summary.truncated:
        return f"requests.jsonl.gz has {len(table):,} requests, which differs from the summary's count"
    duration_s = run.summary.duration_s
    last_token_s = max(map(_end_s, table), default=0)
    too_short = duration_s < 0.995 * last_token_s - _ROUNDING_S
    too_long = run.summary.completed == run.requests and duration_s > 1.05 * last_token_s + _CLIENT_OVERHEAD_S
    if too_short or too_long:
        return f"duration_s is {duration_s:.4g}, and the last token came after {last_token_s:.4g} s"
    output_lens = _output_lens(run, table)
    if not output_lens:
        return None
    slo = run.identity.workload.slo
    if slo and (run.met or 0) > goodput.within(slo, table, output_lens):  # waits in the client can only lower it
        return "`met` counts more requests within the SLO than its requests show"
    recomputed = requests.summarise(table, output_lens, duration_s, None)
    differing = [name for name in _RECOMPUTED if getattr(recomputed, name) != getattr(run.summary, name)]
    return f"{differing[0]} does not match its requests" if differing else None


def _end_s(request: Request) -> float:
    return request.start_s + ((request.ttft_ms or 0) + sum(request.chunk_gaps_ms)) / 1000


def _output_lens(run: Run, table: Sequence[Request]) -> Sequence[int | None] | None:
    """Return the output lengths that were asked for. A trace's are not stored, and known only if none was missed."""
    workload = run.identity.workload
    if isinstance(workload, Intruder):
        return [arrival.output_len for arrival in workload.arrivals()]
    if isinstance(workload, Trace):
        missed = run.summary and run.summary.truncated
        return None if missed else [request.output_tokens for request in table]
    if isinstance(workload, Quality):
        return None
    if isinstance(workload, Chat):
        return [None] * run.requests
    return [workload.output_len] * run.requests
