"""The data behind a table or chart, as CSV at full precision."""

import pandas as pd

from inferbook import sheets

MIME_TYPE = "text/csv"
# Columns of the results table that steer the report, and say nothing to someone with a spreadsheet.
_INTERNAL = ["deployment", "local", "family", "capped", "unstated", "rankable"]


def csv(frame: pd.DataFrame) -> str:
    """Return a frame's rows as CSV that a spreadsheet opens safely, without the columns that are wholly empty."""
    table = frame.drop(columns=_INTERNAL, errors="ignore").dropna(axis="columns", how="all")
    names = [str(name) for name in table.columns]
    rows = table.to_numpy(dtype=object, na_value=None).tolist()  # type: ignore[arg-type]
    return sheets.text([dict(zip(names, row, strict=True)) for row in rows]).replace("\r\n", "\n")


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with any named index as columns, and with plain names for the columns."""
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = frame.reset_index(level=named_levels) if named_levels else frame
    if isinstance(table.columns, pd.MultiIndex):
        table = table.set_axis([" ".join(map(str, names)).strip() for names in table.columns], axis="columns")
    return table.reset_index(drop=True)
