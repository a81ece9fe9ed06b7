"""Arguments in, text or JSON out. Each command imports what it needs, so that start-up stays quick."""

import signal
import sys
from collections.abc import Callable

import typer

from inferbook.cli import book, compare, doctor, imports, plan, results, run, sizing
from inferbook.errors import InferbookError

app = typer.Typer(
    help="Measure self-hosted LLM inference with vLLM, and build the report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(book.init, book.book, doctor.doctor, run.run, results.runs, compare.compare, results.publish, imports.import_),
    *sizing.COMMANDS,
    plan.plan,
)
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app()
    except InferbookError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
