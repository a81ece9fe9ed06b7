"""Arguments in, text or JSON out. Only the command that is called gets imported, so that start-up stays quick."""

import atexit
import gc
import keyword
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, NamedTuple

import typer

from inferbook.cli.help import PlainHelp
from inferbook.errors import InferbookError


class Command(NamedTuple):
    """One line of `inferbook --help`. The command is the function of its name in `module`."""

    name: str
    module: str
    summary: str
    old_name: str | None = None  # still works, but is not listed

    def function(self) -> Callable[..., None]:
        """Import the command's function. A name that is a Python keyword has an underscore after it."""
        name = f"{self.name}_" if keyword.iskeyword(self.name) else self.name
        function: Callable[..., None] = getattr(import_module(f"{__name__}.{self.module}"), name)
        return function


PANELS = {
    "Build the report": [
        Command("init", "book", "Create a project with the experiments and notebooks."),
        Command("book", "book", "Run the missing benchmarks and build the HTML report."),
    ],
    "Decide a purchase (no GPU needed)": [
        Command("decide", "decide", "Buy, rent or use an API: compare your quotes, and write a memo."),
        Command("plan", "plan", "Find the cheapest GPUs and parallelism that meet an SLO."),
        Command("predict", "predict", "Predict throughput, TTFT and TPOT for a model on a GPU."),
        Command("capacity", "capacity", "Count the concurrent requests that fit in the KV cache."),
        Command("cost", "cost", "Work out the cost per token, and break-even with an API."),
        Command("parallelism", "layouts", "Compare replicas with tensor parallelism on one server.", "layouts"),
        Command("stack", "layouts", "Fit several models on one GPU, shared or in MIG slices."),
        Command("room", "room", "Estimate a server's power, cooling and host requirements."),
        Command("finetune", "room", "Estimate the GPU memory for full or QLoRA fine-tuning."),
        Command("catalogue", "catalogue", "List the GPUs and models that these commands know."),
    ],
    "Benchmark a server": [
        Command("doctor", "doctor", "Check that this machine is ready to benchmark."),
        Command("run", "run", "Run an experiment's benchmarks and store the results."),
        Command("runs", "results", "List the stored benchmark runs."),
        Command("compare", "compare", "Test two sets of runs for a performance regression."),
    ],
    "Deploy and monitor": [
        Command("export", "export", "Write deployment files for Docker Compose or Kubernetes."),
        Command("production", "production", "Read real traffic, utilization and cost from Prometheus."),
    ],
    "Bring in and share results": [
        Command("import", "imports", "Add benchmark results that were measured elsewhere."),
        Command("publish", "results", "Prepare your runs for sharing, without host names or paths."),
        Command("refit", "refit", "Calibrate the predictions against benchmark results."),
    ],
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # slow to import

        print(f"inferbook {version('inferbook')}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Size, benchmark and price self-hosted LLM inference, and build a report from the results."""


def application(called: str = "", *, rich_help: bool = False) -> typer.Typer:
    """Return the command line, with only the command `called` if that is one, and otherwise with all commands.

    `rich_help` draws the help in panels. Typer would box and wrap usage errors too, so set it only to show help.
    """
    app = typer.Typer(
        callback=_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown" if rich_help else None,  # rich's own markup would swallow "[default: 1]"
    )
    listed = [(panel, command) for panel, commands in PANELS.items() for command in commands]
    matching = [(panel, command) for panel, command in listed if called in (command.name, command.old_name)]
    for panel, command in matching or listed:
        app.command(command.name, cls=PlainHelp, short_help=command.summary, rich_help_panel=panel)(command.function())
        if command.old_name:
            app.command(command.old_name, cls=PlainHelp, hidden=True)(command.function())
    return app


def main() -> None:
    """Run the command in `sys.argv`. An error of ours becomes one line on stderr and an exit code."""
    # Imports make many lasting objects. Searching them for cycles, then and at the exit, slows a quick command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    arguments = sys.argv[1:]
    shows_help = not arguments or "--help" in arguments
    if shows_help:
        from typer import rich_utils  # slow to import

        rich_utils.FORCE_TERMINAL = sys.stdout.isatty()  # otherwise typer writes colour codes into CI logs
    try:
        application(*arguments[:1], rich_help=shows_help)()
    except (InferbookError, OSError) as error:
        from inferbook.store.scrub import safe  # slow to import

        print(safe(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, InferbookError) else 1)
