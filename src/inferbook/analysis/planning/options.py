"""The deployments that a plan chooses among."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from inferbook.errors import InputError
from inferbook.sizing import catalogue, models
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.spec.layout import Layout
from inferbook.spec.spelling import readable


@dataclass(frozen=True)
class Offer:
    """A kind of GPU and its price, if that is known."""

    card: Card
    monthly_cost: float | None  # of one GPU, with its part of the server


@dataclass(frozen=True)
class Build:
    """A model in one quantization, and its checkpoint if one is known."""

    model: Model
    format: Format
    checkpoint: str | None

    @property
    def stored_name(self) -> str:
        """The checkpoint as runs name it, which for a folder is its last part."""
        checkpoint = self.checkpoint or ""
        return Path(checkpoint).name if checkpoint.startswith("/") else checkpoint


@dataclass(frozen=True)
class Option:
    """One candidate deployment: a checkpoint on a kind of GPU, in one parallelism."""

    build: Build
    offer: Offer
    layout: Layout
    routed: bool = False  # whether a sticky router stands before its replicas

    @property
    def servers(self) -> int:
        """The servers to start.

        vLLM's data parallelism always spreads experts, so independent replicas of an MoE model are separate servers.
        So are those behind a router.
        """
        separate = self.routed or self.build.model.parameters.experts
        return self.layout.dp if separate and not self.layout.ep else 1

    @property
    def server_layout(self) -> Layout:
        """The parallelism of each of those servers."""
        return replace(self.layout, dp=self.layout.dp // self.servers)

    @property
    def parallelism(self) -> str:
        """Its parallelism as an experiment file spells it: `dp2` is one server, and `replicas2` is two."""
        return readable(str(replace(self.server_layout, copies=self.servers)))

    @property
    def monthly_cost(self) -> float | None:
        """The cost of all its GPUs per month, or None without a price."""
        if self.offer.monthly_cost is None:
            return None
        return self.offer.monthly_cost * self.layout.gpus


def builds(name: str, formats: Sequence[Format]) -> list[Build]:
    """Return the checkpoints that a name stands for: a catalogue model's in these formats, or else the one named."""
    model = models.find(name)
    checkpoint = _named_checkpoint(name, model)
    if checkpoint is None:
        if not (formats or model.checkpoints):
            raise InputError(f"The catalogue has no checkpoint of {name}. Give its Hugging Face id and --quantization.")
        wanted = formats or model.checkpoints
        return [Build(model.quantized(format), format, model.checkpoints.get(format)) for format in wanted]
    listed = [format for format, other in model.checkpoints.items() if other == checkpoint]
    formats = listed or formats
    if len(formats) != 1:
        raise InputError(f"{name} is one checkpoint. Give its format, and no other, with --quantization.")
    return [Build(model, formats[0], checkpoint)]


def _named_checkpoint(name: str, model: Model) -> str | None:
    """Return the folder or Hugging Face id that `name` is, or None if it names a catalogue model as a whole."""
    path = Path(name).expanduser()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        return str(folder.resolve())
    if model.id not in models.known():
        return name
    for known in model.names:
        if "/" in known and catalogue.plain(known) == catalogue.plain(name):
            return known
    return None


def layouts(model: Model, most_gpus: int) -> Iterator[Layout]:
    """Yield any number of replicas, each on one GPU or split over a power of two, and then expert parallelism."""
    sizes = [size for size in (2, 4, 8, 16) if size <= most_gpus]
    replicas = [Layout()] + [Layout(tp=size) for size in sizes] + [Layout(pp=size) for size in sizes]
    for replica in replicas:
        for dp in range(1, most_gpus // replica.gpus + 1):
            yield replace(replica, dp=dp)
    if model.parameters.experts:
        for size in sizes:
            yield Layout(dp=size, ep=True)


def options(some: Sequence[Build], offers: Sequence[Offer], most_gpus: int) -> list[Option]:
    """Return each checkpoint on each kind of GPU, in every parallelism of up to `most_gpus` GPUs."""
    found = []
    for build, offer in product(some, offers):
        found += [Option(build, offer, layout) for layout in layouts(build.model, most_gpus)]
    return found
