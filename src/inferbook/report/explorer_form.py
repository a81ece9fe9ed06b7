"""The explorer's controls, and the data that book/_static/explorer.js plots."""

import json
from typing import Any

import pandas as pd

from inferbook.analysis.metrics import METRICS
from inferbook.analysis.tables.explorer import axes
from inferbook.errors import InputError, suggest
from inferbook.report import formats, marks
from inferbook.report.passages import say
from inferbook.report.rendering import Html, render

_FILTERS = {
    "model": ("title", "Model"),
    "gpu": ("gpu_title", "GPU"),
    "quantization": ("quantization", "Quantization"),
    "engine": ("engine_title", "Engine"),
    "evidence": ("origin", "Evidence"),
    "source": ("source", "Source or machine"),
}


def explorer(points: pd.DataFrame, x: str, y: str, interactive: bool = True) -> Html:
    """Return a chart and a table of the rows of `explorer.points`, which the reader filters in the browser.

    It opens on the metrics `x` and `y`, or on others if no row has those. It works only in the built report, so
    without `interactive` a sentence stands in its place.
    """
    if not interactive or points.empty:
        results = formats.count(len(points), "result")
        return say(f"The explorer holds {results}. It appears in the report that `inferbook book` builds.")
    topics = axes(points)
    offered = [name for titles in topics.values() for name in titles]
    for name in (x, y):
        if name not in {*METRICS, *points.columns}:
            raise InputError(f"explorer: '{name}' is not a metric. {suggest(name, offered)}")
    without_address = points.loc[(points["evidence"] == "published") & points["link"].isna(), "source"]
    columns = {name: _encoded(column) for name, column in points.items()}
    return render(
        "explorer",
        filters=_FILTERS,
        topics=topics,
        x=x,
        y=y,
        entries={source: marks.anchor(source) for source in without_address.fillna("").unique()},
        # A "<" in users' text must not close the script element.
        data=Html(json.dumps(columns, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")),
    )


def _encoded(column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """Return each distinct value once, after None, and for each row the position of its value."""
    codes, values = pd.factorize(column)
    return {"values": [None, *values.tolist()], "rows": (codes + 1).tolist()}
