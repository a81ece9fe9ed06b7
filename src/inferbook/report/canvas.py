"""The look of all charts, and labels that keep out of each other's way."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any
from urllib.parse import quote

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import Bbox

from inferbook import sheets
from inferbook.analysis.rows import Row
from inferbook.report import markup as m
from inferbook.report.markup import Html

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE, RED, SKY, GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555"
WIDTH_IN = 5.8  # wider figures are illegible on a phone
THOUSANDS = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 or value == 0 else f"{value:g}")
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "text.parse_math": False,  # prices hold dollar signs
}


@dataclass(frozen=True, repr=False)
class Chart:
    figure: Figure
    alt: str
    data: Sequence[Mapping[str, object]]  # a row for each point drawn
    rows: Sequence[Row] = ()  # those that it draws on
    reading: str = ""  # how to read it

    def __post_init__(self) -> None:
        self.figure.draw_without_rendering()
        for axes in self.figure.axes:
            _thin_ticks(axes)

    def png(self) -> bytes:
        image = io.BytesIO()
        self.figure.savefig(image, format="png", dpi=200, facecolor="white", metadata={"Software": None})
        return image.getvalue()

    def csv(self) -> str:
        rounded = (
            {name: float(f"{x:.6g}") if isinstance(x, float) else x for name, x in row.items()} for row in self.data
        )
        return sheets.text(list(rounded))

    def caption(self) -> Html:
        """With the data in it, so that nbval, which cannot see the picture, checks what it shows."""
        address = f"data:text/csv;charset=utf-8,{quote(self.csv(), safe=',')}"
        measured = {m.runs_page(row): row for row in self.rows if row.runs}
        links = m.join((m.html('<a href="{}">{}, {}</a>', at, r.title, r.label) for at, r in measured.items()), "; ")
        runs = m.folded("The runs behind it", links) if measured else ""
        link = m.html('<a class="data" download="chart.csv" href="{}">Data as CSV</a>', address)
        return m.html('<div class="legend">{} {}{}</div>', self.reading, link, runs)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        picture = {"image/png": self.png(), "text/plain": repr(self)}
        display(picture, raw=True, metadata={"image/png": {"alt": self.alt, "width": 660}})
        display(self.caption())

    def __repr__(self) -> str:
        return f"<Chart: {self.alt}>"


def about(row: Row, **figures: object) -> dict[str, object]:
    """A line of a chart's data."""
    return {"model": row.title, "configuration": row.label, "evidence": row.evidence, "origin": row.origin, **figures}


def new_figure(height_in: float) -> Figure:
    mpl.rcParams.update(_STYLE)
    figure = Figure((WIDTH_IN, height_in), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def _thin_ticks(axes: Axes) -> None:
    """matplotlib spaces ticks without measuring their labels, so long numbers collide under a narrow panel."""
    low, high = axes.get_xbound()
    labels = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent().padded(1) for label in labels]
    step = next(n for n in count(1) if not any(one.overlaps(other) for one, other in pairwise(boxes[::n])))
    if step > 1:
        axes.set_xticks([label.get_position()[0] for label in labels[::step]])


def label_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Put each label at the nearest free spot, with a line to its point if that is far. Call it last."""
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    px = figure.dpi / 72
    centres = [axes.transData.transform((x, y)) for x, y, _ in points]
    taken = [Bbox.from_bounds(x, y, 0, 0).padded(4 * px) for x, y in centres]
    for (x, y, text), (cx, cy) in zip(points, centres, strict=True):
        probe = Text(0, 0, text, fontsize=8, figure=figure)
        width, height = probe.get_window_extent().size
        spots = []
        for gap in range(6, 90, 5):
            for degrees in (0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248):
                dx, dy = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
                left, bottom = cx + dx * (gap * px + width / 2), cy + dy * (gap * px + height / 2)
                spots.append((gap, Bbox.from_bounds(left - width / 2, bottom - height / 2, width, height).padded(px)))
        gap, spot = next(((g, s) for g, s in spots if _inside(s, axes.bbox) and not s.count_overlaps(taken)), spots[0])
        taken.append(spot)
        offset = ((spot.x0 + spot.x1) / 2 - cx) / px, ((spot.y0 + spot.y1) / 2 - cy) / px
        line = {"arrowstyle": "-", "color": "#999", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3} if gap > 6 else None
        style: dict[str, Any] = {"fontsize": 8, "ha": "center", "va": "center", "bbox": {"pad": 0, "alpha": 0}}
        axes.annotate(text, (x, y), offset, textcoords="offset points", arrowprops=line, in_layout=False, **style)


def _inside(inner: Bbox, outer: Bbox) -> bool:
    return bool(outer.contains(inner.x0, inner.y0) and outer.contains(inner.x1, inner.y1))
