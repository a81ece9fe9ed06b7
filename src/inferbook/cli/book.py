"""`inferbook init` and `inferbook book`."""

from pathlib import Path
from typing import Annotated

import typer

from inferbook import project
from inferbook.cli import options
from inferbook.errors import InferbookError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    blank: Annotated[bool, typer.Option("--blank", help="Leave out inferbook's own chapters and runs.")] = False,
) -> None:
    """Create a project folder with the experiments, notebooks and results that inferbook ships."""
    project.init(folder, blank)
    if blank:
        print(f"Created {folder}. Change into it, put your models into experiments/mine.yml, and run `inferbook book`.")
    else:
        print(f"Created {folder}. Change into it and run `inferbook book` to benchmark this machine.")
        print("To build the report from the shipped results alone, run `inferbook book --no-measure`.")


def book(
    measure: Annotated[bool, typer.Option(help="Run the missing benchmarks, or use only stored runs.")] = True,
    only: options.Only = None,
    results: options.Results = None,
    prices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Server and API prices. [default: experiments/prices.yml]")
    ] = None,
    fresh: options.Fresh = False,
    retry_failed: options.RetryFailed = False,
    engine: options.Engine = None,
    evict: options.Evict = False,
    set_power_caps: options.SetPowerCaps = False,
    slurm: options.Slurm = False,
    sbatch: options.Sbatch = None,
    hours: options.Hours = None,
    skip_node_check: options.SkipNodeCheck = False,
    yes: options.Yes = False,
) -> None:
    """Run the benchmarks that this machine has not run yet, and build the HTML report in _build/html."""
    from inferbook.book.build import Book

    report = Book(project.root(), options.results_folder(results), prices.resolve() if prices else None)
    trouble = None
    if measure:
        from inferbook.cli.book_sweep import measure_book
        from inferbook.cli.launch import new_sweep
        from inferbook.sweep.options import Options

        sweep_options = Options.from_flags(options.mode(fresh, retry_failed), engine, evict, set_power_caps, hours)
        with new_sweep(report.results, report.root, sweep_options, slurm, sbatch) as sweep:
            trouble = measure_book(report, sweep, only or [], yes, skip_node_check)
    try:
        print(f"The report is at {report.build()}")
    except (InferbookError, OSError) as error:
        if trouble:
            raise InferbookError(f"{trouble}\nThe report could not be built either: {error}") from None
        raise
    if trouble:
        raise trouble
