"""Other people's figures, from the cited tables under results/published/."""

import csv
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from inferbook.errors import InputError, suggest
from inferbook.store.records import Record

R = TypeVar("R", bound=Record)


class Source(Record):
    id: str
    title: str
    short: str
    hardware: str
    unstated: str


class Figure(Record):
    """One figure. A setting that its source does not state is None."""

    source: str
    section: str
    model: str | None = None
    weights: str | None = None
    layout: str | None = None
    speculation: str | None = None
    gpus: int | None = None
    case: str | None = None  # the source's own description, where the settings do not identify the configuration
    metric: Literal["tok_s", "kv_tokens", "failed_share", "monthly_cost", "cost_per_million_tokens"]
    workload: str | None = None
    value: float = Field(ge=0, allow_inf_nan=False)
    qualifier: Literal["about", "nearly"] | None = None
    note: str | None = None


def _read(model: type[R], path: Path) -> list[R]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file)
            return [model.model_validate({k: v for k, v in row.items() if v}) for row in rows if any(row.values())]
    except ValidationError as invalid:
        error = invalid.errors()[0]
        remedy = "Keep the shipped header, with commas between the columns."
        raise InputError(f"{path}:{rows.line_num}: {error['loc'][0]}: {error['msg']}. {remedy}") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read: {error}. It must be CSV in UTF-8.") from None


def load(folder: Path) -> tuple[dict[str, Source], list[Figure]]:
    sources = {source.id: source for source in _read(Source, folder / "sources.csv")}
    figures = _read(Figure, folder / "figures.csv")
    for unknown in {figure.source for figure in figures} - set(sources):
        raise InputError(f"{folder / 'figures.csv'}: '{unknown}' is not in sources.csv. {suggest(unknown, sources)}")
    return sources, figures
