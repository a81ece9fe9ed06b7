"""A model's config.json, read strictly: a size that is missing or odd is an error, never a guess."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from inferbook.errors import InputError
from inferbook.project import read_text

_LARGEST = 2**32
_MOST_LAYERS = 2000


def read_json(path: Path) -> dict[str, Any]:
    """Python's reader takes the bare `Infinity` that Nemotron's files hold."""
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
        self.name, self.outer = name, outer
        nested = [outer[key] for key in ("text_config", "llm_config") if isinstance(outer.get(key), dict)]
        inner = nested[0] if nested else {}
        self.values = {key: value for key, value in {**outer, **inner}.items() if value is not None}
        self.model_type = str(self.values.get("model_type", "")).removesuffix("_text")

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.name}: {problem}")

    def size(self, *keys: str, default: int | None = None) -> int:
        """The first of these keys that is given. With a default of zero, it may be zero."""
        key = next((key for key in keys if key in self.values), None)
        if key is None:
            return self.refuse(f"{' or '.join(map(repr, keys))} is missing.") if default is None else default
        value, least = self.values[key], int(default != 0)
        if type(value) not in (int, float) or not least <= value < _LARGEST or value != int(value):
            self.refuse(f"{key}: {value!r:.40} does not fit. It must be a whole number of at least {least}.")
        return int(value)

    @property
    def depth(self) -> int:
        listed = self.values.get("layers_block_type")
        depth = self.size("num_hidden_layers", default=len(listed) if isinstance(listed, list) and listed else None)
        if depth > _MOST_LAYERS:
            self.refuse(f"num_hidden_layers: {depth} is more than {_MOST_LAYERS}.")
        return depth

    def per_layer(self, key: str, meanings: Mapping[Any, Any]) -> list[Any] | None:
        """What a list or string with an item for each layer means. Items past the last layer are a draft layer's."""
        if key not in self.values:
            return None
        items = self.values[key]
        if not isinstance(items, list | str) or len(items) < self.depth:
            self.refuse(f"{key} must have an item for each of the {self.depth} layers.")
        for item in (item for item in items if not isinstance(item, str | int) or item not in meanings):
            self.refuse(f"{key}: the kind {item!r:.40} is not understood. Known: {', '.join(map(str, meanings))}.")
        return [meanings[item] for item in items[: self.depth]]

    def number_bytes(self, *keys: str, default: int) -> int:
        sizes = {"bfloat16": 2, "float16": 2, "float32": 4, "auto": default}
        key = next((key for key in keys if key in self.values), None)
        if key and str(self.values[key]) not in sizes:
            self.refuse(f"{key}: {self.values[key]!r:.40} is not understood. Known: {', '.join(sizes)}.")
        return sizes[self.values[key]] if key else default

    def declares_fp8_cache(self) -> bool:
        """Whether `--kv-cache-dtype auto` means FP8 for this checkpoint."""
        section = self.values.get("quantization_config")
        section = section.get("quantization", section) if isinstance(section, dict) else None
        scheme = isinstance(section, dict) and (section.get("kv_cache_scheme") or section.get("kv_cache_quant_algo"))
        return scheme.get("num_bits") == 8 if isinstance(scheme, dict) else str(scheme).lower() == "fp8"
