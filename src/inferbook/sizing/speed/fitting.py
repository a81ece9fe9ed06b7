"""Fit the constants to published points: once to all, and once without each model."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from inferbook.errors import InputError
from inferbook.sizing.speed import fit, points
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.points import Point
from inferbook.sizing.speed.waves import FIGURES, speeds

# Published times to first token are mostly queueing and cold starts, so they count least.
_COUNTS = {"output_tok_s": 1, "tpot_ms": 0.5, "ttft_ms": 0.15}
_NOISE = 0.1  # a larger error counts in proportion, not by its square, so that one odd run cannot steer the fit
_PULL = 0.15  # towards the guesses
_FEWEST_MODELS = 3


def constants(some: Sequence[Point]) -> Constants:
    guess = np.log(astuple(Constants()))
    scale = np.sqrt(
        [
            weight * _COUNTS[name] ** 2
            for p, weight in zip(some, points.weights(some), strict=True)
            for name in p.published
        ]
    )

    def misses(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        k = Constants(*np.exp(logs).tolist())
        answers = ((speeds(p.case, k), p.published) for p in some)
        e = np.log([getattr(ours, name) / value for ours, theirs in answers for name, value in theirs.items()])
        robust = np.sign(e) * np.sqrt(2 * _NOISE * (np.hypot(e, _NOISE) - _NOISE))
        return np.concatenate([scale * robust, _PULL * (logs - guess)])

    most = np.log([field.metadata["most"] for field in fields(Constants)])
    best = least_squares(misses, np.minimum(guess, most), bounds=(-np.inf, most), ftol=1e-6).x
    return Constants(*(float(f"{value:.4g}") for value in np.exp(best)))


def judged(table: Sequence[Point], without: Mapping[str, Constants]) -> dict[str, list[points.Residual]]:
    """The residuals of each figure that enough models state. The others keep the shipped fit's interval."""
    found = {figure: points.residuals(table, without, figure) for figure in FIGURES}
    return {f: some for f, some in found.items() if len({r.point.case.model.id for r in some}) >= _FEWEST_MODELS}


def refit(table: Sequence[Point]) -> fit.Fit:
    if len(names := sorted({p.case.model.id for p in table})) < _FEWEST_MODELS:
        raise InputError(f"A fit is judged on models left out, so the table needs at least {_FEWEST_MODELS} models.")
    without = {name: constants([p for p in table if p.case.model.id != name]) for name in names}
    kinds, sizes = [fit.kinds(p.case) for p in table], [fit.sizes(p.case) for p in table]
    factors = {f: [round(end, 4) for end in points.factors(some)] for f, some in judged(table, without).items()}
    return fit.Fit(
        constants=constants(table),
        without=without,
        factors={**fit.load(fit.SHIPPED).factors, **factors} if len(factors) < len(FIGURES) else factors,
        kinds={name: sorted({kind for one in kinds for kind in one[name]}) for name in kinds[0]},
        ranges={name: [end(one[name] for one in sizes) for end in (min, max)] for name in sizes[0]},
    )
