"""Other people's figures: the cited tables under results/published/, which all share one schema."""

import hashlib
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, RootModel

from inferbook.errors import InputError, suggest
from inferbook.project import read_text
from inferbook.spec.layout import Layout
from inferbook.spec.settings import LayoutName, Lower
from inferbook.store import csv_table, published_format1
from inferbook.store.csv_table import Line
from inferbook.store.observation import Observation, parallelism_columns
from inferbook.store.records import Record

FIGURES = "figures"  # the table that the chapters on model families draw on
SPEEDS = "speeds"  # the table that the speed model is fitted to
_NOT_FIGURES = ("sources", "claims", "credits", "caveats")


Whole = Annotated[PositiveInt, BeforeValidator(csv_table.whole_number)]
Count = Annotated[NonNegativeInt, BeforeValidator(csv_table.whole_number)]
Number = Annotated[NonNegativeFloat, Field(allow_inf_nan=False), BeforeValidator(csv_table.decimal_number)]
LoadKind = Literal["closed_loop", "burst", "open_loop", "single", "prefill", "decode_only", "steady_window"]
Link = Annotated[str, Field(pattern=r"^https?://")]


class Source(Record):
    """A line of sources.csv: an article or a repository that figures are taken from."""

    id: str
    title: str
    short: str
    hardware: str
    unstated: str
    link: Link | None = None
    author: str | None = None
    date: str | None = None  # in words, as the source shows it


class Claim(Record):
    """A line of claims.csv: a figure that an article works out or asserts, in our words, and how to recompute it."""

    source: str
    section: str
    claim: str
    value: Annotated[Number, Field(gt=0)]
    unit: str
    tolerance: Number = 0.05  # wider where the claim is a word, such as "doubles", or rests on a predicted KV cache
    check: str = ""
    given: str = ""
    assumed: str = ""
    otherwise: str = ""
    otherwise_given: str = ""


class Credit(Record):
    """A line of credits.csv: whose work the project uses, and under which licence."""

    name: str
    use: str
    licence: str


class Caveat(Record):
    """A line of caveats.csv: a sentence that lines of figures refer to by its id."""

    id: str
    text: str


class _Description(Record):
    """The columns of a table of figures, apart from the figures themselves."""

    source: str
    section: str | None = None
    link: Link | None = None
    experiment: str | None = None
    model: Lower | None = None
    checkpoint: str | None = None
    checkpoint_gb: Number | None = None
    quantization: Lower | None = None
    parallelism: LayoutName | None = None
    tp: Whole | None = None
    pp: Whole | None = None
    dcp: Whole | None = None
    replicas: Whole | None = None
    speculative: Lower | None = None
    draft_tokens: Count | None = None
    kv_dtype: Lower | None = None
    engine: Lower | None = None
    engine_version: str | None = None
    gpu: str | None = None
    gpus: Whole | None = None
    power_cap_w: Whole | None = None
    context: Whole | None = None
    max_num_seqs: Whole | None = None
    max_num_batched_tokens: Whole | None = None
    gpu_memory_utilization: Annotated[Number, Field(gt=0, le=1)] | None = None
    prefix_caching: bool | None = None
    variant: str | None = None
    workload: str | None = None
    workload_kind: Annotated[LoadKind, BeforeValidator(str.lower)] | None = None
    input_len: Count | None = None
    output_len: Whole | None = None
    concurrency: Whole | None = None
    requests: Whole | None = None
    rate: Annotated[Number, Field(gt=0)] | None = None
    repeat: Count | None = None
    qualifier: Annotated[Literal["about", "nearly"], BeforeValidator(str.lower)] | None = None
    use: Annotated[Literal["fit", "caution", "ratios", "energy"], BeforeValidator(str.lower)] | None = None
    caveats: str = ""
    baseline: str | None = None
    inferred: str | None = None
    note: str | None = None


class _Values(RootModel[dict[str, Number]]):
    """The figures of a line, by metric."""


# Lines that agree in these are taken for one deployment.
_DEPLOYMENT = {
    *("source", "model", "checkpoint", "quantization", "parallelism", "tp", "pp", "dcp", "replicas", "speculative"),
    *("draft_tokens", "kv_dtype", "engine", "engine_version", "gpu", "gpus", "power_cap_w", "max_num_seqs", "variant"),
}
# A line says the same as another whatever these hold.
_COMMENTS = {"section", "qualifier", "use", "caveats", "inferred", "note"}
# The figures that a line with the use `ratios` may have.
_RELATIVE = ("throughput_ratio", "ttft_ratio", "energy_ratio", "acceptance_rate", "acceptance_length")


def sources(folder: Path) -> dict[str, Source]:
    """Return the sources of a folder of published tables, by id."""
    return {source.id: source for source in csv_table.records(folder / "sources.csv", Source)}


def claims(folder: Path) -> list[Claim]:
    """Return the articles' claims, in the order of claims.csv."""
    return csv_table.records(folder / "claims.csv", Claim)


def credits(folder: Path) -> list[Credit]:
    """Return the lines of credits.csv."""
    return csv_table.records(folder / "credits.csv", Credit)


def caveats(folder: Path) -> dict[str, str]:
    """Return the sentences of caveats.csv by id. A folder need not have the file."""
    path = folder / "caveats.csv"
    return {caveat.id: caveat.text for caveat in csv_table.records(path, Caveat)} if path.exists() else {}


def read_folder(folder: Path, metrics: Collection[str]) -> list[Observation]:
    """Return the lines of every table of figures in a folder. `metrics` are the names that a figure may have."""
    files = tuple((path, read_text(path)) for path in sorted(folder.glob("[!.]*.csv")))
    return list(_read_files(folder, files, tuple(metrics)))


@lru_cache(maxsize=4)
def _read_files(folder: Path, files: tuple[tuple[Path, str], ...], metrics: tuple[str, ...]) -> list[Observation]:
    """The files' texts are part of the cache's key, so that an edited table is parsed again."""
    known = sources(folder)
    seen: dict[object, str] = {}
    tables = [path for path, _ in files if path.stem not in _NOT_FIGURES]
    return [observation for path in tables for _, observation in read_table(path, metrics, known, seen)]


def read_table(
    path: Path,
    metrics: Collection[str],
    known: Mapping[str, Source] | None = None,
    seen: dict[object, str] | None = None,
) -> list[tuple[str, Observation]]:
    """Return each line of one table, with its file and line number. A figure that stands twice is refused.

    `seen` carries the figures of other tables, and gains this one's.
    """
    known = known or {}
    seen = {} if seen is None else seen
    columns = [*_Description.model_fields, "metric", "value", *metrics, *published_format1.COLUMNS]
    sentences = caveats(path.parent)
    found = []
    for written in csv_table.lines(path, columns):
        line = Line(written.place, published_format1.upgrade(written.cells, path.stem))
        description = _with_caveats(line, sentences).parse(_Description)
        if path.stem == FIGURES and description.source not in known and not description.link:
            hint = suggest(description.source, known)
            raise InputError(f"{line.place}: '{description.source}' is not in sources.csv. {hint}")
        values = _values(line, metrics)
        _refuse_absolute_figures(line.place, description, values)
        _refuse_duplicates(line.place, description, values, seen)
        found.append((line.place, _observation(description, values, path.stem, known.get(description.source))))
    return found


def _with_caveats(line: Line, sentences: Mapping[str, str]) -> Line:
    """Add the sentence of each of the line's caveats to its note."""
    ids = line.cells.get("caveats", "").lower().replace(",", " ").split()
    if not ids:
        return line
    for name in ids:
        if name not in sentences:
            raise InputError(f"{line.place}: '{name:.40}' is not in caveats.csv. {suggest(name, sentences)}")
    note = " ".join([line.cells.get("note", ""), *(sentences[name] for name in ids)])
    return Line(line.place, line.cells | {"caveats": " ".join(ids), "note": note.strip()})


def _refuse_absolute_figures(place: str, line: _Description, values: Mapping[str, float]) -> None:
    absolute = [metric for metric in values if metric not in _RELATIVE]
    if line.use == "ratios" and absolute:
        raise InputError(
            f"{place}: the line is good only for ratios, but {absolute[0]} is an absolute figure. "
            "Give a ratio, such as throughput_ratio, and its `baseline`."
        )


def _values(line: Line, metrics: Collection[str]) -> dict[str, float]:
    """A line has one figure under `metric` and `value`, or a column for each metric."""
    cells = {name: text for name, text in line.cells.items() if name in metrics}
    if "metric" in line.cells or "value" in line.cells:
        for column in ("metric", "value"):
            if column not in line.cells:
                raise InputError(f"{line.place}: `{column}` is missing.")
        metric = line.cells["metric"].lower()
        if metric not in metrics:
            raise InputError(f"{line.place}: '{metric:.40}' is not a metric. {suggest(metric, metrics)}")
        cells[metric] = line.cells["value"]
    if not cells:
        raise InputError(f"{line.place}: there is no figure. Fill `metric` and `value`, or a column such as ttft_ms.")
    return Line(line.place, cells).parse(_Values).root


def _refuse_duplicates(place: str, line: _Description, values: Mapping[str, float], seen: dict[object, str]) -> None:
    said_of = tuple(line.model_dump(exclude=_COMMENTS).values())
    for metric in values:
        first = seen.setdefault((said_of, metric), place)
        if first != place:
            raise InputError(
                f"{place}: a duplicate of {first}, with the same {metric} for the same source, settings and load. "
                "Remove one, or number separate measurements in a `repeat` column."
            )


def _layout(line: _Description) -> Layout | None:
    if line.parallelism:
        return Layout.parse(line.parallelism)
    if line.tp or line.pp or line.replicas:
        return Layout(tp=line.tp or 1, pp=line.pp or 1, copies=line.replicas or 1)
    return None


def _observation(line: _Description, values: Mapping[str, float], dataset: str, source: Source | None) -> Observation:
    layout = _layout(line)
    deployment = f"{dataset} {line.model_dump_json(include=_DEPLOYMENT)}"
    columns: dict[str, Any] = {**line.model_dump(exclude={"qualifier"}), **parallelism_columns(layout)}
    if layout:
        columns["gpus"] = layout.gpus
    if source:
        columns |= {"source": source.short, "link": line.link or source.link}
    return Observation(
        **columns,
        evidence="published",
        dataset=dataset,
        deployment=hashlib.sha256(deployment.encode()).hexdigest()[:12],
        approximate=line.qualifier is not None,
        values=values,
    )
