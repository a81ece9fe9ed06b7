"""`inferbook run`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from inferbook import project
from inferbook.cli import options


def run(
    file: Annotated[Path, typer.Argument(help="An experiment file, or a folder of them.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the commands; start nothing.")] = False,
    only: options.Only = None,
    results: options.Results = None,
    fresh: options.Fresh = False,
    retry_failed: options.RetryFailed = False,
    engine: options.Engine = None,
    evict: options.Evict = False,
    set_power_caps: options.SetPowerCaps = False,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Measure what an experiment still lacks on this machine. Exits 1 if a run failed or a fault prevented one."""
    from inferbook.analysis import verdict
    from inferbook.cli.launch import prepare
    from inferbook.spec.experiment import load_all, select
    from inferbook.store.folder import Store
    from inferbook.sweep.runner import Sweep

    options.export(engine, evict, set_power_caps)
    cells = select(load_all(file), only or [])
    sweep = Sweep(Store(options.results_folder(results)), project.find())
    if dry_run:
        _show([step.describe() for step in sweep.preview(cells)], json)
        return
    with sweep:
        runs = sweep.run(prepare(sweep, cells, options.mode(fresh, retry_failed), yes))
    bad = sum(verdict.status(run) != "ok" for run in runs)
    if json:
        options.print_json([verdict.describe(run) for run in runs])
    else:
        print(f"{len(runs)} new runs in {sweep.store.path}, {bad} of them with failures")
    raise typer.Exit(1 if bad or sweep.faulted else 0)


def _show(steps: list[dict[str, Any]], json: bool) -> None:
    if json:
        options.print_json(steps)
        return
    for step in steps:
        skipped = f" (skipped here: {step['skipped']})" if step["skipped"] else ""
        variables = [f"{name}={shlex.quote(value)}" for name, value in step["env"].items()]
        commands = (" ".join([*variables, shlex.join(one)]) for one in (step["command"], *step["further_commands"]))
        print(f"# {step['name']}{skipped}", *commands, sep="\n", end="\n\n")
    print(f"# {len(steps)} configurations")
