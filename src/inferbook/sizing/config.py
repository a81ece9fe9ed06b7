"""A model's config.json, read strictly: a size that is missing or odd is an error, never a guess."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NoReturn

from inferbook.errors import InputError
from inferbook.project import read_text

Scheme = Literal["W4A4", "W4A16"]  # the bits of the weights, and of the activations
_LARGEST = 2**32
_MOST_LAYERS = 2000


def read_json(path: Path) -> dict[str, Any]:
    """Return the file's JSON object. Python's reader takes the bare `Infinity` that Nemotron's files hold."""
    try:
        data = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}. Give the model's config.json.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: not a model's config.json, which is one JSON object.")
    return data


class Config:
    """The language model's keys, wherever a multimodal file nests them."""

    def __init__(self, name: str, outer: Mapping[str, Any]) -> None:
        self.name = name
        self.outer = outer
        nested = [outer[key] for key in ("text_config", "llm_config") if isinstance(outer.get(key), dict)]
        inner = nested[0] if nested else {}
        self.values = {key: value for key, value in {**outer, **inner}.items() if value is not None}
        self.model_type = str(self.values.get("model_type", "")).removesuffix("_text")

    def refuse(self, problem: str) -> NoReturn:
        """Raise InputError with the model's name and the problem."""
        raise InputError(f"{self.name}: {problem}")

    def _first_given(self, keys: Iterable[str]) -> str | None:
        return next((key for key in keys if key in self.values), None)

    def size(self, *keys: str, default: int | None = None) -> int:
        """Return the whole number under the first of these keys that is given. It may be zero if the default is."""
        key = self._first_given(keys)
        if key is None:
            if default is None:
                self.refuse(f"{' or '.join(map(repr, keys))} is missing.")
            return default
        value = self.values[key]
        least = 0 if default == 0 else 1
        if type(value) not in (int, float) or not least <= value < _LARGEST or value != int(value):
            self.refuse(f"{key}: {value!r:.40} is not valid. It must be a whole number of at least {least}.")
        return int(value)

    @property
    def depth(self) -> int:
        """The number of layers."""
        listed = self.values.get("layers_block_type")
        depth = self.size("num_hidden_layers", default=len(listed) if isinstance(listed, list) and listed else None)
        if depth > _MOST_LAYERS:
            self.refuse(f"num_hidden_layers: {depth} is more than {_MOST_LAYERS}.")
        return depth

    def per_layer(self, key: str, meanings: Mapping[Any, Any]) -> list[Any] | None:
        """Translate a list or string with one item per layer through `meanings`; None if the key is absent.

        Items past the last layer belong to a draft layer, and are left out.
        """
        if key not in self.values:
            return None
        items = self.values[key]
        if not isinstance(items, list | str) or len(items) < self.depth:
            self.refuse(f"{key} must have an item for each of the {self.depth} layers.")
        for item in items:
            if not isinstance(item, str | int) or item not in meanings:
                self.refuse(f"{key}: the kind {item!r:.40} is not understood. Known: {', '.join(map(str, meanings))}.")
        return [meanings[item] for item in items[: self.depth]]

    def number_bytes(self, *keys: str, default: int) -> int:
        """Return the bytes per value of the data type under the first of these keys that is given."""
        sizes = {"bfloat16": 2, "float16": 2, "float32": 4, "auto": default}
        key = self._first_given(keys)
        if key is None:
            return default
        if str(self.values[key]) not in sizes:
            self.refuse(f"{key}: {self.values[key]!r:.40} is not understood. Known: {', '.join(sizes)}.")
        return sizes[self.values[key]]

    def _quantization(self) -> Mapping[str, Any]:
        section = self.values.get("quantization_config")
        if isinstance(section, dict):
            section = section.get("quantization", section)  # hf_quant_config.json nests it
        return section if isinstance(section, dict) else {}

    def nvfp4_scheme(self) -> Scheme | None:
        """Return how a ModelOpt checkpoint in NVFP4 multiplies, or None for any other checkpoint."""
        section = self._quantization()
        layers = section.get("quantized_layers")
        parts = [section, *layers.values()] if isinstance(layers, dict) else [section]
        algorithms = {str(part.get("quant_algo")) for part in parts if isinstance(part, dict)}
        if "NVFP4" in algorithms:
            return "W4A4"
        return "W4A16" if "W4A16_NVFP4" in algorithms else None

    def declares_fp8_cache(self) -> bool:
        """Whether `--kv-cache-dtype auto` means FP8 for this checkpoint."""
        section = self._quantization()
        scheme = section.get("kv_cache_scheme") or section.get("kv_cache_quant_algo")
        if isinstance(scheme, dict):
            return scheme.get("num_bits") == 8
        return str(scheme).lower() == "fp8"
