"""What a notebook shows its analysis with: tables, charts and sentences that carry their evidence marks."""

from inferbook.analysis.labels import listed
from inferbook.report import legacy, theme
from inferbook.report.calculator_form import sizing_calculator
from inferbook.report.cards import card, side_by_side
from inferbook.report.explorer_form import explorer
from inferbook.report.formats import count, money, number, percent, points, signed, significant, span
from inferbook.report.passages import box, mean, passage, say, takeaway
from inferbook.report.plots import chart, error_bars, label_points
from inferbook.report.references import bibliography
from inferbook.report.sections import (
    aside,
    attainment,
    basis,
    coverage,
    load_prices,
    matrix,
    problems,
    shapes,
    terms,
    workloads,
)
from inferbook.report.tables import show
from inferbook.report.theme import COLOURS, DASHES, MARKERS, PALETTE, subplots

__all__ = [
    "COLOURS",
    "DASHES",
    "MARKERS",
    "PALETTE",
    "aside",
    "attainment",
    "basis",
    "bibliography",
    "box",
    "card",
    "chart",
    "count",
    "coverage",
    "error_bars",
    "explorer",
    "label_points",
    "listed",
    "load_prices",
    "matrix",
    "mean",
    "money",
    "number",
    "passage",
    "percent",
    "points",
    "problems",
    "say",
    "shapes",
    "show",
    "side_by_side",
    "signed",
    "significant",
    "sizing_calculator",
    "span",
    "subplots",
    "takeaway",
    "terms",
    "workloads",
]

theme.apply()
legacy.install()
