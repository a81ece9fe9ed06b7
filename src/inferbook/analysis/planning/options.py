"""The deployments that a plan chooses among."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inferbook.errors import InputError
from inferbook.sizing import catalogue, models
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.spec.layout import Layout


@dataclass(frozen=True)
class Offer:
    card: Card
    monthly_cost: float | None  # of one card, with its part of the server


@dataclass(frozen=True)
class Build:
    """A model in one weight format."""

    model: Model
    format: Format
    checkpoint: str | None


@dataclass(frozen=True)
class Option:
    build: Build
    offer: Offer
    layout: Layout

    @property
    def servers(self) -> int:
        """vLLM's data parallelism always spreads experts, so copies of a model that has any are separate servers."""
        return self.layout.dp if self.build.model.parameters.experts and not self.layout.ep else 1

    @property
    def server_layout(self) -> Layout:
        return replace(self.layout, dp=self.layout.dp // self.servers)

    @property
    def monthly_cost(self) -> float | None:
        return self.offer.monthly_cost and self.offer.monthly_cost * self.layout.gpus


def builds(name: str, formats: Sequence[Format]) -> list[Build]:
    """A catalogue name stands for all its checkpoints. Any other name is one checkpoint, in one format."""
    model, path = models.find(name), Path(name).expanduser()
    if model.id in models.known() and not path.exists():
        named = (n for n in model.names if "/" in n and catalogue.plain(name) == catalogue.plain(n))
        if not (checkpoint := next(named, None)):
            if not (formats or model.checkpoints):
                raise InputError(f"The catalogue has no checkpoint of {name}. Give its Hugging Face id and --weights.")
            return [Build(model, f, model.checkpoints.get(f)) for f in formats or model.checkpoints]
    else:
        checkpoint = str((path if path.is_dir() else path.parent).resolve()) if path.exists() else name
    listed = [format for format, other in model.checkpoints.items() if other == checkpoint]
    if len(formats := listed or formats) != 1:
        raise InputError(f"{name} is one checkpoint. Give its format, and no other, with --weights.")
    return [Build(model, formats[0], checkpoint)]


def layouts(model: Model, most_gpus: int) -> Iterator[Layout]:
    """Any number of copies, each on one card or split over a power of two."""
    splits = [n for n in (2, 4, 8, 16) if n <= most_gpus]
    for copy in (Layout(), *(Layout(tp=n) for n in splits), *(Layout(pp=n) for n in splits)):
        yield from (Layout(copy.tp, copy.pp, dp) for dp in range(1, most_gpus // copy.gpus + 1))
    if model.parameters.experts:
        yield from (Layout(dp=n, ep=True) for n in splits)


def options(some: Sequence[Build], offers: Sequence[Offer], most_gpus: int) -> list[Option]:
    return [Option(build, offer, x) for build in some for offer in offers for x in layouts(build.model, most_gpus)]
