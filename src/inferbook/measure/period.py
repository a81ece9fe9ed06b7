"""A period of production traffic, from the Prometheus samples of a deployment: its totals, and its course over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferbook.engines import ENGINES
from inferbook.errors import InputError
from inferbook.measure.prometheus import Labels, Series
from inferbook.store.records import Production, Span

MARGIN_S = 300  # read this far beyond the range, to know the counters at its ends
_GAP = 2.5  # scrape intervals without a sample
_MOST_SPANS = 240
_GRID_POINTS = 100_000  # about this many times are looked at to integrate over the period
Values = NDArray[np.float64]
Mask = NDArray[np.bool_]
Deployment = Mapping[Labels, Mapping[str, Series]]  # for each engine process, its series by name


class _Instance:
    """One engine process as Prometheus saw it. Each method takes an array of Unix times, and answers for each."""

    def __init__(self, series: Mapping[str, Series], begin_s: float) -> None:
        self.series = series
        self.times = series["output"][:, 0]  # of its scrapes
        self.scrape_s = float(np.median(np.diff(self.times)))
        # These two say something of each interval between scrapes.
        self.gaps: Mask = np.diff(self.times) > _GAP * self.scrape_s
        self.restarts: Mask = np.diff(series["output"][:, 1]) < 0
        for name in {"input", "cached"} & series.keys():
            self.restarts |= np.diff(self._at_scrapes(name)) < 0
        self.is_new = False  # whether its counters began within the period
        if "created" in series:  # without this, a restart shows only if the counters fall
            created = self._at_scrapes("created")
            self.restarts |= np.diff(created) != 0
            self.is_new = bool(created[0] >= begin_s)

    def _at_scrapes(self, name: str) -> Values:
        times, values = self.series[name].T
        found: Values = values[np.maximum(0, np.searchsorted(times, self.times, "right") - 1)]
        return found

    def count(self, name: str, at: Values) -> Values:
        """Return a counter's growth up to each time. A gap's tokens are spread evenly over it."""
        values = self._at_scrapes(name)
        before_first_scrape = values[0] if self.is_new else 0.0
        grown = np.cumsum([before_first_scrape, *np.where(self.restarts, values[1:], np.diff(values))])
        found: Values = np.interp(at, self.times, grown)
        return np.where(at <= self.times[0], 0, found)

    def scraped(self, at: Values) -> Mask:
        """Return whether it was being scraped."""
        interval = np.clip(np.searchsorted(self.times, at) - 1, 0, len(self.gaps) - 1)
        return np.asarray((self.times[0] <= at) & (at <= self.times[-1]) & ~self.gaps[interval])

    def gauge(self, name: str, at: Values) -> Values:
        """Return a gauge's value, and 0 where it was not being scraped."""
        return np.where(self.scraped(at), np.interp(at, self.times, self._at_scrapes(name)), 0)

    def busy(self, at: Values) -> Mask:
        """Return whether a request was running. Each scrape stands for the time up to the next."""
        scrape = np.maximum(0, np.searchsorted(self.times, at, "right") - 1)
        return np.asarray(self.scraped(at) & (self._at_scrapes("running")[scrape] > 0))

    def intervals_within(self, marked: Mask, first_s: float, last_s: float) -> int:
        """Return how many of the marked intervals between scrapes touch a period."""
        return int((marked & (self.times[1:] > first_s) & (self.times[:-1] < last_s)).sum())

    def joined_late(self, first_s: float) -> bool:
        """Return whether its first scrape came well into the period, with tokens of an unknown age."""
        late = self.times[0] > first_s + _GAP * self.scrape_s
        return bool(late and not self.is_new and self.series["output"][0, 1] > 0)


def _scrape_times(series: Mapping[str, Series]) -> Values:
    return series["output"][:, 0] if "output" in series else np.array([])


def _only_model(deployment: Deployment) -> str | None:
    models = sorted({dict(labels).get("model_name", "") for labels in deployment})
    if len(models) > 1:
        remedy = f"Choose one, as in --match 'model_name=\"{models[0]}\"'."
        raise InputError(f"Several models match: {', '.join(models)}. {remedy}")
    return models[0] or None


def _require_scraped_once(deployment: Deployment) -> None:
    """Two label sets are one process if their counters began at the same instant and they were scraped together."""
    by_start: dict[object, list[Labels]] = defaultdict(list)
    for labels, series in deployment.items():
        if "created" in series:
            by_start[series["created"][0, 1], dict(labels).get("engine")].append(labels)
    for twins in by_start.values():
        if len(twins) < 2:
            continue
        one, other = sorted(twins)[:2]
        times, other_times = _scrape_times(deployment[one]), _scrape_times(deployment[other])
        if max(times[0], other_times[0]) < min(times[-1], other_times[-1]):
            name, value = min(set(one) - set(other) or set(other) - set(one))
            remedy = f"Choose one, as in --match '{name}=\"{value}\"'."
            raise InputError(f"An engine is scraped twice, and would count twice. {remedy}")


def _having(instances: Sequence[_Instance], name: str) -> list[_Instance]:
    return [instance for instance in instances if name in instance.series]


def _spans(instances: Sequence[_Instance], edges: Values, grid: Values, scraped: Mask) -> list[Span]:
    """Return the means between each two edges. Each span holds the same number of the grid's times."""
    count = len(edges) - 1
    scraped_points = scraped.reshape(count, -1).sum(axis=1)

    def tok_s(name: str) -> Values:
        tokens = sum((instance.count(name, edges) for instance in _having(instances, name)), np.zeros_like(edges))
        return np.diff(tokens) / np.diff(edges)

    def gauge(name: str) -> Values:
        return sum((instance.gauge(name, grid) for instance in _having(instances, name)), np.zeros_like(grid))

    def mean_while_scraped(values: Values) -> Values:
        means: Values = (values * scraped).reshape(count, -1).sum(axis=1) / np.maximum(1, scraped_points)
        return means

    kv_caches = np.maximum(1, sum(instance.scraped(grid) for instance in instances))
    columns = {
        "prefill_tok_s": np.maximum(0, tok_s("input") - tok_s("cached")),
        "decode_tok_s": tok_s("output"),
        "running": mean_while_scraped(gauge("running")),
        "waiting": mean_while_scraped(gauge("waiting")),
        "kv_share": mean_while_scraped(gauge("kv_share") / kv_caches),
    }
    spans = []
    for index, points in enumerate(scraped_points):
        means = {name: round(values[index], 4) if points else None for name, values in columns.items()}
        spans.append(Span(**means))
    return spans


def _scraped_between(deployment: Deployment, begin_s: float, end_s: float) -> Deployment:
    found = {}
    for labels, series in deployment.items():
        times = _scrape_times(series)
        if len(times) > 1 and ((begin_s <= times) & (times <= end_s)).any():
            found[labels] = series
    return found


def _no_samples() -> InputError:
    names = [
        name for engine in ENGINES.values() for name, series in engine.prometheus_series.items() if series == "output"
    ]
    return InputError(f"Prometheus has no {' or '.join(names)} in that range. Check the range, and any --match.")


def summarise(found: Deployment, begin_s: float, end_s: float, **stated: Any) -> Production:
    """Return the period between two Unix times, cut down to where there are samples.

    `stated` holds the fields that do not come from the samples.
    """
    deployment = _scraped_between(found, begin_s, end_s)
    times = [_scrape_times(series) for series in deployment.values()]
    first_s = max(begin_s, min((scrapes[0] for scrapes in times), default=end_s))
    last_s = min(end_s, max((scrapes[-1] for scrapes in times), default=begin_s))
    seconds = last_s - first_s
    if seconds <= 0:
        raise _no_samples()
    model = _only_model(deployment)
    _require_scraped_once(deployment)
    instances = [_Instance(series, begin_s) for series in deployment.values()]

    longest_scrape_s = max(instance.scrape_s for instance in instances)
    span_count = int(np.clip(seconds / longest_scrape_s / 2, 1, _MOST_SPANS))
    edges = np.linspace(first_s, last_s, span_count + 1)
    grid_points = _GRID_POINTS // span_count * span_count
    grid = np.linspace(first_s, last_s, 2 * grid_points + 1)[1::2]  # the middles of equal parts
    scraped = np.any([instance.scraped(grid) for instance in instances], axis=0)
    busy = np.zeros_like(scraped)
    for instance in _having(instances, "running"):
        busy |= instance.busy(grid)

    def total(name: str) -> int:
        ends = edges[[0, -1]]
        return round(sum(np.diff(instance.count(name, ends))[0] for instance in _having(instances, name)))

    resets = uncounted = 0
    for instance in instances:
        resets += instance.intervals_within(instance.restarts, first_s, last_s)
        uncounted += instance.intervals_within(instance.restarts & instance.gaps, first_s, last_s)
        if instance.joined_late(first_s):
            uncounted += 1
    return Production(
        model=model,
        began=datetime.fromtimestamp(first_s, UTC),
        seconds=seconds,
        asked_s=end_s - begin_s,
        scraped_s=max(1, scraped.sum()) / len(grid) * seconds,
        busy_s=busy.mean() * seconds,
        engines=len(instances),
        resets=resets,
        uncounted=uncounted,
        input_tokens=total("input"),
        cached_tokens=total("cached") if _having(instances, "cached") else None,
        output_tokens=total("output"),
        spans=_spans(instances, edges, grid, scraped),
        **stated,
    )
