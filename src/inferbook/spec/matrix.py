"""Expand a file's matrix into configurations, refusing those that cannot work."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool

from inferbook.errors import suggest
from inferbook.spec.configuration import NAMING, Checkpoint, Configuration, name_of, words_for
from inferbook.spec.layout import Layout
from inferbook.spec.settings import GGUF, EngineSettings, Model, Settings, flag_name
from inferbook.spec.spelling import readable, stored_spelling
from inferbook.spec.values import Count, Name, as_text
from inferbook.spec.yamlfile import Key, Strict, YamlFile

MAX_COMBINATIONS = 1000
_ON_THE_HUB = re.compile(
    r"(?P<name>\w[\w.-]*/\w[\w.-]*)(/(?P<file>(\w[\w.-]*/)*\w[\w.-]*\.gguf))?(@(?P<revision>[\w./-]+))?"
)


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


Block = dict[str, Any]  # settings as the file gives them, where a list is an axis
Axes = dict[str, list[Settings]]  # for each setting of a block, one Settings for each of its values
Selectors = Annotated[list[Any], BeforeValidator(_as_list)]  # each a configuration's name, or a block to match


class ExperimentFile(Strict):
    """The keys of an experiment file, before its matrix is expanded."""

    format: Literal[1] = 1
    title: str | None = None
    smoke: bool = False
    family: StrictBool = True
    workloads: Any = "standard"
    repeats: Annotated[Count, Field(le=100)] = 1
    restart: StrictBool = False
    production_replicas: Count | None = None
    models: Annotated[dict[Name, Model], Field(min_length=1)]
    defaults: Settings = Settings()
    cpu: Settings | None = None
    engines: dict[Name, EngineSettings] = Field(default_factory=dict)
    matrix: Annotated[list[Block], BeforeValidator(_as_list), Field(min_length=1)]
    exclude: Selectors = Field(default_factory=list)
    headline: Selectors = Field(default_factory=list)
    named_by: dict[Name, Selectors] = Field(default_factory=dict)


@dataclass(frozen=True)
class _Combination:
    """One value from each axis of a block, on top of the defaults."""

    block: int  # its index in the matrix
    settings: Settings
    changed: dict[str, str]

    @property
    def name(self) -> str:
        return name_of(self.settings, words_for(self.changed))


class Matrix:
    """All combinations of an experiment file's blocks."""

    def __init__(self, source: YamlFile, file: ExperimentFile) -> None:
        self._source = source
        self._file = file
        self._require_no_axes_in_overlays()
        blocks = [self._axes(block, ("matrix", index)) for index, block in enumerate(file.matrix)]
        size = sum(math.prod(map(len, axes.values())) for axes in blocks)
        if size > MAX_COMBINATIONS:
            remedy = "Vary fewer axes at once: several small blocks cover more ground than one product."
            source.fail(("matrix",), f"{size:,} combinations, and the limit is {MAX_COMBINATIONS:,}. {remedy}")
        self._combinations = [one for index, axes in enumerate(blocks) for one in self._expand(index, axes)]
        used = dict.fromkeys(one.settings.engine_name for one in self._combinations)
        for name in file.engines:
            if name not in used:
                source.fail(("engines", name), f"no configuration has this engine. {suggest(name, used)}")

    def configurations(self) -> list[Configuration]:
        """Return the combinations that are not excluded. Of those with the same effect, the first is kept."""
        file = self._file
        excluded = self._select(file.exclude, ("exclude",))
        headline = self._select(file.headline, ("headline",))
        named = {source: self._select(some, ("named_by", source)) for source, some in file.named_by.items()}
        kept: list[Configuration] = []
        effects = []
        for combination in self._combinations:
            name = combination.name
            if name in excluded:
                continue
            configuration = self._configuration(combination)
            effect = _effect(configuration)
            if effect not in effects:
                effects.append(effect)
                named_by = tuple(source for source, names in named.items() if name in names)
                kept.append(replace(configuration, headline=name in headline, named_by=named_by))
        if not kept:
            self._source.fail(("exclude",), "this excludes every configuration. Narrow it.")
        return kept

    def _require_no_axes_in_overlays(self) -> None:
        """A model's and an engine's settings and `cpu` apply to a configuration, so they cannot change which it is."""
        overlays: list[tuple[Key, Settings, tuple[str, ...]]] = [
            (("models", name, "settings"), model.settings, NAMING) for name, model in self._file.models.items()
        ]
        if self._file.cpu:
            overlays.append((("cpu",), self._file.cpu, (*NAMING, "engine", "power_cap_w", "routing")))
        for name, engine in self._file.engines.items():
            overlays.append((("engines", name), engine, (*NAMING, "engine")))
            if engine.cpu:
                overlays.append((("engines", name, "cpu"), engine.cpu, (*NAMING, "engine", "power_cap_w", "routing")))
        for at, settings, forbidden in overlays:
            for axis in forbidden:
                if axis in settings.model_fields_set:
                    self._source.fail(self._key(at, axis), "cannot be set here. Move it into `matrix`.")

    def _key(self, at: Key, axis: str) -> Key:
        """Return the key of a setting as the file spells it, which may be by an alias."""
        for alias, name in Settings.aliases().items():
            if name == axis and self._source.has((*at, alias)):
                return (*at, alias)
        return (*at, axis)

    def _axes(self, block: Block, at: Key) -> Axes:
        self._source.require_known_keys(Settings, block, at)
        axes = {}
        for written, given in block.items():
            values = given if isinstance(given, list) else [given]
            if not values:
                remedy = "Give a value, or remove the line."
                self._source.fail((*at, written), f"an empty list leaves no configuration. {remedy}")
            axis = Settings.aliases().get(written, written)
            axes[axis] = [self._source.parse(Settings, {written: value}, at) for value in values]
        return axes

    def _expand(self, block: int, axes: Axes) -> Iterator[_Combination]:
        for values in itertools.product(*axes.values()):
            stated = Settings()
            for value in values:
                stated = stated.overlay(value)
            name = self._model_name(stated, ("matrix", block, "model"))
            defaults = self._file.defaults
            of_model = self._file.models[name].settings.overlay(Settings(model=name))
            engine = defaults.overlay(of_model).overlay(stated).engine_name
            base = defaults.overlay(self._file.engines.get(engine, Settings())).overlay(of_model)
            settings = base.overlay(stated)
            yield _Combination(block, settings, _changes(base, settings))

    def _model_name(self, stated: Settings, at: Key) -> str:
        models = self._file.models
        name = stated.model or self._file.defaults.model
        if not name and len(models) == 1:
            return next(iter(models))
        if name not in models:
            problem = f"'{name}' is not under `models`." if name else "missing."
            self._source.fail(at, f"{problem} {suggest(name, models)}")
        return name

    def _select(self, selectors: list[Any], at: Key) -> set[str]:
        """Return the names of the combinations that any of the selectors matches."""
        names = set()
        for index, selector in enumerate(selectors):
            if isinstance(selector, dict):
                names |= self._matching(selector, (*at, index))
            else:
                names.add(self._named(str(selector), (*at, index)))
        return names

    def _named(self, written: str, at: Key) -> str:
        names = dict.fromkeys(combination.name for combination in self._combinations)
        name = written if written in names else stored_spelling(written)
        if name not in names:
            self._source.fail(at, f"no configuration is named '{written}'. {suggest(written, [*map(readable, names)])}")
        return name

    def _matching(self, selector: Block, at: Key) -> set[str]:
        matched = self._combinations
        for axis, values in self._axes(selector, at).items():
            wanted = [getattr(settings, axis) for settings in values]
            known = dict.fromkeys(str(getattr(one.settings, axis)) for one in self._combinations)
            for value in wanted:
                if str(value) not in known:
                    self._source.fail(self._key(at, axis), f"no configuration has '{value}'. {suggest(value, known)}")
            matched = [one for one in matched if getattr(one.settings, axis) in wanted]
        if not matched:
            self._source.fail(at, "matches no configuration of the matrix. Correct or remove it.")
        return {combination.name for combination in matched}

    def _configuration(self, combination: _Combination) -> Configuration:
        settings = combination.settings
        model = self._file.models[settings.model]
        impossible = _impossible(model, settings)
        if impossible:
            axis, problem = impossible
            self._source.fail(self._key(("matrix", combination.block), axis), problem)

        at = ("models", settings.model)
        weights_at = (*at, "checkpoints", settings.weights)
        checkpoints = {"model": self._checkpoint(weights_at, model.checkpoints[settings.weights])}
        if settings.weights.startswith(GGUF) != bool(checkpoints["model"].file):
            remedy = "Write `q8_0: owner/name/file.gguf` or `q8_0: ./file.gguf`; for 16 bits, gguf-bf16."
            self._source.fail(weights_at, f"a GGUF checkpoint is a .gguf file under the name of its type. {remedy}")
        if model.tokenizer is not None:
            checkpoints["tokenizer"] = self._checkpoint((*at, "tokenizer"), model.tokenizer)
        elif settings.weights.startswith(GGUF):
            checkpoints["tokenizer"] = self._tokenizer_for_gguf(at, model)
        draft = model.speculative_configs[settings.speculation].get("model")
        if draft is not None:
            draft_at = (*self._key(at, "speculation"), settings.speculation, "model")
            checkpoints["draft"] = self._checkpoint(draft_at, str(draft))
        written_at = self._written_at(combination)
        cpu = self._cpu(settings)
        return Configuration(model, settings, combination.changed, checkpoints, cpu, written_at=written_at)

    def _cpu(self, settings: Settings) -> Settings | None:
        """Return what changes without a GPU: for all engines, and on top of that for this one."""
        shared = self._file.cpu
        own = self._file.engines.get(settings.engine_name, EngineSettings()).cpu
        return shared.overlay(own) if shared and own else shared or own

    def _tokenizer_for_gguf(self, at: Key, model: Model) -> Checkpoint:
        """The load client cannot read a GGUF file's tokenizer, so it takes that of another checkpoint."""
        weights = next((name for name in model.checkpoints if not name.startswith(GGUF)), None)
        if weights is None:
            self._source.fail(at, "the load client cannot read GGUF tokenizers. Add `tokenizer`: the original model.")
        return self._checkpoint((*at, "checkpoints", weights), model.checkpoints[weights])

    def _written_at(self, combination: _Combination) -> dict[str, str]:
        """Return where the file gives a combination's settings and each of its flags. A later layer overrides."""
        data = self._source.data
        model = combination.settings.model
        engine = combination.settings.engine_name
        of_engine = data.get("engines", {}).get(engine, {})
        layers: dict[Key, Mapping[str, Any]] = {
            ("cpu",): data.get("cpu") or {},
            ("engines", engine, "cpu"): of_engine.get("cpu") or {},
            ("defaults",): data.get("defaults", {}),
            ("engines", engine): of_engine,
            ("models", model, "settings"): data["models"][model].get("settings", {}),
            ("matrix", combination.block): self._file.matrix[combination.block],
        }
        places = {}
        for at, layer in layers.items():
            for setting in layer:
                places[Settings.aliases().get(setting, setting)] = self._source.place((*at, setting))
            for flags in _as_list(layer.get("flags")):
                for written in flags:
                    places[f"flags.{flag_name(str(written))}"] = self._source.place((*at, "flags", written))
        return places

    def _checkpoint(self, at: Key, text: str) -> Checkpoint:
        if text.startswith(("/", "./", "../", "~")):
            path = self._source.path.parent / Path(text).expanduser()
            if path.suffix == ".gguf":  # a link keeps its own name, as in Hugging Face's cache
                return Checkpoint(path.name, folder=path.parent.resolve(), file=path.name)
            return Checkpoint(path.resolve().name, folder=path.resolve())
        match = _ON_THE_HUB.fullmatch(text)
        if not match:
            remedy = "Write a Hugging Face id as owner/name, or a folder as ./path."
            if "gguf" in text.lower():
                remedy = "Write a GGUF file as owner/name/file.gguf, or as ./file.gguf."
            self._source.fail(at, f"'{text}' is not a checkpoint. {remedy}")
        return Checkpoint(match["name"], match["revision"], file=match["file"])


def _effect(configuration: Configuration) -> dict[str, object]:
    """Return all that a configuration does to a server. Blocks may overlap, and a setting may change nothing."""
    settings = configuration.settings
    return settings.model_dump() | {
        "weights": configuration.checkpoints,
        "speculation": configuration.speculative_config(),
        "routing": configuration.routing,
        "pcie_workarounds": settings.pcie_workarounds and configuration.layout.server_gpus > 1,
        "flags": {name: value for name, value in settings.flags.items() if value is not None},
    }


def _impossible(model: Model, settings: Settings) -> tuple[str, str] | None:
    """Return the setting that the model cannot have, and why, if there is one."""
    name = settings.model
    layout = Layout.parse(settings.layout)
    shown = readable(str(layout))
    if settings.weights not in model.checkpoints:
        remedy = suggest(settings.weights, model.checkpoints)
        return "weights", f"{name} has no '{settings.weights}' checkpoint. {remedy}"
    if settings.speculation not in model.speculative_configs:
        problem = f"{name} has no speculative decoding method '{settings.speculation}'."
        hint = suggest(settings.speculation, model.speculative_configs)
        return "speculation", f"{problem} {hint} Or define it under models.{name}.speculation."
    if layout.ep and model.architecture == "dense":
        return "layout", f"{shown} is expert parallel, and {name} has no experts. Drop +ep, or exclude the combination."
    if layout.dp > 1 and settings.routing != "round_robin":
        return "routing", f"{layout} balances its requests inside the engine. Use replicas{layout.dp} for a router."
    heads = model.attention_heads
    if heads and heads % layout.tp:
        sizes = ", ".join(f"tp{size}" for size in range(2, 9) if heads % size == 0) or "dp or pp"
        return "layout", f"{shown} cannot split the {heads} attention heads of {name} evenly. Use {sizes}."
    return None


def _changes(base: Settings, settings: Settings) -> dict[str, str]:
    before = flatten(base)
    return {key: value for key, value in flatten(settings).items() if key not in NAMING and value != before.get(key)}


def flatten(settings: Settings) -> dict[str, str]:
    """Return every setting, flag and variable as text, by its name."""
    values = settings.model_dump(exclude={"flags", "env"}) | settings.flags | settings.env
    return {name: as_text(value) for name, value in values.items()}
