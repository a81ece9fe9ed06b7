"""`inferbook doctor`."""

from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from inferbook import project
from inferbook.cli import options
from inferbook.texts import counted

# Scripts know these checks by the names on the left.
_TITLES = {"cards": "GPUs", "card": "model and memory", "use": "availability"}


def doctor(
    load: Annotated[bool, typer.Option(help="Stress the GPUs and start a tiny model. Installs vLLM.")] = True,
    only: options.Only = None,
    results: options.Results = None,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Check this machine's GPUs, compiler, memory, disk and access to checkpoints. Exits 1 if a check fails.

    It changes no setting.
    """
    from inferbook.spec.experiment import load_all, select
    from inferbook.store.folder import Store
    from inferbook.store.scrub import safe, safe_strings
    from inferbook.sweep.doctor import examine
    from inferbook.sweep.options import Options

    sweep_options = Options.from_flags(engine=engine)
    selected = select(load_all((project.find() or project.TEMPLATE) / "experiments"), only or [])
    checks = []
    for check in examine(selected, Store(options.results_folder(results)), sweep_options, load):
        checks.append(check)
        if not json:
            title = _TITLES.get(check.name, check.name)
            subject = title if check.gpu is None else f"GPU {check.gpu} {title}"
            remedy = f"\n{'':33}{check.remedy}" if check.remedy else ""
            print(safe(f"{check.status:9}{subject:24}{check.detail}{remedy}"), flush=True)
    counts = Counter(check.status for check in checks)
    if json:
        options.print_json(safe_strings([asdict(check) for check in checks]))
    else:
        finding = "This machine is not ready to benchmark" if counts["failed"] else "No check failed"
        tally = f"{counts['ok']} ok, {counted(counts['warning'], 'warning')}, {counts['failed']} failed"
        print(f"\n{finding}: {tally}, {counts['skipped']} skipped.")
    raise typer.Exit(1 if counts["failed"] else 0)
