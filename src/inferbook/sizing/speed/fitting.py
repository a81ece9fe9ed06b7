"""Fit the constants to published points: once to all, and once without each source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from inferbook.errors import InputError
from inferbook.sizing.speed import fit, intervals, points
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.points import Point, Residual
from inferbook.sizing.speed.step import Demand, seconds
from inferbook.sizing.speed.waves import FIGURES, outside_s

Array = NDArray[np.float64]

_IMPORTANCE = {"output_tok_s": 1, "ttft_ms": 0.4, "tpot_ms": 1}  # many published TTFTs hold queueing and cold starts
_OWN_GPU_IMPORTANCE = 2  # of a point on an RTX PRO 6000
_NOISE = 0.05  # a larger error counts in proportion, not by its square, so that one odd run cannot steer the fit


class _Arrays:
    """The points' schedules side by side, so that trial constants are applied to all at once."""

    def __init__(self, table: Sequence[Point]) -> None:
        passes = [one for point in table for one in point.schedule.passes]
        self.owners = np.repeat(np.arange(len(table)), [len(point.schedule.passes) for point in table])
        self.demands = Demand(*np.array([demand for demand, _ in passes], dtype=float).T.copy())
        self.counts = np.array([counts for _, counts in passes]).T.copy()
        self.outside = np.array([point.schedule.outside for point in table]).T
        self.input_lens = np.array([point.case.load.input_len for point in table])

    def predicted(self, constants: Constants) -> Array:
        """Return a row for each of FIGURES, with what `waves.speeds` gives for each point."""
        spent = sum(seconds(self.demands, constants))
        totals = np.array([np.bincount(self.owners, spent * counts) for counts in self.counts])
        per_token_s, ttft_s, tpot_s = totals + self.outside * outside_s(self.input_lens, constants)  # type: ignore[arg-type]
        return np.array([1 / per_token_s, 1000 * ttft_s, 1000 * tpot_s])


def _stating(table: Sequence[Point], figure: str) -> tuple[list[int], list[float]]:
    """Return the positions and the weights of the points that state a figure."""
    positions = [position for position, point in enumerate(table) if figure in point.published]
    return positions, points.weights([table[position] for position in positions])


def constants(table: Sequence[Point]) -> Constants:
    """Return the constants that fit these points best, to three digits. Constants and errors count as logarithms."""
    arrays = _Arrays(table)
    weights, published = np.zeros((2, len(FIGURES), len(table)))
    for row, figure in enumerate(FIGURES):
        positions, their_weights = _stating(table, figure)
        weights[row, positions] = _IMPORTANCE[figure] * np.array(their_weights)
        published[row, positions] = [table[position].published[figure] for position in positions]
    weights *= [_OWN_GPU_IMPORTANCE if point.case.is_rtx_pro_6000 else 1 for point in table]
    stated = weights > 0
    guess = np.log(astuple(Constants()))
    pull = np.array([field.metadata["pull"] for field in fields(Constants)])

    def misses(logs: Array) -> Array:
        errors = np.log(arrays.predicted(Constants(*np.exp(logs)))[stated] / published[stated])
        robust = errors * np.sqrt(2 * _NOISE / (np.hypot(errors, _NOISE) + _NOISE))  # squared, the pseudo-Huber loss
        return np.concatenate([np.sqrt(weights[stated]) * robust, pull * (logs - guess)])

    best = least_squares(misses, guess, method="lm", x_scale=1, ftol=1e-5).x
    return Constants(*(float(f"{value:.3g}") for value in np.exp(best)))


def by_source(table: Sequence[Point]) -> bool:
    """Return whether the table has enough sources to leave out one at a time. If not, models are left out."""
    return len({point.source for point in table}) >= intervals.FEWEST_FOLDS


def folds(table: Sequence[Point]) -> list[str]:
    """Return what each point is left out with: its source or, in a table with few sources, its model."""
    return [point.source for point in table] if by_source(table) else [point.case.model.id for point in table]


def residuals(table: Sequence[Point], fitted: fit.Fit) -> dict[str, list[Residual]]:
    """Return each figure's residuals, from the constants that were fitted without each point's source or model.

    A source that was added since the fit is as unseen as one that was left out.
    """
    if not table:
        return {}
    arrays, left_out = _Arrays(table), folds(table)
    predicted = {fold: arrays.predicted(fitted.without.get(fold, fitted.constants)) for fold in set(left_out)}
    found = defaultdict(list)
    for row, figure in enumerate(FIGURES):
        for position, weight in zip(*_stating(table, figure), strict=True):
            point, fold = table[position], left_out[position]
            groups = intervals.groups_of(point.case, point.schedule.batch_limit)
            value = float(predicted[fold][row, position])
            found[figure].append(Residual(point, fold, groups, weight, point.published[figure], value))
    return dict(found)


def judged(table: Sequence[Point], fitted: fit.Fit) -> dict[str, list[Residual]]:
    """Return the residuals of each figure that enough sources state."""
    return {figure: found for figure, found in residuals(table, fitted).items() if intervals.enough(found)}


def _coverage(table: Sequence[Point]) -> tuple[Mapping[str, Sequence[str]], Mapping[str, Sequence[float]]]:
    """Return the kinds of case in the table, and the range of each size."""
    kinds = defaultdict[str, set[str]](set)
    sizes = defaultdict[str, list[float]](list)
    for point in table:
        for name, found in fit.kinds(point.case).items():
            kinds[name] |= found
        for name, size in fit.sizes(point.case).items():
            sizes[name].append(size)
    ranges = {name: [min(found), max(found)] for name, found in sizes.items()}
    return {name: sorted(found) for name, found in kinds.items()}, ranges


def refit(table: Sequence[Point]) -> fit.Fit:
    """Return a fit to the table. A figure that too few sources state keeps the shipped fit's intervals."""
    left_out = folds(table)
    if len(set(left_out)) < intervals.FEWEST_FOLDS:
        raise InputError(
            f"The fit is cross-validated, so the table needs at least {intervals.FEWEST_FOLDS} models "
            "or as many sources."
        )
    without = {
        name: constants([point for point, fold in zip(table, left_out, strict=True) if fold != name])
        for name in sorted(set(left_out))
    }
    unjudged = fit.Fit(constants(table), without, {}, *_coverage(table))
    ends = {figure: intervals.factors(found) for figure, found in judged(table, unjudged).items()}
    if len(ends) < len(FIGURES):
        ends = {**fit.load(fit.SHIPPED).intervals, **ends}
    return replace(unjudged, intervals=ends)
