"""`inferbook import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inferbook.cli import options
from inferbook.errors import InputError
from inferbook.texts import counted

if TYPE_CHECKING:
    from inferbook.spec.layout import Layout

_OldName = Annotated[str | None, typer.Option(hidden=True)]


def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Result files, logs, or folders of them.")],
    source: Annotated[str | None, typer.Option(help="Who published them, for the report to cite.")] = None,
    model: Annotated[str | None, typer.Option(help="The model's name or Hugging Face id.")] = None,
    gpu: Annotated[str | None, typer.Option(help="The kind of GPU, such as h200.")] = None,
    gpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many GPUs served the model.")] = None,
    quantization: Annotated[str | None, typer.Option(help="The format of the weights, such as fp8.")] = None,
    parallelism: Annotated[str | None, typer.Option(help="How the GPUs were used, such as tp2.")] = None,
    engine: Annotated[str | None, typer.Option(help="The engine and its version.")] = None,
    flags: Annotated[str | None, typer.Option(help="The server's flags.")] = None,
    input_len: Annotated[int | None, typer.Option(min=1, metavar="N", help="Tokens in each prompt.")] = None,
    output_len: Annotated[int | None, typer.Option(min=1, metavar="N", help="Output tokens per request.")] = None,
    num_prompts: Annotated[int | None, typer.Option(min=1, metavar="N", help="Requests sent in each run.")] = None,
    results: options.Results = None,
    json: options.Json = False,
    weights: _OldName = None,
    layout: _OldName = None,
) -> None:
    """Import benchmark results from elsewhere, as published evidence. The options add what the files do not state."""
    from inferbook.analysis import imports
    from inferbook.importers.fields import plain
    from inferbook.importers.ingest import import_all
    from inferbook.store.folder import Store
    from inferbook.store.imported import Facts

    flag = "--parallelism" if parallelism else "--layout"
    parsed = _parse_parallelism(flag, parallelism or layout, gpus)
    given = Facts(
        source=plain(source),
        model=plain(model),
        gpu=plain(gpu),
        gpus=parsed.gpus if parsed else gpus,
        weights=plain((quantization or weights or "").lower()),
        layout=plain(parsed),
        engine=plain(engine),
        flags=plain(flags),
        input_len=input_len,
        output_len=output_len,
        requests=num_prompts,
    )
    store = Store(options.results_folder(results))
    outcome = import_all(paths, given, store)
    for file, reason in outcome.refused:
        print(f"refused {str(file)!r}: {reason}", file=sys.stderr)
    items = [imports.describe(run) | {"new": run.id in outcome.new} for run in outcome.found.values()]
    for run in outcome.found.values():
        for warning in imports.warnings(run):
            print(f"warning: {run.file!r}: {warning.text}", file=sys.stderr)
    if json:
        options.print_json(items)
    else:
        with_failures = sum(item["status"] != "ok" for item in items)
        imported = f"Imported {counted(len(outcome.new), 'new run')} into {store.path}, as published evidence."
        print(
            f"{imported if outcome.new else 'Nothing new was imported.'} "
            f"{counted(len(items), 'run')} found, {with_failures} with failures; {len(outcome.refused)} refused."
        )
    # A folder may hold anything. A file that was named and gave nothing is a mistake.
    gave_nothing = {file for file, _ in outcome.refused} - outcome.read
    if not items or gave_nothing.intersection(paths):
        raise typer.Exit(InputError.exit_code)


def _parse_parallelism(flag: str, text: str | None, gpus: int | None) -> "Layout | None":
    from inferbook.spec.layout import Layout

    if not text:
        return None
    try:
        layout = Layout.parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if gpus not in (None, layout.gpus):
        raise InputError(f"{flag} {text} takes {layout.gpus} GPUs, and --gpus says {gpus}.")
    return layout
