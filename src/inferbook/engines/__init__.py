"""The inference engines that inferbook can start. To add one, implement `Engine` and give it a line in `ENGINES`."""

from collections.abc import Iterator
from dataclasses import replace

from inferbook.engines.llamacpp.engine import LlamaCpp
from inferbook.engines.protocol import Engine, Launch
from inferbook.engines.sglang.engine import Sglang
from inferbook.engines.vllm.engine import Vllm
from inferbook.errors import InputError, suggest
from inferbook.spec.configuration import Configuration

__all__ = ["ENGINES", "Engine", "Launch", "engine_of", "launch"]

# By the name that an experiment file gives as `engine`.
ENGINES: dict[str, type[Engine]] = {
    "vllm": Vllm,
    "sglang": Sglang,
    "llama.cpp": LlamaCpp,
}


def engine_of(configuration: Configuration) -> type[Engine]:
    """Return the engine that serves a configuration. Raises InputError, with file and line, if there is none."""
    choice = configuration.settings.engine_name
    if choice not in ENGINES:
        place = configuration.written_at.get("engine", "engine")
        remedy = f"{suggest(choice, ENGINES)} Or give a whole version such as 0.25.1, or the path of a `vllm`."
        raise InputError(f"{place}: '{choice}' is not an engine. {remedy}")
    return ENGINES[choice]


def launch(configuration: Configuration, on_cpu: bool = False) -> Launch:
    """Return the checkpoints, flags and variables with which its engine serves a configuration.

    Raises InputError, with file and line, for a setting that the engine lacks, or a flag that is not the user's to set.
    """
    engine = engine_of(configuration)
    for setting, problem in _refused(engine, configuration):
        place = configuration.written_at.get(setting) or configuration.written_at.get("engine", setting)
        raise InputError(f"{place}: {problem}")
    return replace(engine.launch(configuration, on_cpu), routing=configuration.routing)


def _refused(engine: type[Engine], configuration: Configuration) -> Iterator[tuple[str, str]]:
    """The settings for the CPU are checked too, so that a file is refused on every machine or on none."""
    settings = configuration.settings_on(on_cpu=True)
    for flag in settings.flags:
        remedy = engine.reserved_flags.get(flag.partition(".")[0].removeprefix("no-"))
        if remedy:
            yield f"flags.{flag}", f"inferbook sets or forbids this flag. {remedy}"
    for setting, reason in engine.lacks.items():
        if setting in settings.model_fields_set:
            yield setting, f"{engine.title} has no `{setting}`: {reason} Set it for the others under `engines`."
    for role, setting in (("model", "weights"), ("draft", "speculation")):
        checkpoint = configuration.checkpoints.get(role)
        if checkpoint and engine.reads_gguf and not checkpoint.file:
            remedy = "Give it a checkpoint such as `q8_0: owner/name/file.gguf`, and `quantization: q8_0`."
            yield setting, f"{engine.title} reads only GGUF files, and {checkpoint.name} is not one. {remedy}"
        if checkpoint and checkpoint.file and not engine.reads_gguf:
            yield setting, f"inferbook does not serve GGUF files with {engine.title}. Add `engine: llama.cpp`."
    yield from engine.unsupported(configuration, on_cpu=False)
    yield from engine.unsupported(configuration, on_cpu=True)
