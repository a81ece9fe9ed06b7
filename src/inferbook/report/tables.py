"""`show`: a DataFrame as a table of the report, with its evidence marks and its CSV."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from inferbook.errors import InputError, suggest
from inferbook.report import cells, data, marks
from inferbook.report.cells import Cell, Format
from inferbook.report.marks import Mark, Row
from inferbook.report.passages import passage
from inferbook.report.rendering import Html, render


@dataclass(frozen=True, repr=False)
class Table:
    """A notebook's output. The book turns its CSV into a download, and nbval compares it."""

    html: Html
    frame: pd.DataFrame

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/html": str(self.html), data.MIME_TYPE: data.csv(self.frame)}

    def __repr__(self) -> str:
        return "<Table>"


@dataclass(frozen=True)
class _Column:
    name: Hashable
    heading: str
    numeric: bool
    spread: bool  # it stands for one value of `across`, and not for a column of the frame
    mark: Mark | None


def show(
    frame: pd.DataFrame,
    columns: Mapping[Any, str] | None = None,
    *,
    formats: Mapping[Any, Format] | None = None,
    by: str | None = None,
    across: str | None = None,
    evidence: str | Mapping[Any, str] | None = None,
    caption: str = "",
    folded: str = "",
    empty: str = "",
) -> Table | Html:
    """Return a frame as a table with evidence marks, and with all of the frame as its CSV.

    `columns` maps the columns to show to their headings. `formats` maps columns to a format such as ".0%", or to a
    function. `by` names a column whose values head groups of rows.

    `across` is for rows of the summary: each value of that column (each workload, or each metric) becomes a column of
    means. `columns` and `formats` may then name those values.

    `evidence` is needed unless the frame has that column. It is one kind for the whole table, or a kind for each
    column. `folded` is a title under which the table starts closed. `empty` stands in place of a table without rows.
    """
    frame = data.flat(frame)
    if frame.empty:
        return passage(empty)
    marks.require(frame, evidence)
    shown = _columns(frame, columns, across, evidence)
    rows: list[Row] = list(frame.to_dict("records"))
    name_machine = len({marks.of_row(row, True).source for row in rows if row.get("evidence") == "measured"}) > 1

    groups = defaultdict(list)
    for line in _lines(rows, shown, by, across):
        heading = marks.field(line[0], by) if by else None
        drawn = [_cell(line, column, formats or {}, across, name_machine) for column in shown]
        groups[heading].append(_with_inferred(drawn, line, shown, across))
    has_means = across or any(column.name == "mean" for column in shown)
    legend = " ".join(filter(None, [caption, cells.legend(rows) if has_means else ""]))
    mark = marks.of_frame(frame, evidence) if isinstance(evidence, str) else None
    cited = _cited(frame, shown, mark)
    html = render("table", columns=shown, groups=groups, mark=mark, legend=legend, folded=folded, cited=cited)
    return Table(html, frame)


def _cited(frame: pd.DataFrame, shown: Sequence[_Column], mark: Mark | None) -> list[marks.Citation]:
    """Return the sources to list beneath a table: those that its marks do not lead to, and those with caveats."""
    shared = [one for one in (mark, *(column.mark for column in shown)) if one and one.kind == "published"]
    if not shared and "evidence" not in frame:
        return []
    names = {column.name for column in shown}
    cited = marks.citations(frame)
    if "evidence" not in names and len(cited) > 1:
        return cited
    return [] if "note" in names else [one for one in cited if one.caveats or one.partial_caveats]


def _with_inferred(drawn: list[Cell], line: Sequence[Row], shown: Sequence[_Column], across: str | None) -> list[Cell]:
    """Say once which settings we inferred: beneath the configuration, or beneath each figure if those differ."""
    inferred = [marks.inferred(row) for row in line]
    names = [column.name for column in shown]
    if not any(inferred) or "inferred" in names:
        return drawn
    if len(set(inferred)) > 1:
        notes = {row[across]: settings for row, settings in zip(line, inferred, strict=True)}
    else:
        notes = {next((name for name in ("label", "setup", "configuration") if name in names), names[0]): inferred[0]}
    for position, name in enumerate(names):
        cell = drawn[position]
        if notes.get(name):
            drawn[position] = replace(cell, note="; ".join(filter(None, [cell.note, f"inferred: {notes[name]}"])))
    return drawn


def _columns(
    frame: pd.DataFrame,
    headings: Mapping[Any, str] | None,
    across: str | None,
    evidence: str | Mapping[Any, str] | None,
) -> list[_Column]:
    if headings is None:
        names = ["title", "label", "evidence"] if across else frame.columns
        headings = {name: str(name) for name in names}
    headings = dict(headings)
    unknown = [name for name in headings if name not in frame.columns]
    if unknown and not across:
        raise InputError(f"show: the frame has no column '{unknown[0]}'. {suggest(str(unknown[0]), map(str, frame))}")
    if "evidence" in frame and "evidence" not in headings and not evidence:
        of_the_frame = {name: heading for name, heading in headings.items() if name in frame.columns}
        headings = of_the_frame | {"evidence": "Evidence"} | headings
    if across and not unknown:
        headings |= {value: str(value) for value in frame[across].dropna().unique()}
    kinds = evidence if isinstance(evidence, Mapping) else {}
    return [
        _Column(
            name=name,
            heading=heading,
            numeric=name not in frame.columns or pd.api.types.is_any_real_numeric_dtype(frame[name]),
            spread=name not in frame.columns,
            mark=marks.of_frame(frame, kinds[name]) if name in kinds else None,
        )
        for name, heading in headings.items()
    ]


def _lines(rows: Sequence[Row], columns: Sequence[_Column], by: str | None, across: str | None) -> list[list[Row]]:
    """The rows that make up each line of the table: one, or with `across` one for each of its values."""
    if not across:
        return [[row] for row in rows]
    keys = ["deployment", by, *(column.name for column in columns if not column.spread)]
    lines = defaultdict(list)
    for row in rows:
        lines[tuple(marks.field(row, key) for key in keys)].append(row)
    for line in lines.values():
        values = [row[across] for row in line]
        if len(set(values)) < len(values):
            raise InputError(
                f"show: several rows have the same {across} and would share a cell. "
                "Keep one metric and workload for each, or show the column that tells them apart."
            )
    return list(lines.values())


def _cell(
    line: Sequence[Row], column: _Column, formats: Mapping[Any, Format], across: str | None, name_machine: bool
) -> Cell:
    form = formats.get(column.name)
    if column.spread:
        row = next((row for row in line if row[across] == column.name), {})
        return cells.mean(row, form or formats.get("mean"))
    if column.name == "evidence":
        return Cell(mark=marks.of_row(line[0], name_machine))
    if column.name == "mean":
        return cells.mean(line[0], form)
    return cells.plain(line[0], column.name, form)
