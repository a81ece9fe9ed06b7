"""Observations as DataFrames: one value in each row, and the summary over repeats."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_type_hints

import numpy as np
import pandas as pd

from inferbook.analysis import intervals, labels, paired, verdict
from inferbook.analysis.metrics import METRICS
from inferbook.analysis.problems import Problems
from inferbook.store import observation
from inferbook.store.observation import Observation

_SPLIT = observation.COLUMNS.index("status")
COLUMNS = (
    *observation.COLUMNS[:_SPLIT],
    *("metric", "value"),
    *observation.COLUMNS[_SPLIT:],
    *("label", "unstated", "problems", "rankable"),
)
OF_THE_LOAD = ("workload", "workload_kind", "input_len", "output_len", "concurrency", "requests", "rate")
_OF_ONE_RUN = ("run_id", "repeat", "status", "warnings")
_OF_ONE_FIGURE = ("section", "use", "caveats", "baseline", "inferred", "note", "approximate")


def _dtype(annotation: object) -> str:
    if annotation is bool:
        return "bool"
    nullable = {bool: "boolean", int: "Int64", float: "float64"}
    return next((dtype for kind, dtype in nullable.items() if kind in get_args(annotation)), "str")


_DTYPES = {name: _dtype(hint) for name, hint in get_type_hints(Observation).items() if name in observation.COLUMNS}
_DTYPES |= {"label": "str", "unstated": "str", "problems": "str", "rankable": "bool"}


def described(observations: Sequence[Observation], problems: Mapping[str, Problems]) -> pd.DataFrame:
    """Return a row for each observation, with all columns but `metric` and `value`."""
    words = {deployment: str(found) for deployment, found in problems.items()}
    columns: dict[str, list[Any]] = {name: [getattr(one, name) for one in observations] for name in observation.COLUMNS}
    columns["label"] = _labels(observations)
    columns["unstated"] = [labels.unstated(one) for one in observations]
    columns["problems"] = [words[one.deployment] for one in observations]
    columns["rankable"] = [problems[one.deployment].rankable for one in observations]
    return pd.DataFrame({name: pd.Series(values, dtype=_DTYPES[name]) for name, values in columns.items()})


def _labels(observations: Sequence[Observation]) -> list[str]:
    """A shipped run says so in its label if this machine measured the same, so that no chart merges the two."""
    plain = [labels.label(one) for one in observations]
    here = {(one.model, label) for one, label in zip(observations, plain, strict=True) if one.local}
    return [
        f"{label}, shipped run" if one.stored and not one.local and (one.model, label) in here else label
        for one, label in zip(observations, plain, strict=True)
    ]


def deployments(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the first row of each deployment, indexed by it, without the columns that vary within one."""
    varying = [*OF_THE_LOAD, *_OF_ONE_RUN, *_OF_ONE_FIGURE]
    return rows.drop_duplicates("deployment").drop(columns=varying).set_index("deployment")


def _values(observations: Sequence[Observation]) -> pd.DataFrame:
    """Each value, with the position of its observation. A run in which nothing completed has a `tok_s` of NaN."""
    cells = []
    for position, one in enumerate(observations):
        if one.status == "failed":
            cells.append((position, "tok_s", np.nan))
        cells += [(position, metric, value) for metric, value in one.values.items()]
    frame = pd.DataFrame(cells, columns=["position", "metric", "value"])
    return frame.astype({"position": "int64", "metric": "str", "value": "float64"})


def measurements(observations: Sequence[Observation], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the long table. `rows` is what `described` gave for the observations."""
    values = _values(observations)
    table = rows.iloc[values["position"]].reset_index(drop=True)
    return table.assign(metric=values["metric"], value=values["value"])[list(COLUMNS)]


def _series(observations: Sequence[Observation]) -> list[list[int]]:
    """The positions of each workload's repeats. A published figure is never pooled with another."""
    groups = defaultdict(list)
    for position, one in enumerate(observations):
        if one.stored and one.workload:
            groups[one.deployment, one.workload, one.stored.run.key].append(position)
        else:
            groups[str(position), "", ""].append(position)
    return list(groups.values())


def _over_repeats(repeats: Sequence[Observation], problems: Problems) -> dict[str, object]:
    first = repeats[0]
    runs = [one.stored.run for one in repeats if one.stored and one.workload]
    warnings = [warning for workload, warning in problems.warnings if workload == first.workload]
    lost = [failure.failed_fraction for failure in problems.failures if failure.workload == first.workload]
    statuses = {one.status for one in repeats}
    return {
        "status": statuses.pop() if len(statuses) == 1 else "degraded",
        "failed_fraction": max(lost, default=1.0 if first.status == "failed" else 0.0),
        "repeats": len(repeats),
        "restarts": verdict.across_restarts(runs),
        "warnings": ", ".join(warning.name for warning in warnings if warning.effect != "blurs energy"),
        "energy_warnings": ", ".join(warning.name for warning in warnings),
    }


def summary(observations: Sequence[Observation], rows: pd.DataFrame, problems: Mapping[str, Problems]) -> pd.DataFrame:
    """Return a row for each metric of each deployment and workload: the mean over repeats, and its 95% interval.

    The metrics of one workload's repeats, or of one published line, share their value in the index.
    """
    series = _series(observations)
    first_of = {position: positions[0] for positions in series for position in positions}
    facts = pd.DataFrame(
        [
            _over_repeats([observations[at] for at in positions], problems[observations[positions[0]].deployment])
            for positions in series
        ],
        index=[positions[0] for positions in series],
        columns=["status", "failed_fraction", "repeats", "restarts", "warnings", "energy_warnings"],
    ).astype({"status": "str", "warnings": "str", "energy_warnings": "str"})

    values = _values(observations)
    values["position"] = values["position"].map(first_of)
    table = values.groupby(["position", "metric"], sort=False)["value"].agg(["mean", "std", "count"]).reset_index()
    table = table.join(rows.drop(columns=list(_OF_ONE_RUN)), on="position").join(facts, on="position")

    half_width = intervals.half_widths(table["std"].to_numpy(), table["count"].to_numpy())
    table = table.assign(low=table["mean"] - half_width, high=table["mean"] + half_width)
    # Repeats answer the same items, so they may agree exactly however few the items are.
    graded = table[(table["metric"] == "accuracy") & (table["evidence"] == "measured")]
    for position, accuracy, items in zip(graded.index, graded["mean"], graded["requests"], strict=True):
        table.loc[position, ["low", "high"]] = paired.accuracy_interval(accuracy, items)
    energy = table["metric"].isin([name for name, metric in METRICS.items() if metric.energy])
    table["warnings"] = table["warnings"].mask(energy, table["energy_warnings"])

    # A percentile that fell on a failed request in one repeat would make the mean of the others look too good.
    percentile = table["metric"].isin([name for name, metric in METRICS.items() if metric.percentile])
    table = table[~percentile | (table["count"] == table["repeats"])]

    statistics = ["mean", "low", "high", "count", "repeats", "restarts", "failed_fraction"]
    columns = [name for name in COLUMNS if name not in ("run_id", "repeat")]
    at = columns.index("value")
    return table.set_index("position")[[*columns[:at], *statistics, *columns[at + 1 :]]]
