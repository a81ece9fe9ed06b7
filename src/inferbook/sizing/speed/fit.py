"""A fit as it is stored: the constants, their error on models that were left out, and what the points covered."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from inferbook.errors import InputError
from inferbook.project import read_text
from inferbook.sizing import catalogue
from inferbook.sizing.architecture import Attention, Compressed, Index, Latent, State
from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.waves import FIGURES

NAME, FORMAT = "speed-fit.json", 1
SHIPPED = Path(__file__).parents[1] / "data" / NAME
_CACHES = {Attention: "full", Latent: "latent", Compressed: "compressed", Index: "indexed", State: "linear"}


@dataclass(frozen=True)
class Fit:
    constants: Constants
    without: Mapping[str, Constants]  # for each model, the fit to the other models' points
    factors: Mapping[str, Sequence[float]]  # for each figure, the ends of its 80% interval over its prediction
    kinds: Mapping[str, Sequence[str]]
    ranges: Mapping[str, Sequence[float]]

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self), indent=1) + "\n"


def kinds(case: Case) -> dict[str, set[str]]:
    def layer(cache: object) -> str:
        mamba = isinstance(cache, State) and cache.kind.startswith("mamba")
        sliding = isinstance(cache, Attention) and cache.window
        return "Mamba" if mamba else "sliding-window attention" if sliding else f"{_CACHES[type(cache)]} attention"

    layers = {layer(cache) for caches in case.model.architecture.layers for cache in caches}
    return {"card": {case.card.title}, "weight format": {case.format}, "kind of layer": layers}


def sizes(case: Case) -> dict[str, float]:
    return {
        "prompt length": case.load.input_len,
        "answer length": case.load.output_len,
        "concurrency": case.load.concurrency,
        "number of cards": case.serving.gpus,
        "model size in billions of parameters": round(case.model.parameters.total / 1e9, 1),
    }


def own_file() -> Path:
    return catalogue.own_file().with_name(NAME)


def load(path: Path | None = None) -> Fit:
    """The project's own fit if it has one, or else the shipped one."""
    path = path or (own_file() if own_file().is_file() else SHIPPED)
    try:
        data = json.loads(read_text(path))
        if data["format"] != FORMAT:
            raise InputError(f"{path} has format {data['format']}, and this release reads {FORMAT}. Upgrade inferbook.")
        without = {model: Constants(**values) for model, values in data["without"].items()}
        factors = {name: data["factors"][name] for name in FIGURES}
        numbers = [*data["constants"].values(), *(end for low, high in factors.values() for end in (low, high))]
        if not all(0 < number < math.inf for number in numbers):
            raise ValueError
        return Fit(Constants(**data["constants"]), without, factors, data["kinds"], data["ranges"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is no fit of the speed model. Delete it, or run `inferbook refit`.") from None
