"""From a configuration's settings to the flags and the command of `llama-server`."""

from collections.abc import Iterator

from pydantic import JsonValue

from inferbook.engines.arguments import words
from inferbook.engines.protocol import Flags, Launch
from inferbook.runtime.checkpoints import folder_of
from inferbook.spec.configuration import Configuration
from inferbook.spec.spelling import readable

_MOST_SLOTS = 256  # with more, the server crashes
_KV_DTYPES = {"bf16": "bf16", "fp16": "f16", "q8_0": "q8_0", "q4_0": "q4_0", "auto": None}
_FLASH_ATTENTION = {"auto": None, "flash_attn": "on"}
_SPECULATIVE_TYPES = {"mtp": "draft-mtp", "draft_model": "draft-simple", "ngram": "ngram-simple"}
_FILE_FLAGS = {"model": "model", "draft": "spec-draft-model"}  # by the checkpoint's role
_REMEDIES = {
    "split-mode device": "Use `layout`.",
    "ctx-size kv-unified": "Use `context`.",
    "parallel": "Use `max_num_seqs`.",
    "cache-type-k cache-type-v": "Use `kv_dtype`.",
    "cache-prompt": "Use `prefix_caching`.",
    "spec-type spec-draft-n-max spec-draft-model model-draft spec-draft-hf hf-repo-draft": "Use `speculation`.",
    "model model-file draft-file model-url hf-repo hf-file docker-repo": "Name it under `models`.",
    "host port alias api-prefix offline log-disable": "Remove it.",
    "metrics": "Remove it: runs are checked against the server's counters.",
    "api-key api-key-file hf-token": "Remove it: flags are stored with every run.",
}
RESERVED = {flag: remedy for flags, remedy in _REMEDIES.items() for flag in flags.split()}


def unsupported(configuration: Configuration, on_cpu: bool) -> Iterator[tuple[str, str]]:
    """Yield each setting whose value llama.cpp cannot serve, with the reason."""
    settings = configuration.settings_on(on_cpu)
    layout = configuration.layout
    if layout.dp > 1 or layout.ep or min(layout.tp, layout.pp) > 1:
        yield "layout", f"llama.cpp cannot run {readable(str(layout))}. Use 1gpu, ppN or tpN."
    if settings.pcie_workarounds and layout.server_gpus > 1:
        yield "pcie_workarounds", "llama.cpp has no switch for them. Set it for the others under `engines`."
    if settings.kv_dtype not in _KV_DTYPES:
        yield "kv_dtype", f"llama.cpp has no {settings.kv_dtype} KV cache. Use one of {', '.join(_KV_DTYPES)}."
    if settings.attention_backend not in _FLASH_ATTENTION:
        yield "attention_backend", f"llama.cpp has no {settings.attention_backend} backend. Use auto or flash_attn."
    # The default would allocate millions of tokens.
    if "max_num_seqs" not in settings.model_fields_set or settings.max_num_seqs > _MOST_SLOTS:
        reason = "llama.cpp allocates `context` tokens of KV cache for each concurrent request when it starts."
        yield "max_num_seqs", f"{reason} Set `max_num_seqs` to as many as fit, and at most {_MOST_SLOTS}."
    speculative = configuration.speculative_config()
    method = speculative.get("method")
    if speculative and method not in _SPECULATIVE_TYPES:
        methods = ", ".join(_SPECULATIVE_TYPES)
        yield "speculation", f"inferbook has no speculative method '{method}' for llama.cpp. Use one of {methods}."
    for key in speculative:
        if key not in ("method", "num_speculative_tokens") and (method, key) != ("ngram", "prompt_lookup_max"):
            yield "speculation", f"llama.cpp's speculative decoding has no `{key}`. Define a method without it."


def flags_of(configuration: Configuration, on_cpu: bool) -> Flags:
    """Return what a configuration's settings stand for. They enter a run's key, so their spelling never changes."""
    settings = configuration.settings_on(on_cpu)
    layout = configuration.layout
    checkpoints = configuration.checkpoints
    flags: dict[str, JsonValue] = {
        # One repository holds many quantizations, so the file's name must be in the key. `command` makes it a path.
        **{f"{role}-file": checkpoints[role].file for role in _FILE_FLAGS if role in checkpoints},
        "ctx-size": settings.context * settings.max_num_seqs,
        "parallel": settings.max_num_seqs,
        "kv-unified": False,
        "cache-type-k": _KV_DTYPES[settings.kv_dtype],
        "cache-type-v": _KV_DTYPES[settings.kv_dtype],
        "cache-prompt": settings.prefix_caching,
        "cache-ram": None if settings.prefix_caching else 0,
        "flash-attn": _FLASH_ATTENTION[settings.attention_backend],
        "jinja": True,  # reasoning and tool calls are then parsed by the model's chat template
        # Left alone, it moves what does not fit to the CPU, and a build without CUDA runs there altogether.
        "fit": "off",
        "device": "none" if on_cpu else ",".join(f"CUDA{index}" for index in range(layout.server_gpus)),
        "n-gpu-layers": None if on_cpu else "all",
    }
    if layout.server_gpus > 1:
        flags["split-mode"] = "tensor" if layout.tp > 1 else "layer"
    flags |= _speculative_flags(configuration) | settings.flags
    return {name: value for name, value in flags.items() if value is not None}


def _speculative_flags(configuration: Configuration) -> dict[str, JsonValue]:
    config = configuration.speculative_config()
    if not config:
        return {}
    tokens = config["num_speculative_tokens"]
    flags: dict[str, JsonValue] = {"spec-type": _SPECULATIVE_TYPES[config["method"]], "spec-draft-n-max": tokens}
    if config["method"] == "ngram":
        # It never proposes a draft that is shorter than the n-gram which it looked up.
        flags["spec-ngram-simple-size-n"] = min(config.get("prompt_lookup_max", tokens), tokens)
        flags["spec-ngram-simple-size-m"] = tokens
    return flags


def command(launch: Launch, port: int) -> list[str]:
    """Return the `llama-server` command of a launch, with the paths of its files."""
    flags: dict[str, JsonValue] = {"host": "127.0.0.1", "port": port, "alias": launch.served_name}
    flags |= {"metrics": True, "offline": True, **launch.flags}
    for role, flag in _FILE_FLAGS.items():
        if role in launch.checkpoints:
            flags[flag] = str(folder_of(launch.checkpoints[role]) / str(flags.pop(f"{role}-file")))
    for flag in ("flash-attn", "fit", "reasoning"):  # they take the words on and off, which YAML reads as booleans
        if isinstance(flags.get(flag), bool):
            flags[flag] = "on" if flags[flag] else "off"
    return ["llama-server", *words(flags)]
