"""`inferbook refit`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inferbook import project
from inferbook.cli import options, text
from inferbook.errors import InputError
from inferbook.sizing.speed import accuracy, fit, intervals
from inferbook.texts import counted


def refit(
    table: Annotated[Path | None, Argument(help="A CSV of benchmarks. [default: results/published]")] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help=f"Where to write. [default: the project's {fit.NAME}]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Fit the throughput and latency model to benchmark results, and report its cross-validated error."""
    from inferbook.analysis import speed_points
    from inferbook.sizing.speed import fitting
    from inferbook.store.files import write_file

    output = output or fit.own_file()
    if output.exists() and output.name != fit.NAME:
        raise InputError(f"--output: {output} exists. Only a file named {fit.NAME} is replaced.")
    root = project.find() or project.TEMPLATE
    found = speed_points.read(table or root / project.PUBLISHED)
    for reason, lines in found.skipped.items():
        print(f"Skipping {counted(lines, 'line')}: {reason}", file=sys.stderr)
    left_out = "source" if fitting.by_source(found.points) else "model"
    print(
        f"Fitting {len(found.points):,} benchmarks, and cross-validating by leaving out each {left_out}.",
        file=sys.stderr,
    )
    made = fitting.refit(found.points)
    write_file(output, made.as_text().encode())
    errors = {figure: accuracy.by_subset(some) for figure, some in fitting.judged(found.points, made).items()}
    if json:
        options.print_json({figure: _as_json(by_subset) for figure, by_subset in errors.items()})
        return
    for figure, title in accuracy.FIGURE_TITLES.items():
        if figure in errors:
            _show(f"{title}, on held-out {left_out}s", errors[figure])
    print(f"Wrote the fitted model to {output}.")


def _as_json(by_subset: Mapping[str, accuracy.Accuracy]) -> dict[str, object]:
    subsets = {name: one._asdict() for name, one in by_subset.items()}
    return subsets.pop(intervals.ANY) | {"subsets": subsets}


def _show(title: str, by_subset: Mapping[str, accuracy.Accuracy]) -> None:
    rows = [(title.upper(), "BENCHMARKS", "MEDIAN ERROR", "90TH PERCENTILE", "INSIDE THE 80% INTERVAL")]
    for name, one in by_subset.items():
        rows.append(
            (accuracy.SUBSETS[name], f"{one.points:,}", f"{one.median:.1%}", f"{one.p90:.0%}", f"{one.coverage:.0%}")
        )
    text.table(rows)
    print()
