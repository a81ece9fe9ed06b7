"""The look of all charts."""

from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {
    "blue": "#0072B2",
    "orange": "#E69F00",
    "green": "#009E73",
    "purple": "#CC79A7",
    "red": "#D55E00",
    "sky": "#56B4E9",
    "grey": "#555555",
}
# For seaborn's `style="evidence"` and `hue="evidence"`.
MARKERS = {"measured": "o", "published": "D", "predicted": "X"}
PALETTE = {"measured": COLOURS["green"], "published": COLOURS["blue"], "predicted": COLOURS["orange"]}
DASHES = {"measured": "", "published": (4, 2), "predicted": (1, 1.5)}
WIDTH_IN = 5.8  # wider figures are illegible on a phone

_SETTINGS: dict[str, Any] = {
    "font.size": 9,
    "axes.labelsize": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1,  # without a fixed position, every drawing measures all tick labels to place the title
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "figure.titlesize": 10,
    "figure.titleweight": "bold",
    "grid.color": "#e4e4e4",
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.5,
    "lines.markersize": 6,
    "text.hinting": "no_hinting",  # hinting is slow, and a browser scales the picture anyway
    "text.parse_math": False,  # prices hold dollar signs
}


def apply() -> None:
    """Give all later charts the report's look. matplotlib ships the font, so it is the same anywhere."""
    sns.set_theme("paper", "whitegrid", list(COLOURS.values()), font="DejaVu Sans", rc=_SETTINGS)


def subplots(rows: int = 1, columns: int = 1, height: float = 3.4, **options: Any) -> Any:
    """Return a figure as wide as the page and `height` inches high, and its axes, as `matplotlib.pyplot.subplots`."""
    apply()
    return plt.subplots(max(rows, 1), max(columns, 1), figsize=(WIDTH_IN, height), layout="constrained", **options)
