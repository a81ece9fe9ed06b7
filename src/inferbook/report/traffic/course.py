"""The real-traffic chart: what a server did over time."""

from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from inferbook.analysis.rows import Row
from inferbook.report.canvas import BLUE, GREEN, ORANGE, PURPLE, RED, THOUSANDS, Chart, new_figure


class Course(NamedTuple):
    """Speeds lie between the edges, and the rest at the times. NaN is a gap."""

    unit: str
    edges: NDArray[np.float64]
    prefill_tok_s: ArrayLike
    decode_tok_s: ArrayLike
    times: ArrayLike
    running: ArrayLike
    waiting: ArrayLike
    kv_share: ArrayLike


def _draw(panels: Sequence[Axes], course: Course) -> None:
    edges, gaps = course.edges, np.isnan(course.decode_tok_s)
    panels[0].stairs(np.nan_to_num(course.prefill_tok_s), edges, color=ORANGE, fill=True, label="_prefill")
    panels[1].stairs(np.nan_to_num(course.decode_tok_s), edges, color=BLUE, fill=True, label="_decode")
    panels[2].plot(course.times, course.running, color=GREEN, lw=1, label="running")
    panels[2].plot(course.times, course.waiting, color=RED, lw=1, ls="--", label="queued")
    panels[3].plot(course.times, np.multiply(100, course.kv_share), color=PURPLE, lw=1, label="_KV cache")
    ends = np.flatnonzero(np.diff(gaps, prepend=False, append=False)).reshape(-1, 2)
    for axes, label in zip(panels, ("Prefill (tok/s)", "Decode (tok/s)", "Requests", "KV cache (%)"), strict=True):
        for first, last in ends:
            axes.axvspan(edges[first], edges[last], color="#ddd", lw=0, label="no samples")
        axes.set(ylabel=label, ylim=(0, max(1, axes.get_ylim()[1])), xlim=(0, edges[-1]))
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.yaxis.set_major_formatter(THOUSANDS)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    for axes in panels[2:]:
        axes.set_xlabel(course.unit)


def _points(course: Course) -> Iterator[dict[str, object]]:
    for name in ("prefill_tok_s", "decode_tok_s", "running", "waiting", "kv_share"):
        times = course.edges[:-1] if name.endswith("tok_s") else np.asarray(course.times)
        for time, value in zip(times, getattr(course, name), strict=True):
            yield {"time": time, "in": course.unit, "quantity": name, "value": None if np.isnan(value) else value}


def chart(courses: Sequence[tuple[str, Course]], rows: Sequence[Row] = ()) -> Chart:
    figure, keys = new_figure(0.3 + 3 * len(courses)), dict[str, Artist]()
    for part, (heading, course) in zip(figure.subfigures(len(courses), squeeze=False).flat, courses, strict=True):
        part.suptitle(fill(heading, 75), x=0.01, ha="left", fontsize=9, fontweight="bold")
        _draw(panels := list(part.subplots(2, 2, sharex=True).flat), course)
        keys |= {label: handle for handle, label in zip(*panels[2].get_legend_handles_labels(), strict=True)}
    figure.legend(handles=list(keys.values()), loc="outside lower left", ncols=3)
    data = [{"case": heading.strip(), **point} for heading, course in courses for point in _points(course)]
    return Chart(figure, "Prefill, decode, requests and KV cache use over time, from the server's metrics", data, rows)
