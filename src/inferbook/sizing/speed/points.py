"""The published points that the speed model is fitted to, and its errors on them."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

from inferbook.errors import InputError
from inferbook.project import read_text
from inferbook.sizing import cards, checks, models, pool
from inferbook.sizing.serving import Serving, parse_dtype
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.waves import speeds

TABLE = "speeds.csv"
COVERAGE = 0.8
_COLUMNS = {"output_tok_s": "output_tok_s", "ttft_ms": "mean_ttft_ms", "tpot_ms": "mean_tpot_ms"}
_NEEDED = ("model", "weights", "card", "input_len", "output_len", "concurrency", "output_tok_s", "source")
_USUAL_MEMORY_SHARE = 0.9  # vLLM's default in the releases that most points were measured with


@dataclass(frozen=True)
class Point:
    case: Case
    published: Mapping[str, float]
    source: str

    @property
    def group(self) -> tuple[object, ...]:
        s = self.case.serving
        return self.case.model.id, self.case.card.id, s.tp, s.pp, s.dp


def read(path: Path) -> list[Point]:
    lines = read_text(path).splitlines() or [""]
    rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    head, points = [name.strip().lower() for name in next(rows, [])], []
    if missing := [name for name in _NEEDED if name not in head]:
        raise InputError(f"{path}:1: the first line must name the columns, and lacks {', '.join(missing)}.")
    find_model, find_card = cache(models.find), cache(cards.find)
    for cells in (cells for cells in rows if any(map(str.strip, cells))):
        row = {name: cell.strip() for name, cell in zip(head, cells, strict=False) if cell.strip()}
        try:
            for name in (name for name in _NEEDED if name not in row):
                raise InputError(f"`{name}` is missing.")
            points.append(_point(row, find_model(row["model"]), find_card(row["card"])))
        except InputError as error:
            raise InputError(f"{path}:{rows.line_num}: {error}") from None
    return points


def _number(row: Mapping[str, str], name: str) -> float | None:
    try:
        value = float(row[name]) if name in row else None
    except ValueError:
        raise InputError(f"{name}: '{row[name]:.40}' is not a number. Use a point for decimals.") from None
    checks.positive(**{name: value})
    return value


def _point(row: Mapping[str, str], model: models.Model, card: cards.Card) -> Point:
    def count(name: str) -> int:
        if name in row and not row[name].isdecimal():
            raise InputError(f"{name}: '{row[name]:.40}' is not a whole number of digits alone.")
        return round(_number(row, name) or 0)

    try:
        format, kv_dtype = pool.parse_format(row["weights"]), parse_dtype(row.get("kv_dtype", "auto"))
    except ValueError as problem:
        raise InputError(f"`weights` or `kv_dtype` {problem}") from None
    share = _number(row, "gpu_memory_utilization") or _USUAL_MEMORY_SHARE
    tp, pp, dp = (count(name) or 1 for name in ("tp", "pp", "copies"))
    serving = Serving(tp=tp, pp=pp, dp=dp, kv_dtype=kv_dtype, gpu_memory_utilization=share)
    load = Load(count("input_len"), count("output_len"), count("concurrency"), count("requests") or None)
    case = Case(model, card, format, serving, load, count("max_num_seqs") or None)
    answered = speeds(case, Constants())  # refuses a point that cannot have run
    stated = {figure: value for figure, column in _COLUMNS.items() if (value := _number(row, column))}
    return Point(case, {name: value for name, value in stated.items() if getattr(answered, name)}, row["source"])


def weights(points: Sequence[Point]) -> list[float]:
    """Each model, card and layout counts equally, however many points it has."""
    sizes = Counter(point.group for point in points)
    return [1 / sizes[point.group] for point in points]


def quantile(values: Sequence[float], weights: Sequence[float], share: float) -> float:
    ordered, wanted = sorted(zip(values, weights, strict=True)), share * sum(weights) - 1e-9
    reached = accumulate(weight for _, weight in ordered)
    return next(value for (value, _), so_far in zip(ordered, reached, strict=True) if so_far >= wanted)


@dataclass(frozen=True)
class Residual:
    point: Point
    weight: float
    published: float
    predicted: float  # by constants that never saw this model

    @property
    def error(self) -> float:
        return self.predicted / self.published - 1


def residuals(points: Sequence[Point], without: Mapping[str, Constants], figure: str) -> list[Residual]:
    stating = [point for point in points if figure in point.published]
    return [
        Residual(p, weight, p.published[figure], getattr(speeds(p.case, without[p.case.model.id]), figure))
        for p, weight in zip(stating, weights(stating), strict=True)
    ]


def error(found: Sequence[Residual], share: float) -> float:
    """The error, of either sign, that this share of the points stays within."""
    return quantile([abs(r.error) for r in found], [r.weight for r in found], share)


def factors(found: Sequence[Residual]) -> list[float]:
    """What a prediction is multiplied by for the ends of its interval, which always holds the prediction."""
    ratios, weighted = [r.published / r.predicted for r in found], [r.weight for r in found]
    low, high = (quantile(ratios, weighted, (1 + side * COVERAGE) / 2) for side in (-1, 1))
    return [min(1, low), max(1, high)]


def coverage(found: Sequence[Residual]) -> float:
    """The share of points inside their interval, each model's interval taken from the other models' errors."""
    names = {r.point.case.model.id for r in found}
    ends = {name: factors([r for r in found if r.point.case.model.id != name]) for name in names}

    def inside(r: Residual) -> bool:
        low, high = ends[r.point.case.model.id]
        return low <= r.published / r.predicted <= high

    return sum(r.weight for r in found if inside(r)) / sum(r.weight for r in found)
