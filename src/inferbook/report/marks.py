"""The evidence rule, in one place: every figure shows whether it is measured, published or predicted."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from inferbook.errors import InputError, suggest

KINDS = ("measured", "published", "predicted")
Row = Mapping[Hashable, Any]
_MOST_NAMED = 2
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class Mark:
    """A kind of evidence, with a link to the runs or the source behind a figure."""

    kind: str
    link: str | None = None
    source: str | None = None
    problems: str | None = None
    caveats: str | None = None  # of a published figure
    inferred: str | None = None  # the settings that its source does not state
    several: str | None = None  # for figures from several sources: the links of each, as a JSON object

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"'{self.kind}' is not a kind of evidence. {suggest(str(self.kind), KINDS)}")

    @property
    def entry(self) -> str:
        """The address of its source in the bibliography."""
        return f"#{anchor(self.source)}"


@dataclass(frozen=True)
class Citation:
    """A source of the published figures in a table or chart."""

    source: str
    links: list[str]  # its files, or else its entry in the bibliography
    caveats: str  # those of all its figures
    partial_caveats: str  # those of only some


def anchor(source: str | None) -> str:
    """Return the id of a source's entry in the bibliography, or with None that of the whole list.

    `book.source_links` points links to these ids at the page that holds them.
    """
    return "source-" + re.sub(r"\W+", "-", source.lower()).strip("-") if source else "all-sources"


def published_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that cite a source. Without an `evidence` column, those are all that name one."""
    rows = frame.reindex(columns=["evidence", "source", "link", "note"])
    return rows[rows["evidence"] == "published"] if "evidence" in frame else rows.dropna(subset="source")


def citations(frame: pd.DataFrame) -> list[Citation]:
    """Return each source of the frame's published rows. A caveat that several of its rows have is given once."""
    found = []
    for source, some in published_rows(frame).groupby("source", sort=False):
        notes = [_SENTENCE_END.split(note) if pd.notna(note) else [] for note in some["note"].unique()]
        sentences = dict.fromkeys(sentence for note in notes for sentence in note)
        shared = [sentence for sentence in sentences if all(sentence in note for note in notes)]
        others = [sentence for sentence in sentences if sentence not in shared]
        links = list(some["link"].dropna().unique()) or [f"#{anchor(str(source))}"]
        found.append(Citation(str(source), links, " ".join(shared), " ".join(others)))
    return found


def of_frame(frame: pd.DataFrame, kind: str) -> Mark:
    """Return the mark of all of a frame's figures of one kind. It leads to their source, or to a list of them."""
    if kind != "published":
        return Mark(kind)
    rows = published_rows(frame)
    sources, links = rows["source"].unique(), rows["link"].unique()
    if len(sources) != 1 or pd.isna(sources[0]):
        cited = {one.source: one.links for one in citations(frame)}
        return Mark(kind, several=json.dumps(cited, ensure_ascii=False) if cited else None)
    return Mark(kind, links[0] if len(links) == 1 and pd.notna(links[0]) else None, str(sources[0]))


def inferred(row: Row) -> str | None:
    """Return the settings of a row that we inferred, because its source does not state them."""
    settings: str | None = field(row, "inferred")
    if settings and field(row, "speculative") == "none":
        return settings.replace("speculative decoding", "no speculative decoding")
    return settings or None


def inferred_sentence(frame: pd.DataFrame) -> str:
    """Return which settings we inferred in a frame's rows, or an empty string. Few configurations are named."""
    if "inferred" not in frame:
        return ""
    names = defaultdict[str, dict[str, None]](dict)
    rows = frame.reindex(columns=["inferred", "speculative", "title", "label"]).dropna(subset="inferred")
    for row in rows.drop_duplicates().to_dict("records"):
        settings = inferred(row)
        if settings:
            names[settings][" ".join(filter(None, [field(row, "title"), field(row, "label")]))] = None
    parts = []
    for settings, some in names.items():
        which = ", ".join(some) if len(some) <= _MOST_NAMED else f"{len(some)} configurations"
        parts.append(f"{settings} ({which})" if which else settings)
    return f"Inferred by us, and not stated by the source: {'; '.join(parts)}." if parts else ""


def field(row: Row, name: Hashable) -> Any:
    """Return a cell of a row, or None if it is NA or the row has no such column."""
    value = row.get(name)
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def of_row(row: Row, name_machine: bool = False) -> Mark:
    """Return the mark of a row of the results table. A published row always names its source."""
    source = field(row, "source")
    if row["evidence"] == "measured" and field(row, "power_cap_w") and not field(row, "capped"):
        source = f"{source}, at {row['power_cap_w']} W"
    named = name_machine or row["evidence"] != "measured"
    caveats = field(row, "note") if row["evidence"] == "published" else None
    link, problems = field(row, "link"), field(row, "problems")
    return Mark(row["evidence"], link, source if named else None, problems, caveats, inferred(row))


def require(frame: pd.DataFrame, evidence: object) -> None:
    """Refuse figures that do not say what kind of evidence they are."""
    if not evidence and "evidence" not in frame and any(map(pd.api.types.is_float_dtype, frame.dtypes)):
        raise InputError(
            "These figures do not say whether they are measured, published or predicted. "
            "Keep the frame's `evidence` column, or pass evidence='predicted'."
        )
