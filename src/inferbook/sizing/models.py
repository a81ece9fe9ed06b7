"""Find a model: in the catalogue, in a file, or on Hugging Face."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from inferbook.errors import InputError
from inferbook.sizing import catalogue, families, parameters
from inferbook.sizing.architecture import Architecture
from inferbook.sizing.config import Config, Scheme, read_json

Format = Literal["bf16", "fp8", "nvfp4", "mxfp4", "int4"]
_QUANTIZATION_FILE = "hf_quant_config.json"


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model's config, and what the catalogue knows about its checkpoints in each quantization."""

    id: str
    title: str
    source: str
    config: Mapping[str, Any] | str  # the keys of config.json; in a user's catalogue also that file's path
    weights_gib: Mapping[Format, float] = field(default_factory=dict)  # as published
    host_gib: Mapping[Format, float] = field(default_factory=dict)  # the weights that vLLM pins in host memory
    checkpoints: Mapping[Format, str] = field(default_factory=dict)  # those that `plan` serves
    aliases: Sequence[str] = ()
    fp8_cache_aliases: Sequence[str] = ()  # checkpoints that declare an FP8 KV cache
    schemes: Mapping[str, Scheme] = field(default_factory=dict)  # of NVFP4 checkpoints, by their ids
    reasoning_parser: str | None = None  # vLLM's names for the formats of its output, which production needs
    tool_parser: str | None = None
    checkpoint: str | None = None  # the one of its checkpoints that was asked for; not a key of the catalogue

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that finds this model. A checkpoint's id works with and without its organisation."""
        checkpoints = (*self.checkpoints.values(), *self.aliases, *self.fp8_cache_aliases)
        return self.id, self.title, *checkpoints, *(name.split("/")[-1] for name in checkpoints)

    @cached_property
    def keys(self) -> Config:
        """The contents of its config.json."""
        if isinstance(self.config, str):
            return Config(self.title, _read(catalogue.own_file().parent / self.config))
        return Config(self.title, self.config)

    @cached_property
    def architecture(self) -> Architecture:
        """Its layers and their caches."""
        return families.read(self.keys)

    @cached_property
    def parameters(self) -> parameters.Parameters:
        """Its parameters, counted from the config."""
        return parameters.count(self.keys, self.architecture)

    @property
    def has_experts(self) -> bool:
        """Whether it is a mixture of experts. Unlike `parameters`, this needs no other size from the config."""
        return bool(self.keys.size(*parameters.EXPERTS, default=0))

    @property
    def declares_fp8_cache(self) -> bool:
        """Whether `--kv-cache-dtype auto` means FP8 for this checkpoint."""
        return self.checkpoint in self.fp8_cache_aliases or self.keys.declares_fp8_cache()

    @property
    def scheme(self) -> Scheme | None:
        """Whether this NVFP4 checkpoint multiplies in 4 bits (W4A4) or in 16 (W4A16), if that is known."""
        return self.schemes.get(self.checkpoint or "") or self.keys.nvfp4_scheme()

    @property
    def format(self) -> Format | None:
        """The quantization of this checkpoint, if the catalogue lists it under one."""
        return next((format for format, name in self.checkpoints.items() if name == self.checkpoint), None)

    def quantized(self, format: str | None) -> "Model":
        """Return the model as the catalogue's checkpoint in `format`. A checkpoint that was named stays as it is."""
        listed = [name for known, name in self.checkpoints.items() if known == format]
        if self.checkpoint or not listed:
            return self
        return replace(self, checkpoint=listed[0])


def known() -> dict[str, Model]:
    """Return the shipped models and the user's own, by id."""
    return catalogue.entries("models", Model)


def _read(path: Path) -> dict[str, Any]:
    path = path.expanduser()
    file = path / "config.json" if path.is_dir() else path
    config = read_json(file)
    beside = file.with_name(_QUANTIZATION_FILE)
    if file.name == "config.json" and beside.is_file() and not config.get("quantization_config"):
        config["quantization_config"] = read_json(beside)
    return config


def _download(name: str, remedy: str) -> Path:
    import httpx
    from huggingface_hub import errors, hf_hub_download

    try:
        path = Path(hf_hub_download(name, "config.json"))
    except (errors.EntryNotFoundError, OSError, ValueError, httpx.HTTPError) as error:
        if isinstance(error, errors.GatedRepoError):
            cause = "is gated: set HF_TOKEN"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            cause = "could not be reached"
        else:
            cause = "was not found"
        raise InputError(f"'{name}' is not in the catalogue, and on Hugging Face it {cause}. {remedy}") from None
    config = read_json(path)
    if config and not config.get("quantization_config"):
        with suppress(errors.EntryNotFoundError, OSError, httpx.HTTPError):  # few checkpoints have one
            hf_hub_download(name, _QUANTIZATION_FILE)
    return path


def _as_named(model: Model, name: str) -> Model:
    """Return the model as the checkpoint that `name` is, unless it names the model as a whole."""
    wanted = catalogue.plain(name)
    if wanted in (catalogue.plain(model.id), catalogue.plain(model.title)):
        return model
    hub_ids = [alias for alias in model.aliases if "/" in alias]
    for checkpoint in (*model.fp8_cache_aliases, *model.checkpoints.values(), *hub_ids):
        if wanted in (catalogue.plain(checkpoint), catalogue.plain(checkpoint.split("/")[-1])):
            return replace(model, checkpoint=checkpoint)
    return model


def find(name: str, quantization: str | None = None) -> Model:
    """Return a model by its catalogue name, the path of its config.json or folder, or its Hugging Face id.

    A catalogue name with a `quantization` means the catalogue's checkpoint in that format.
    """
    models = known()
    path = Path(name).expanduser()
    on_disk = path.is_file() or (path / "config.json").is_file()
    if not on_disk:
        listed = catalogue.match(name, models)
        if listed:
            return _as_named(listed, name).quantized(quantization)
        looks_like_a_path = path.is_dir() or name.lower().endswith(".json") or name.startswith((".", "/", "~"))
        if not looks_like_a_path:
            if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
                other = "For any other model, give its Hugging Face id or the path of its config.json."
                remedy = catalogue.remedy(name, models)
                raise InputError(f"The model '{name}' is not in the catalogue. {remedy} {other}")
            path = _download(name, catalogue.remedy(name.split("/")[-1], models))
    return Model(id=name, title=name, source="its config.json", config=_read(path))
