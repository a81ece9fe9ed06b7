"""Read an engine's raw samples from a Prometheus. Its `increase` extrapolates, and would not give true totals.

Each engine's `prometheus_series` says which of its metrics are these series:

- `input`, `cached` and `output`: counters of prompt tokens, prefix cache hits and output tokens;
- `created`: the Unix time at which the counters began;
- `running` and `waiting`: requests;
- `kv_share`: the fraction of the KV cache that is in use.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray

from inferbook.engines import ENGINES
from inferbook.errors import EnvironmentFault, InputError
from inferbook.runtime import addresses
from inferbook.store.scrub import anonymous

TOKEN = "INFERBOOK_PROMETHEUS_TOKEN"
Labels = tuple[tuple[str, str], ...]
Series = NDArray[np.float64]  # a row for each sample: its time and its value
_WINDOW_MS = 3 * 3600 * 1000  # at a scrape a second, under 11,000 points of a series
_LEAST_WINDOW_MS = 1000
_MOST_WARNINGS = 10
_TOO_MUCH = re.compile(r"too many samples|exceed|maximum|timed? ?out|limit", re.IGNORECASE)


class _TooMuch(Exception):
    """The server refuses a query for its size."""


def _query(http: httpx.Client, url: str, query: str, at_ms: int, warnings: list[str]) -> list[dict[str, Any]]:
    """Return the series of one query. What the server warns of is added to `warnings`."""
    try:
        reply = http.get(f"{url}/api/v1/query", params={"query": query, "time": f"{at_ms / 1000:.3f}"})
    except httpx.HTTPError as error:
        raise addresses.unreachable(url, error) from None
    addresses.require_access(reply, TOKEN)
    try:
        answer = reply.json()
        if answer["status"] == "success":
            warnings += [anonymous(str(warning))[:300] for warning in answer.get("warnings") or ()]
            if answer.get("isPartial"):  # as VictoriaMetrics says it
                warnings.append("partial response")
            return list(answer["data"]["result"])
        problem = str(answer["error"])
    except (ValueError, KeyError, TypeError):
        remedy = "Give the address of its web page, without /graph or /api."
        raise InputError(
            f"That is not a Prometheus server: /api/v1/query returns HTTP {reply.status_code}. {remedy}"
        ) from None
    if "parse error" in problem:
        raise InputError(f'--match: Prometheus cannot read it ({problem}). Write it like namespace="llm",job="vllm".')
    if _TOO_MUCH.search(problem):
        raise _TooMuch(problem)
    raise EnvironmentFault("network", f"Prometheus says: {problem}")


def _series_by_metric() -> dict[str, str]:
    """Return the series that each metric of each engine is."""
    return {metric: series for engine in ENGINES.values() for metric, series in engine.prometheus_series.items()}


def _selector(match: str) -> str:
    # Some collectors replace the colon in a metric's name.
    names = "|".join(metric.replace(":", "[:_]") for metric in _series_by_metric())
    conditions = [f'__name__=~"{names}"', match.strip().strip("{}")]
    return "{" + ",".join(filter(None, conditions)) + "}"


def _windows(
    url: str, match: str, begin_s: float, end_s: float, say: Callable[[str], None], warnings: list[str]
) -> Iterator[dict[str, Any]]:
    """Yield each series of each window. A window that is too much for the server is halved."""
    selector = _selector(match)
    at_ms = math.floor(1000 * begin_s)
    end_ms = math.ceil(1000 * end_s)
    window_ms = _WINDOW_MS
    days_told = 0
    with addresses.client(url, addresses.token(TOKEN), timeout_s=150) as http:
        while at_ms < end_ms:
            length_ms = min(window_ms, end_ms - at_ms)
            try:
                yield from _query(http, url, f"{selector}[{length_ms}ms]", at_ms + length_ms, warnings)
                at_ms += length_ms
            except _TooMuch as problem:
                window_ms = length_ms // 2
                if window_ms < _LEAST_WINDOW_MS:
                    raise EnvironmentFault("limit", f"Prometheus says: {problem}. Narrow --match.") from None
            days = int((at_ms / 1000 - begin_s) / 86400)
            if days >= days_told + 7:
                days_told = days
                say(f"  read {days} of {(end_s - begin_s) / 86400:.0f} days")


def read(
    url: str, match: str, begin_s: float, end_s: float, say: Callable[[str], None]
) -> tuple[dict[Labels, dict[str, Series]], list[str]]:
    """Return each engine process's series by name between two Unix times, and the server's distinct warnings."""
    series_names = {metric.replace(":", "_"): series for metric, series in _series_by_metric().items()}
    warnings: list[str] = []
    parts: dict[Labels, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for series in _windows(addresses.checked(url, "Prometheus"), match, begin_s, end_s, say, warnings):
        labels = dict(series["metric"])
        name = series_names[labels.pop("__name__").replace(":", "_")]
        samples = np.array(series["values"], dtype=np.float64)
        finite = samples[np.isfinite(samples[:, 1])]
        if len(finite):
            parts[tuple(sorted(labels.items()))][name].append(finite)
    found = {}
    for process, windows_by_name in parts.items():
        found[process] = {name: _joined(windows) for name, windows in windows_by_name.items()}
    return found, list(dict.fromkeys(warnings))[:_MOST_WARNINGS]


def _joined(parts: list[Series]) -> Series:
    """Prometheus 2 gives a sample on the border of two windows in both."""
    samples = np.concatenate(parts)
    return samples[np.unique(samples[:, 0], return_index=True)[1]]
