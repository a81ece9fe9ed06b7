"""The speed model on its own: its predictions for any case, its constants, and its errors on published points."""

from dataclasses import fields
from functools import cache

import pandas as pd

from inferbook.analysis import speed_points
from inferbook.analysis.results import Results
from inferbook.errors import InputError
from inferbook.sizing import cards, models, pool
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import accuracy, fitting, intervals, kernels, prediction
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.points import Residual
from inferbook.sizing.speed.step import Step
from inferbook.sizing.speed.waves import FIGURES

_RESIDUAL_TYPES = {
    **dict.fromkeys(["metric", "source", "link", "model", "title", "gpu", "gpu_title", "quantization", "load"], "str"),
    **dict.fromkeys(["tp", "pp", "replicas", "draft_tokens", "input_len", "output_len", "concurrency"], "int64"),
    **dict.fromkeys(["published", "predicted", "error", "weight"], "float64"),
    **dict.fromkeys(["ep", "inside"], "bool"),
}
_ERROR_TYPES = {
    **dict.fromkeys(["metric", "figure", "subset", "label"], "str"),
    **dict.fromkeys(["points", "sources"], "int64"),
    **dict.fromkeys(["median", "p90", "coverage", "low_factor", "high_factor"], "float64"),
}


def predict(cases: pd.DataFrame) -> pd.DataFrame:
    """Return the cases with their predicted `output_tok_s`, `ttft_ms` and `tpot_ms`, each with `_low` and `_high`.

    A case has the columns `model`, `quantization`, `gpu`, `tp`, `replicas`, `input_len`, `output_len` and
    `concurrency`. The intervals are at 80%. `time_weights`, `time_cache`, `time_arithmetic`, `time_exchange` and
    `time_overhead` are the fractions of the time. A case that does not fit, or cannot be split so, is left out.
    """
    fit, find_model, find_gpu = fits.load(), cache(models.find), cache(cards.find)
    rows = []
    for row in cases.to_dict("records"):
        model, card = find_model(row["model"], row["quantization"]), find_gpu(row["gpu"])
        serving = Serving(tp=row["tp"], dp=row["replicas"])
        load = Load(row["input_len"], row["output_len"], row["concurrency"])
        try:
            found = prediction.predict(Case(model, card, pool.parse_format(row["quantization"]), serving, load), fit)
        except InputError:
            continue
        figures = prediction.flat({name: found.figure(name) for name in FIGURES})
        times = {f"time_{part}": fraction for part, fraction in found.speeds.time_shares._asdict().items()}
        rows.append(row | {"title": model.title, "gpu_title": card.title} | figures | times)
    numbers = [*prediction.flat(dict.fromkeys(FIGURES)), *(f"time_{part}" for part in Step._fields)]
    dtypes = cases.dtypes.to_dict() | {"title": "str", "gpu_title": "str"} | dict.fromkeys(numbers, "float64")
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes).assign(evidence="predicted")


def kernel_figures() -> pd.DataFrame:
    """Return the `name`, `meaning` and `value` of each figure that was derived from published kernel timings."""
    table = pd.DataFrame(kernels.ROWS).astype({"value": "float64"}).assign(evidence="published")
    return table.rename(columns={"file": "meaning_note"})


def constants() -> pd.DataFrame:
    """Return each fitted constant's `symbol`, `meaning` and `value`, indexed by its name. `meaning` gives the unit.

    It lay between `least` and `most` with one source left out.
    """
    fit = fits.load()
    rows = {}
    for field in fields(fit.constants):
        left_out = [getattr(others, field.name) for others in fit.without.values()]
        rows[field.name] = {
            "symbol": field.metadata["symbol"],
            "meaning": field.metadata["meaning"],
            "value": getattr(fit.constants, field.name),
            "least": min(left_out),
            "most": max(left_out),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("constant")


def validation(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the residuals and the errors of the model on the published benchmarks, with each source left out in turn.

    A residual is one `metric` (output_tok_s, ttft_ms or tpot_ms) of one benchmark, as `published` and as `predicted`
    by a fit that never saw its source. `error` is predicted over published, less 1. `inside` says whether the figure
    lies in the 80% interval that the other sources' errors give. By `weight`, a deployment counts once, and a source
    as at most five.

    The errors are the weighted `median`, `p90` and `coverage` of each `metric` on each `subset` of the points. The fit
    in use multiplies a prediction by `low_factor` and `high_factor` for the ends of a subset's interval, if it has one.
    A metric that fewer than three sources state is in neither table.
    """
    fit = fits.load()
    judged = fitting.judged(speed_points.of_observations(results.observations).points, fit)
    residuals, errors = [], []
    for metric, title in accuracy.FIGURE_TITLES.items():
        found = judged.get(metric, [])
        for residual, is_inside in zip(found, intervals.inside(found), strict=True):
            residuals.append({"metric": metric, **_residual_columns(residual), "inside": is_inside})
        for subset, summary in accuracy.by_subset(found).items():
            factors = fit.intervals[metric].get(subset, [None, None])
            errors.append((metric, title, subset, accuracy.SUBSETS[subset], *summary, *factors))
    return (
        pd.DataFrame(residuals, columns=list(_RESIDUAL_TYPES)).astype(_RESIDUAL_TYPES).assign(evidence="published"),
        pd.DataFrame(errors, columns=list(_ERROR_TYPES)).astype(_ERROR_TYPES),
    )


def _residual_columns(residual: Residual) -> dict[str, object]:
    case = residual.point.case
    return {
        "source": residual.point.source,
        "link": residual.point.link,
        "model": case.model.id,
        "title": case.model.title,
        "gpu": case.card.id,
        "gpu_title": case.card.title,
        "quantization": case.format,
        "tp": case.serving.tp,
        "pp": case.serving.pp,
        "replicas": case.serving.dp,
        "ep": case.serving.ep,
        "draft_tokens": case.serving.mtp_tokens,
        "load": intervals.GROUPS[residual.groups[0]],
        "input_len": case.load.input_len,
        "output_len": case.load.output_len,
        "concurrency": case.load.concurrency,
        "published": residual.published,
        "predicted": residual.predicted,
        "error": residual.error,
        "weight": residual.weight,
    }
