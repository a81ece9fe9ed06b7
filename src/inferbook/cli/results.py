"""`inferbook runs` and `inferbook publish`."""

from pathlib import Path
from typing import Annotated

import typer

from inferbook import project
from inferbook.cli import listing, options
from inferbook.errors import InputError
from inferbook.spec.spelling import readable
from inferbook.texts import counted


def runs(
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the runs are. [default: the local and shipped runs]")
    ] = None,
    only: options.Only = None,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with the columns of the results table.")] = False,
) -> None:
    """List the measured and imported runs, with their throughput, failures and warnings.

    TOK/S counts output tokens, or prompt tokens for a prefill workload. REPEAT counts from 0.
    """
    from inferbook.analysis import columns, inventory, selection
    from inferbook.store.folder import Store

    if results and not results.is_dir():
        raise InputError(f"--results: {results} is not a folder.")
    if json and csv:
        raise InputError("Give --json or --csv, not both.")
    folders = [results] if results else [project.root() / project.SHIPPED, project.root() / project.LOCAL]
    damage: list[InputError] = []
    listed = inventory.every_run([Store(folder) for folder in folders], damage, describe_fully=bool(csv or only))
    chosen = {one.run_id for one in selection.select([one for one, _ in listed], only or [])}
    listed = [(one, item) for one, item in listed if one.run_id in chosen]
    if csv:
        print(columns.csv(listed), end="")
    elif json:
        options.print_json([item for _, item in listed])
    elif listed:
        listing.print_runs(listed, (project.find() or Path.cwd()) / project.SHIPPED)
    else:
        print("No runs are stored. `inferbook run` measures some, and `inferbook import` adds them from files.")
    if damage:
        raise InputError("\n".join(["These files could not be read, and are left out of the list:", *map(str, damage)]))


def publish(
    file: Annotated[Path, typer.Argument(help="The experiment file whose runs to publish, or a folder of such files.")],
    only: options.Only = None,
    results: options.Results = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs; move nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Move the local runs that the report shows into results/shipped, without host names and paths."""
    from inferbook.analysis import evidence, measured, verdict
    from inferbook.hardware.occupancy import hold_store
    from inferbook.measure.audit import require_consistent
    from inferbook.spec.experiment import load_all, select
    from inferbook.store import publish as mover
    from inferbook.store.folder import Store

    root, experiments = project.root(), load_all(file)
    local, shipped = Store(options.results_folder(results)), Store(root / project.SHIPPED)
    if local.path == shipped.path.resolve():
        raise InputError("--results: these runs are already published. Give the folder of the local ones.")
    chosen = [configuration for _, configuration in select(experiments, only or [])]
    stored = evidence.stored_runs([shipped, local])
    current = [one.stored for one in evidence.of_experiments(experiments, stored, measured.sources(stored))]
    wanted = [one for one in current if one and one.store is local and (one.configuration in chosen or not only)]
    moving = list({one.run.id: one.run for one in wanted}.values())
    if not moving:
        raise InputError(f"{local.path} holds no run of these configurations. `inferbook runs` lists what is stored.")
    for run in moving:
        require_consistent(local, run)
    if dry_run:
        mover.check(moving)
    else:
        with hold_store(local.path):
            mover.publish(moving, local, shipped)
    if json:
        options.print_json([verdict.describe(run) for run in moving])
        return
    print(*(f"{run.id}  {readable(run.configuration)}  {readable(run.workload)}" for run in moving), sep="\n")
    print(f"{counted(len(moving), 'run')} {'would move' if dry_run else 'moved'} to {project.SHIPPED}.")
