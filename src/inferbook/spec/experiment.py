"""Load an experiment file, and select among its configurations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inferbook import patterns
from inferbook.errors import InputError
from inferbook.patterns import Pattern
from inferbook.spec import suite
from inferbook.spec.chat_file import ChatFile
from inferbook.spec.configuration import Configuration
from inferbook.spec.decision import is_decision
from inferbook.spec.matrix import ExperimentFile, Matrix, flatten
from inferbook.spec.quality_entry import ItemSource
from inferbook.spec.settings import Settings, quantization_name
from inferbook.spec.spelling import readable, stored_spelling
from inferbook.spec.traffic import AnyWorkload, Arrival
from inferbook.spec.yamlfile import YamlFile


@dataclass(frozen=True)
class Experiment:
    """An experiment file: some configurations, and the workloads to run on each."""

    path: Path
    title: str
    smoke: bool
    family: bool  # whether its configurations are ranked against other families'
    repeats: int
    restart: bool  # whether each repeat has a server start of its own
    workloads: Mapping[str, AnyWorkload]
    traces: Mapping[str, Sequence[Arrival]]  # by the workload's name
    for_speculation: frozenset[str]  # the workloads that only judge speculative decoding
    configurations: Sequence[Configuration]
    item_sources: Mapping[str, ItemSource] = field(default_factory=dict)  # by the name of a quality workload
    notes: Sequence[str] = ()  # what the user should know of how its traces and chat files were read
    chats: Mapping[str, ChatFile] = field(default_factory=dict)  # by the name of a workload that sends one
    production_replicas: int | None = None  # of its first configuration, if more are needed than are measured

    @property
    def name(self) -> str:
        """The file's name without its suffix."""
        return self.path.stem

    def workloads_of(self, configuration: Configuration) -> dict[str, AnyWorkload]:
        """Return a configuration's workloads by name. Some run only with speculative decoding and on its baselines."""
        speculates = configuration.settings.speculation != "none"
        if speculates or any(self.baseline(other) is configuration for other in self.configurations):
            return dict(self.workloads)
        return {name: workload for name, workload in self.workloads.items() if name not in self.for_speculation}

    def baseline(self, configuration: Configuration) -> Configuration | None:
        """Return the configuration without speculative decoding that is most like one with it, if there is one."""
        if configuration.settings.speculation == "none":
            return None
        candidates = [
            other
            for other in self.configurations
            if other.settings.speculation == "none" and _comparable(other.settings, configuration.settings)
        ]
        return min(candidates, key=lambda other: len(set(other.changes) ^ set(configuration.changes)), default=None)


Selected = tuple[Experiment, Configuration]


def _comparable(one: Settings, other: Settings) -> bool:
    return all(getattr(one, axis) == getattr(other, axis) for axis in ("model", "weights", "layout", "power_cap_w"))


def load(path: Path) -> Experiment:
    """Return the experiment in a file. Raises InputError with file, line, key and remedy.

    What only an engine can judge, its name and its flags, is refused in the same way by `inferbook.engines.launch`.
    """
    return _parse(YamlFile(path))


def _parse(source: YamlFile) -> Experiment:
    path = source.path
    if is_decision(source.data):
        source.fail((), f"this is a decision file, not an experiment. Run `inferbook decide {path}`.")
    file = source.parse(ExperimentFile, source.data)
    workloads = suite.load(source, file.workloads)
    if workloads.for_speculation == workloads.workloads.keys():
        source.fail(("workloads",), "every workload has `for_speculation`. Remove that from at least one.")
    configurations = Matrix(source, file).configurations()
    _require_context(source, workloads.workloads, configurations)
    return Experiment(
        path=path,
        title=file.title or path.stem,
        smoke=file.smoke,
        family=file.family and not file.smoke,
        repeats=file.repeats,
        restart=file.restart,
        workloads=workloads.workloads,
        traces=workloads.traces,
        for_speculation=frozenset(workloads.for_speculation),
        configurations=configurations,
        item_sources=workloads.item_sources,
        notes=tuple(dict.fromkeys([*workloads.notes, *_chat_notes(workloads.chats.values(), configurations)])),
        chats=workloads.chats,
        production_replicas=file.production_replicas,
    )


def _chat_notes(files: Iterable[ChatFile], configurations: Sequence[Configuration]) -> Iterator[str]:
    """Yield the settings that would make a chat file's replay fail, or differ from production."""
    for file in files:
        for configuration in configurations:
            settings = configuration.settings
            if file.has_tools and not configuration.model.tool_parser:
                yield f"{file.path}: it has `tools`, which vLLM refuses unless {settings.model} has a `tool_parser`."
        if not any(configuration.settings.prefix_caching for configuration in configurations):
            yield f"{file.path}: no configuration sets `prefix_caching: true`, so their turns share no KV cache."


def _require_context(
    source: YamlFile, workloads: Mapping[str, AnyWorkload], configurations: Sequence[Configuration]
) -> None:
    needed, longest = max((workload.context, name) for name, workload in workloads.items())
    for configuration in configurations:
        context = min(configuration.settings.context, configuration.settings_on(on_cpu=True).context)
        if context < needed:
            name = readable(configuration.name)
            problem = f"'{longest}' needs {needed:,} tokens, and {name} has a context of {context:,}."
            source.fail(("workloads",), f"{problem} Raise `context`, or shorten the workload.")


def load_all(path: Path) -> list[Experiment]:
    """Return the experiment in a file, or all those in a folder."""
    if not path.is_dir():
        return [load(path)]
    files = [file for file in sorted(path.glob("*.y*ml")) if not file.name.startswith(("prices", "."))]
    if not files:
        raise InputError(f"{path} holds no experiment file. Give a .yml file, or the folder experiments/.")
    return [_parse(source) for source in map(YamlFile, files) if not is_decision(source.data)]


def select(experiments: Sequence[Experiment], only: Sequence[str]) -> list[Selected]:
    """Return the configurations that match any pattern, or all of them if there is no pattern.

    A pattern is terms joined by commas that must all hold. A term is a setting, or whole parts of the name with or
    without the experiment's in front, and may have wildcards.
    """
    everything = [(experiment, one) for experiment in experiments for one in experiment.configurations]
    if not only:
        return everything
    words = [_terms(experiment, configuration) for experiment, configuration in everything]
    known = {word for some in words for word in some}
    parsed = [Pattern.parse(text, known, without_aliases) for text in only]
    for text, pattern in zip(only, parsed, strict=True):
        if pattern.unknown or not pattern.terms:
            term = pattern.unknown or text
            hint = nearest(term, known, "`inferbook run FILE --dry-run` lists the names.")
            raise InputError(f"--only {text}: no configuration matches '{term}'. {hint}")
        if not any(pattern.holds(some) for some in words):
            raise InputError(f"--only {text}: no configuration matches all of these terms. Repeat --only to mean 'or'.")
    return [one for one, some in zip(everything, words, strict=True) if any(pattern.holds(some) for pattern in parsed)]


def _terms(experiment: Experiment, configuration: Configuration) -> set[str]:
    """Return the words by which `--only` finds a configuration."""
    name = configuration.name
    words = {experiment.name, name, f"{experiment.name}/{name}", *name.split("/")}
    words |= {f"{key}={value}" for key, value in flatten(configuration.settings).items()}
    engine = configuration.settings.engine_name
    words |= {engine, f"engine={engine}"}
    if configuration.headline:
        words.add("headline")
    return {word.lower() for word in words}


def nearest(term: str, known: Iterable[str], otherwise: str) -> str:
    """Return the known word that is nearest to a term as a question, or `otherwise` if none is near."""
    return patterns.remedy(readable(without_aliases(term)), {readable(word) for word in known}, otherwise)


def without_aliases(term: str) -> str:
    """Return a term of `--only` in the spelling that is stored, such as layout=copies2 for parallelism=replicas2."""
    key, equals, value = term.partition("=")
    if not equals:
        return stored_spelling(quantization_name(term))
    key = Settings.aliases().get(key, key)
    return stored_spelling(f"{key}={quantization_name(value) if key == 'weights' else value}")
