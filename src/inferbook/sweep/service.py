"""A configuration as it should be served in production. The Compose and Kubernetes exports both start from this."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml

from inferbook import engines
from inferbook.engines.protocol import Launch
from inferbook.engines.vllm import served
from inferbook.engines.vllm.engine import Vllm
from inferbook.errors import InputError
from inferbook.runtime.checkpoints import Checkpoints
from inferbook.runtime.tools import ROUTER
from inferbook.sizing import catalogue, models
from inferbook.spec.configuration import Configuration
from inferbook.spec.experiment import Experiment
from inferbook.spec.layout import MAX_GPUS, Layout
from inferbook.spec.settings import Model
from inferbook.sweep import plan

# Both projects publish each release to Docker Hub as vX.Y.Z.
IMAGE = "vllm/vllm-openai"
ROUTER_IMAGE = f"vllm/vllm-router:v{ROUTER.version}"
_PINNED_IMAGE = re.compile(r"[a-z0-9][\w./:-]*(:(?!latest$)\w[\w.-]*|@sha256:[0-9a-f]{64})")


@dataclass(frozen=True)
class ServiceOptions:
    """What the user chooses for production, beyond the experiment file. None keeps the default."""

    served_name: str | None = None
    replicas: int | None = None
    image: str | None = None
    prefix_caching: bool = True

    def __post_init__(self) -> None:
        name = self.served_name
        if name is not None and (not name.strip() or name.startswith("-") or not name.isprintable()):
            raise InputError(f"--served-name: {name!r} is not valid. Give one line that does not begin with a dash.")
        if self.image is not None and not _PINNED_IMAGE.fullmatch(self.image):
            raise InputError(f"--image: '{self.image}' is not pinned. Give NAME:VERSION or NAME@sha256:DIGEST.")


@dataclass(frozen=True)
class Service:
    """The servers of one configuration, with production's settings."""

    name: str  # of the experiment and the configuration
    layout: Layout
    launch: Launch
    vllm: Vllm
    image: str
    notes: list[str]  # what the user must know, each completing a sentence that begins with `name`

    def describe(self) -> dict[str, object]:
        """Return its settings as `export --json` gives them."""
        return {
            "image": self.image,
            "gpus": self.layout.gpus,
            "replicas": self.layout.copies,
            **served.settings(self.launch),
            "notes": self.notes,
        }


class _Dumper(yaml.SafeDumper):
    """Kubernetes and Compose read as numbers and booleans some words that Python does not, such as 1e5 and y."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+.\d]\S*$|^[yYnN]$"), list("-+.0123456789yYnN")
)


def as_yaml(data: object) -> str:
    """Return YAML in which text stays text for Kubernetes and Compose."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=200)


def literal(text: str) -> str:
    """Return text in which neither Kubernetes nor Compose expands a variable."""
    return text.replace("$", "$$")


def engine_choice(configuration: Configuration, default: str) -> str:
    """Return the version or path of a configuration's vLLM."""
    return default if configuration.settings.engine == "default" else configuration.settings.engine


def lacks_image(configuration: Configuration, default_engine: str) -> str | None:
    """Return why no vLLM image runs this configuration, or None if one does."""
    engine = engines.engine_of(configuration)
    if engine is not Vllm:
        return f"runs on {engine.title}, and the manifests are for vLLM"
    if "/" in engine_choice(configuration, default_engine):
        return "gives its vLLM as a path, and a container image needs a version"
    return None


def obstacle(configuration: Configuration, default_engine: str) -> str | None:
    """Return why this configuration cannot be served in production, or None if it can."""
    if configuration.layout.prefill:
        return "has prefill and decode servers, to which vllm-router does not pass on the client's API key"
    if served.has_random_weights(configuration):
        return "has random weights"
    return lacks_image(configuration, default_engine)


def _with_parsers(configuration: Configuration) -> Model:
    """Return its model with the catalogue's parsers wherever the experiment file names none."""
    model, known = configuration.model, models.known()
    listed = catalogue.match(configuration.checkpoints["model"].name, known) or known.get(configuration.settings.model)
    if not listed:
        return model
    parsers = {
        "reasoning_parser": model.reasoning_parser or listed.reasoning_parser,
        "tool_parser": model.tool_parser or listed.tool_parser,
    }
    return model.model_copy(update=parsers)


def _layout(configuration: Configuration, replicas: int | None) -> Layout:
    layout = configuration.layout
    # vLLM's own balancer ignores sessions. A dense model's data-parallel ranks share nothing, so they can be servers.
    if layout.dp > 1 and configuration.model.architecture == "dense":
        layout = replace(layout, dp=1, copies=layout.dp)
    layout = replace(layout, copies=replicas or layout.copies)
    if layout.gpus > MAX_GPUS:
        raise InputError(
            f"{replicas} replicas need {layout.gpus} GPUs, and the limit is {MAX_GPUS}. Give fewer --replicas."
        )
    return layout


def _notes(configuration: Configuration, layout: Layout, launch: Launch) -> Iterator[str]:
    settings, offered = configuration.settings, served.settings(launch)
    if offered["prefix_caching"] and not settings.prefix_caching:
        yield "is served with prefix caching, which the experiment leaves off."
    if layout.dp < configuration.layout.dp:
        yield "is served as separate replicas, because vLLM's data parallelism does not keep a session on one GPU."
    if layout.dp > 1:
        yield "uses vLLM's data parallelism, which does not keep a session on one GPU, so fewer prompts hit the cache."
    if not offered["tool_parser"]:
        yield "has no tool parser, so vLLM refuses automatic tool calls. Give the model a `tool_parser` if it has one."
    if settings.power_cap_w:
        yield f"has a power cap, which a container cannot set. Run `nvidia-smi -pl {settings.power_cap_w}` first."
    for checkpoint in launch.checkpoints.values():
        if not checkpoint.folder and not checkpoint.revision:
            yield f"follows the newest commit of {checkpoint.name}. To pin one, measure it first or add @COMMIT."


def prepare(
    experiment: Experiment, configuration: Configuration, pins: Checkpoints, default_engine: str, chosen: ServiceOptions
) -> Service:
    """Return the service of a configuration that has no `obstacle`. Checkpoints are at their measured commits."""
    planned = experiment.production_replicas if configuration is experiment.configurations[0] else None
    layout = _layout(configuration, chosen.replicas or planned)
    one_server = str(replace(layout, copies=1))
    settings = configuration.settings.model_copy(update={"layout": one_server, "prefix_caching": chosen.prefix_caching})
    launch = plan.launch_of(experiment, replace(configuration, model=_with_parsers(configuration), settings=settings))
    pinned = {role: pins.pinned(checkpoint) or checkpoint for role, checkpoint in launch.checkpoints.items()}
    launch = served.named(replace(launch, checkpoints=pinned), chosen.served_name or settings.model)
    vllm = Vllm.locate(engine_choice(configuration, default_engine), gpu=True)
    image = chosen.image or f"{IMAGE}:v{vllm.id.version}"
    notes = list(_notes(configuration, layout, launch))
    return Service(f"{experiment.name}/{configuration.name}", layout, launch, vllm, image, notes)
