"""The options that describe a model, its GPUs, its workload and its server, for the commands that size them."""

from typing import Annotated, Any

from typer import Argument, Option

from inferbook.cli import typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import pool, serving
from inferbook.sizing.models import Model

DEFAULT_GPU = "rtx-pro-6000-server"
QUANTIZATIONS = ", ".join(pool.FORMATS)
_SCHEMES = {
    "W4A4": "W4A4: 4-bit weights and activations, on FP4 tensor cores where the GPU has them",
    "W4A16": "W4A16: 4-bit weights that Marlin kernels multiply in 16 bits, not on FP4 tensor cores",
}

# The panels of --help
WORKLOAD = "Workload"
HARDWARE = "GPUs and weights"
PARALLELISM = "Parallelism"
KV_CACHE = "KV cache"
ENGINE = "vLLM settings"

ModelName = Annotated[str, Argument(metavar="MODEL", help="A catalogue name, a Hugging Face id or a config.json.")]

InputLen = Annotated[int, option("--input-len", typed.tokens, "N", "Prompt tokens per request: 8192 or 8k.", WORKLOAD)]
OutputLen = Annotated[int, option("--output-len", typed.tokens, "N", "Output tokens per request.", WORKLOAD)]
CONTEXT = option("--context", typed.tokens, "N", "Tokens per request, prompt plus output: 32768 or 32k.", WORKLOAD)
Context = Annotated[int, CONTEXT]

GPU = Option("--gpu", metavar="ID", help="The kind of GPU; `inferbook catalogue` lists them.", rich_help_panel=HARDWARE)
GpuName = Annotated[str, GPU]
Gpus = Annotated[int, option("--gpus", typed.gpus, "N", "The number of GPUs in the server.", HARDWARE)]
FilledGpus = Annotated[
    int | None,
    option("--gpus", typed.gpus, "N", "The number of GPUs. By default, tensor parallelism uses them all.", HARDWARE),
]
QUANTIZATION = option(
    "--quantization", pool.parse_format, "FORMAT", f"The weights' format: {QUANTIZATIONS}.", HARDWARE, alias="--weights"
)
Quantization = Annotated[str | None, QUANTIZATION]
WeightsGib = Annotated[
    float | None, option("--weights-gib", typed.gib, "GIB", "The size of all the weights, if you know it.", HARDWARE)
]

Tp = Annotated[int | None, option("--tp", typed.gpus, "N", "Tensor parallel size.", PARALLELISM)]
Pp = Annotated[int | None, option("--pp", typed.gpus, "N", "Pipeline parallel size.", PARALLELISM)]
Replicas = Annotated[
    int | None,
    option(
        "--replicas",
        typed.gpus,
        "N",
        "Independent replicas, each with all the weights. For vLLM's data parallelism on an MoE model, add --ep.",
        PARALLELISM,
        alias="--dp",
    ),
]
Ep = Annotated[
    bool, Option("--ep", help="Expert parallelism: spread the experts over the replicas.", rich_help_panel=PARALLELISM)
]

KvDtype = Annotated[
    str | None,
    option("--kv-dtype", serving.parse_dtype, "TYPE", "bf16 or fp8. [default: the checkpoint's]", KV_CACHE),
]
PrefixCaching = Annotated[
    bool | None,
    Option(
        "--prefix-caching/--no-prefix-caching",
        help="Reuse shared prompt prefixes. [default: vLLM's]",
        rich_help_panel="Prefix caching",
    ),
]
MtpTokens = Annotated[
    int | None,
    option("--mtp-tokens", typed.count_or_zero, "N", "Draft tokens for speculative decoding. [default: 0]", ENGINE),
]
BatchTokens = Annotated[
    int | None,
    option("--max-num-batched-tokens", typed.tokens, "N", "Tokens per engine step. [default: vLLM's]", ENGINE),
]
Sequences = Annotated[
    int | None, option("--max-num-seqs", typed.count, "N", "Requests per engine step. [default: vLLM's]", ENGINE)
]
MemoryUtilization = Annotated[
    float | None,
    option(
        "--gpu-memory-utilization", typed.share, "FRACTION", "GPU memory that vLLM may use. [default: vLLM's]", ENGINE
    ),
]
_VERSION_HELP = f"The vLLM release to predict for. [default: {serving.version_text(serving.DEFAULT)}]"
Version = Annotated[Any, option("--vllm-version", serving.parse_version, "V", _VERSION_HELP, ENGINE)]


def given(**settings: object) -> dict[str, Any]:
    """Return the settings that are not None."""
    return {name: value for name, value in settings.items() if value is not None}


def fill_gpus(settings: dict[str, Any], gpus: int | None) -> dict[str, Any]:
    """Return the settings with all `gpus` in use: spare ones go to tensor parallelism or, if that is set, replicas."""
    if not gpus:
        return settings
    used = settings.get("tp", 1) * settings.get("pp", 1) * settings.get("dp", 1)
    unset = [key for key in ("tp", "dp") if key not in settings]
    if unset and gpus % used == 0:
        return settings | {unset[0]: gpus // used}
    if gpus == used:
        return settings
    flags = {"tp": "--tp", "pp": "--pp", "dp": "--replicas"}
    sizes = " times ".join(f"{flag} {settings[key]}" for key, flag in flags.items() if key in settings)
    raise InputError(f"--gpus {gpus} does not match {sizes}. The parallel sizes must multiply to the number of GPUs.")


def weights(model: Model, quantization: str | None, gib: float | None) -> pool.Weights:
    """Return the size of one replica's weights: `gib` if it is given, or else the model's in that quantization."""
    if gib:
        return pool.Weights(gib, 0, "given")
    quantization = quantization or model.format
    if not quantization:
        raise InputError(f"Give --quantization ({QUANTIZATIONS}) or --weights-gib.")
    return pool.weights(model, pool.parse_format(quantization))


def checkpoint_text(model: Model) -> str:
    """Name the checkpoint and, for NVFP4, say whether it multiplies in 4 bits."""
    name = model.checkpoint or model.title
    return f"{name} ({_SCHEMES[model.scheme]})" if model.scheme else name


def weights_text(size: pool.Weights) -> str:
    """Describe the size, as in "67.7 GiB per replica (published)"."""
    error = f" +/- {size.error_gib:.1f}" if size.error_gib else ""
    return f"{size.gib:.1f}{error} GiB per replica ({size.evidence})"
