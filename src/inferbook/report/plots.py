"""`chart`: a seaborn or matplotlib figure as a chart of the report, with its evidence marks and its CSV."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from inferbook.report import data, marks, placement
from inferbook.report.passages import passage
from inferbook.report.rendering import Html, render
from inferbook.report.tables import Table

_COMPRESSION = 3  # about twice as fast as the default, for files a few percent larger


@dataclass(frozen=True, repr=False)
class Chart:
    """A notebook's output. nbval cannot see the picture, so it compares the CSV of the caption."""

    figure: Figure
    alt: str
    caption: Table

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each point drawn."""
        return self.caption.frame

    def png(self) -> bytes:
        """Return the picture."""
        image = io.BytesIO()
        options: dict[str, Any] = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": _COMPRESSION}}
        self.figure.savefig(image, format="png", dpi=200, facecolor="white", **options)
        return image.getvalue()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        picture = {"image/png": self.png(), "text/plain": repr(self)}
        display(picture, raw=True, metadata={"image/png": {"alt": self.alt, "width": 660}})
        display(self.caption)

    def __repr__(self) -> str:
        return f"<Chart: {self.alt}>"


def chart(
    figure: Figure,
    frame: pd.DataFrame,
    alt: str,
    *,
    evidence: str | Sequence[str] | None = None,
    caption: str = "",
    empty: str = "",
    panel_legends: bool = False,
) -> Chart | Html:
    """Return a figure as a chart, over a caption with its evidence marks and `frame` as its CSV.

    `alt` says in a sentence what the chart shows, for readers who cannot see it. `evidence` gives its kinds, unless the
    frame has that column. `empty` stands in place of a chart whose frame has no rows. With `panel_legends`, each panel
    keeps its own legend, which is otherwise gathered below the figure.
    """
    plt.close(figure)  # or Jupyter would show it a second time
    frame = data.flat(frame)
    if frame.empty:
        return passage(empty)
    marks.require(frame, evidence)
    _tidy(figure, panel_legends)
    kinds = [evidence] if isinstance(evidence, str) else list(evidence or frame.get("evidence", []))
    drawn_from = frame.reindex(columns=["evidence", "title", "label", "link", "problems"])
    runs = drawn_from[drawn_from["evidence"] == "measured"].dropna(subset="link").drop_duplicates("link")
    html = render(
        "caption",
        marks=[marks.of_frame(frame, kind) for kind in marks.KINDS if kind in kinds],
        caption=f"{caption} {marks.inferred_sentence(frame)}".strip(),
        runs=runs.fillna("").to_dict("records"),
        cited=marks.citations(frame) if "published" in kinds else [],
    )
    return Chart(figure, alt, Table(html, frame))


def _tidy(figure: Figure, panel_legends: bool) -> None:
    if panel_legends:
        for legend in filter(None, (axes.get_legend() for axes in figure.axes)):
            legend.set_title("")
    elif figure.get_constrained_layout():
        placement.gather_legends(figure)
    for axes in figure.axes:
        placement.format_ticks(axes)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    # Labels are placed on a fixed layout. The string "none" would fix it too, but make `savefig` draw twice.
    figure.set_layout_engine(None)
    for axes in figure.axes:
        axes.apply_aspect()
        placement.thin_ticks(axes)
        placement.place_labels(axes)


def label_points(axes: Axes, frame: pd.DataFrame, x: str, y: str, text: str) -> None:
    """Write the column `text` beside each point. `chart` then moves the labels so that none overlaps another."""
    line = {"arrowstyle": "-", "color": "#999999", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
    behind = {"pad": 0, "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    style: dict[str, Any] = {"fontsize": 8, "ha": "center", "va": "center", "bbox": behind}
    for point in frame.dropna(subset=[x, y]).to_dict("records"):
        axes.annotate(
            str(point[text]),
            (point[x], point[y]),
            (0, 0),
            textcoords="offset points",
            arrowprops=line,
            in_layout=False,
            gid=placement.POINT_LABEL,
            **style,
        )


def error_bars(axes: Axes, frame: pd.DataFrame, x: str, y: str) -> None:
    """Draw our confidence intervals, in place of seaborn's bootstrap.

    Those of `mean` are in the columns `low` and `high`, and those of any other column in NAME_low and NAME_high.
    """
    style: dict[str, Any] = {"color": "#555555", "linewidth": 0.7, "zorder": 1}
    for column, other, draw in ((y, x, axes.vlines), (x, y, axes.hlines)):
        ends = ["low", "high"] if column == "mean" else [f"{column}_low", f"{column}_high"]
        if set(ends) <= set(frame.columns):
            known = frame.dropna(subset=[other, *ends])
            # Two repeats can give an interval far wider than the data, which must not stretch the axes.
            limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
            draw(known[other].tolist(), known[ends[0]], known[ends[1]], **style)
            axes.set(**limits)
