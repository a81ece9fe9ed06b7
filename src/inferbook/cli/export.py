"""`inferbook export`."""

import shlex
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inferbook.cli import options, text, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.spec.spelling import readable
from inferbook.texts import counted

if TYPE_CHECKING:
    from inferbook.spec.experiment import Selected
    from inferbook.sweep.kustomize import Overlay
    from inferbook.sweep.service import Service

_PORT = 8000
_NAMES_SHOWN = 10
_LABELS = {
    "served_name": "Served name",
    "image": "Image",
    "replicas": "Replicas",
    "gpu_ids": "GPU ids",
    "context": "Longest request (tokens)",
    "reasoning_parser": "Reasoning parser",
    "tool_parser": "Tool parser",
}

# The panels of --help
_PRODUCTION = "Production"
_COMPOSE = "Compose only"


class Form(StrEnum):
    """What `export` can write."""

    COMPOSE = "compose"
    KUSTOMIZE = "kustomize"


def _gpu_ids(written: str) -> list[int]:
    return [typed.count_or_zero(word) for word in written.replace(",", " ").split()]


Production = Annotated[
    bool,
    typer.Option(
        "--production",
        help="For kustomize: production manifests. The options below imply it.",
        rich_help_panel=_PRODUCTION,
    ),
]
ServedName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model name that clients send.", rich_help_panel=_PRODUCTION)
]
Replicas = Annotated[int | None, option("--replicas", typed.count, "N", "Servers behind the router.", _PRODUCTION)]
Image = Annotated[
    str | None, typer.Option(metavar="NAME:TAG", help="The vLLM container image to use.", rich_help_panel=_PRODUCTION)
]
NoPrefixCaching = Annotated[
    bool, typer.Option("--no-prefix-caching", help="Turn the prefix cache off.", rich_help_panel=_PRODUCTION)
]
GpuIds = Annotated[
    object, option("--gpu-ids", _gpu_ids, "IDS", "The GPUs to use, as in 2,3. [default: from 0]", _COMPOSE)
]
Port = Annotated[
    int | None,
    typer.Option(min=1, max=65535, metavar="N", help=f"The API's port. [default: {_PORT}]", rich_help_panel=_COMPOSE),
]


def export(
    form: Annotated[Form, typer.Argument(metavar="compose|kustomize", case_sensitive=False, help="What to write.")],
    file: Annotated[Path | None, typer.Argument(help="An experiment file, or a folder. [default: experiments]")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = Path(
        "deploy"
    ),
    only: options.Only = None,
    engine: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The vLLM version, unless the experiment sets one.")
    ] = None,
    results: options.Results = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite existing files that differ.")] = False,
    production: Production = False,
    served_name: ServedName = None,
    replicas: Replicas = None,
    image: Image = None,
    no_prefix_caching: NoPrefixCaching = False,
    gpu_ids: GpuIds = None,
    port: Port = None,
    json: options.Json = False,
) -> None:
    """Write a Compose file that serves one configuration in production, or Kubernetes manifests for several."""
    from inferbook import project
    from inferbook.runtime.checkpoints import Checkpoints
    from inferbook.spec.experiment import load_all, select
    from inferbook.store.folder import Store
    from inferbook.sweep import compose, kustomize, service
    from inferbook.sweep.options import Options

    default_engine = Options.from_flags(engine=engine).engine
    chosen = service.ServiceOptions(served_name, replicas, image, not no_prefix_caching)
    file = file or project.root() / "experiments"
    selected = select(load_all(file), only or [])
    pins = Checkpoints(Store(options.results_folder(results)))

    if form is Form.KUSTOMIZE:
        if gpu_ids is not None or port:
            raise InputError("--gpu-ids and --port are for compose. Kubernetes assigns the GPUs, and its port is 8000.")
        for_production = production or chosen != service.ServiceOptions()
        overlays = kustomize.overlays(selected, pins, default_engine, chosen if for_production else None)
        written = [overlay for overlay in overlays if not overlay.skipped]
        if not written:
            raise InputError(f"Nothing can be exported: {readable(overlays[0].name)} {overlays[0].skipped}.")
        kustomize.write(written, output, force)
        _print_overlays(overlays, output, json)
        return

    experiment, configuration = _the_one(selected, file, bool(only))
    obstacle = service.obstacle(configuration, default_engine)
    if obstacle:
        raise InputError(f"Nothing can be exported: {experiment.name}/{readable(configuration.name)} {obstacle}.")
    served = service.prepare(experiment, configuration, pins, default_engine, chosen)
    gpus = gpu_ids if isinstance(gpu_ids, list) else list(range(served.layout.gpus))
    path = compose.write(compose.text(served, gpus, port or _PORT), output, force)
    about: dict[str, object] = {
        "name": configuration.name,
        "experiment": experiment.name,
        "path": str(path),
        "gpu_ids": gpus,
    }
    about |= {"url": f"http://127.0.0.1:{port or _PORT}/v1", **served.describe()}
    if json:
        options.print_json(about)
    else:
        _print_compose(served, about | {"gpu_ids": ", ".join(map(str, gpus))})


def _the_one(selected: Sequence["Selected"], file: Path, narrowed: bool) -> "Selected":
    """Return the configuration to serve. `plan` and `decide` write their files best first."""
    if len(selected) == 1:
        return selected[0]
    if not narrowed and not file.is_dir():
        print(
            f"{file} has {len(selected)} configurations. The first is exported; --only chooses another.",
            file=sys.stderr,
        )
        return selected[0]
    lines = [
        f"A Compose file serves one configuration, and {len(selected)} are selected. Choose one by its file and name:"
    ]
    for experiment, configuration in selected[:_NAMES_SHOWN]:
        lines.append(f"  {shlex.join([str(experiment.path), '--only', readable(configuration.name)])}")
    if len(selected) > _NAMES_SHOWN:
        lines.append(f"  and {len(selected) - _NAMES_SHOWN} more, which `inferbook run FILE --dry-run` lists.")
    raise InputError("\n".join(lines))


def _print_compose(served: "Service", about: dict[str, object]) -> None:
    from inferbook.engines.vllm import variables

    for note in served.notes:
        print(f"{readable(served.name)} {note}", file=sys.stderr)
    print(f"Wrote {about['path']}, which serves {readable(served.name)} at {about['url']}.")
    text.table([(label, str(about[key] or "none")) for key, label in _LABELS.items()])
    if served.layout.routed:
        print("A conversation stays on one replica if its requests carry the same X-Session-ID header.")
    print(f"Set {variables.API_KEY} to the key that clients must send, and start it:")
    print(" ", shlex.join(["docker", "compose", "--file", str(about["path"]), "up", "--detach", "--wait"]))


def _print_overlays(overlays: Sequence["Overlay"], output: Path, json: bool) -> None:
    if json:
        options.print_json([overlay.describe(output) for overlay in overlays])
        return
    for overlay in overlays:
        if overlay.skipped:
            print(f"{readable(overlay.name)} is left out: it {overlay.skipped}.", file=sys.stderr)
        for note in overlay.notes:
            print(f"{readable(overlay.name)} {note}", file=sys.stderr)
    written = [overlay for overlay in overlays if not overlay.skipped]
    if written[0].service:
        print("The pods start only once the Secret `inferbook` has the key `api-key`.")
    print(f"Wrote {counted(len(written), 'overlay')} to {output}. Create the model cache once, then apply any overlay:")
    for folder in ("cache", written[0].folder):
        print(" ", shlex.join(["kubectl", "apply", "-k", str(output / folder)]))
