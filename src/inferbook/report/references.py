"""The bibliography: an entry for each source, to which the "published" marks lead."""

from collections import defaultdict

import pandas as pd

from inferbook.report import formats, marks
from inferbook.report.rendering import render
from inferbook.report.tables import Table

_HEADINGS = {
    "article": "Articles",
    "repository": "Benchmark repositories",
    "file": "Server logs and other single files",
    "imported": "Imported runs",
}


def bibliography(sources: pd.DataFrame) -> Table:
    """Return the rows of `provenance.bibliography` as a list of references, under a heading for each kind."""
    entries = defaultdict(list)
    for row in sources.astype(object).where(sources.notna(), None).to_dict("records"):
        entries[row["kind"]].append(
            row
            | {
                "anchor": marks.anchor(row["source"]),
                "links": (row["links"] or "").split(),
                "figures": formats.count(row["figures"], "figure") if row["figures"] else None,
            }
        )
    groups = {heading: entries[kind] for kind, heading in _HEADINGS.items() if entries[kind]}
    return Table(render("bibliography", anchor=marks.anchor(None), groups=groups), sources)
