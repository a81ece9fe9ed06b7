"""`inferbook run`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from inferbook import project
from inferbook.cli import options
from inferbook.errors import InputError
from inferbook.spec.spelling import readable
from inferbook.texts import counted, one_line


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
    slurm: options.Slurm = False,
    sbatch: options.Sbatch = None,
    hours: options.Hours = None,
    skip_node_check: options.SkipNodeCheck = False,
    url: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Benchmark a server that is already running.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="With --url: the server's name in the results.")] = None,
    served_model: Annotated[str | None, typer.Option(metavar="ID", help="With --url: the model to request.")] = None,
    tokenizer: Annotated[str | None, typer.Option(metavar="ID|DIR", help="With --url: the model's tokenizer.")] = None,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Run an experiment's benchmarks, except those already stored. Exits 1 if a run failed or could not start."""
    from inferbook.analysis import verdict
    from inferbook.cli import launch
    from inferbook.spec.experiment import load_all
    from inferbook.sweep.options import Options
    from inferbook.sweep.remote import RunningServer

    if url is not None and (slurm or dry_run or evict or set_power_caps):
        raise InputError("--url starts no server, so --slurm, --dry-run, --evict and --set-power-caps do not apply.")
    if url is None and (name or served_model or tokenizer):
        raise InputError("--name, --served-model and --tokenizer describe a running server. Give its --url.")
    sweep_options = Options.from_flags(options.mode(fresh, retry_failed), engine, evict, set_power_caps, hours)
    selected = launch.checked_selection(load_all(file), only or [])
    sweep = launch.new_sweep(options.results_folder(results), project.find(), sweep_options, slurm, sbatch)
    if dry_run:
        _show([item.describe() for item in sweep.preview(selected)], json)
        return
    with sweep:
        if url is None:
            items = launch.prepare(sweep, selected, yes, "never" if skip_node_check else "if large")
            runs = launch.run_directly(sweep, items)
        else:
            server = RunningServer(url, name, served_model, tokenizer)
            runs = launch.run_on_running_server(sweep, selected, server, configuration_stated=bool(only))
    failed = sum(verdict.status(run) != "ok" for run in runs)
    if json:
        options.print_json([verdict.describe(run) for run in runs])
    else:
        print(f"Measured {counted(len(runs), 'new run')}, {failed} with failures. Results are in {sweep.store.path}.")
    raise typer.Exit(1 if failed or sweep.faulted else 0)


def _show(items: list[dict[str, Any]], json: bool) -> None:
    """Print a dry run: as JSON, or as commands that a shell can run."""
    if json:
        options.print_json(items)
        return
    for item in items:
        skipped = f" (skipped here: {item['skipped']})" if item["skipped"] else ""
        print(one_line(f"# {readable(item['name'])}{skipped}"))
        variables = [f"{name}={shlex.quote(value)}" for name, value in item["env"].items()]
        for command in (item["command"], *item["further_commands"]):
            print(" ".join([*variables, shlex.join(command)]))
        print()
    print(f"# {counted(len(items), 'configuration')}. This was a dry run, so nothing was started.")
