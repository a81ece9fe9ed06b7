"""Computed sentences, and the boxes that hold them. All text stays text."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import pandas as pd

from inferbook.report import cells, marks
from inferbook.report.cells import Format
from inferbook.report.marks import Mark, Row
from inferbook.report.rendering import Html, render

Part: TypeAlias = "str | Iterable[Part] | None"


def say(text: str, evidence: Any = None, lead: str = "", note: str = "") -> Html:
    """Return a paragraph. `lead` opens it in bold, `note` follows in small print, and `backticks` make code.

    `evidence` is the kind of the paragraph's figures, the row of the results table that they come from (as `iloc` or
    `itertuples` gives it), a frame of such rows, or a list of any of those. With rows, the mark leads to their source.
    """
    return render("paragraph", text=text, marks=_marks(evidence), lead=lead, note=note)


def mean(row: Any, form: Format | None = None) -> str:
    """Return the mean of a row of the summary for a sentence, with ≈ if it is approximate and † if it has a warning."""
    return cells.mean(_as_mapping(row), form).text


def _as_mapping(row: Any) -> Row:
    return dict(row.to_dict() if isinstance(row, pd.Series) else row._asdict())


def _marks(evidence: Any) -> list[Mark]:
    if evidence is None:
        return []
    if isinstance(evidence, str):
        return [Mark(evidence)]
    if isinstance(evidence, list):
        return list(dict.fromkeys(mark for one in evidence for mark in _marks(one)))
    if isinstance(evidence, pd.DataFrame):
        return [marks.of_frame(evidence, kind) for kind in marks.KINDS if (evidence["evidence"] == kind).any()]
    return [marks.of_row(_as_mapping(evidence))]


def _paragraphs(parts: Iterable[Part]) -> Iterator[Html]:
    for part in parts:
        if isinstance(part, Html):
            yield part
        elif isinstance(part, str):
            yield say(part) if part else Html()
        elif part is not None:
            yield from _paragraphs(part)


def passage(*parts: Part) -> Html:
    """Return paragraphs in a row. A part is a text, a paragraph from `say`, or a list of those; None is left out."""
    return Html("\n").join(filter(None, _paragraphs(parts)))


def box(title: str, *parts: Part, kind: str = "note") -> Html:
    """Return a titled box around the parts, which are as for `passage`."""
    return render("box", title=title, content=passage(*parts), kind=kind)


def takeaway(*parts: Part) -> Html:
    """Return the box with a chapter's findings. The book shows it first if its cell has the tag "show-first"."""
    return box("Takeaway", *parts, kind="tip")
