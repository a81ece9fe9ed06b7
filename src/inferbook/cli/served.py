"""The options that describe a model, its cards and its server, for the commands that size them."""

from typing import Annotated, Any

from typer import Argument, Option

from inferbook.cli import typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import pool, serving
from inferbook.sizing.models import Model

DEFAULT_CARD = "rtx-pro-6000-server"

ModelName = Annotated[str, Argument(metavar="MODEL", help="A catalogue name, a Hugging Face id or a config.json.")]
CardName = Annotated[str, Option("--gpu", metavar="ID", help="A card; `inferbook catalogue` lists them.")]
Gpus = Annotated[int, option("--gpus", typed.gpus, "N", "Cards in the server.")]
FilledGpus = Annotated[int | None, option("--gpus", typed.gpus, "N", "Split one copy over all, unless told.")]
Tp = Annotated[int | None, option("--tp", typed.gpus, "N", "Tensor parallel size.")]
Pp = Annotated[int | None, option("--pp", typed.gpus, "N", "Pipeline parallel size.")]
Dp = Annotated[int | None, option("--dp", typed.gpus, "N", "Copies.")]
Ep = Annotated[bool, Option("--ep", help="The copies share one set of experts.")]
InputLen = Annotated[int, option("--input-len", typed.tokens, "N", "A request's prompt.")]
OutputLen = Annotated[int, option("--output-len", typed.tokens, "N", "A request's answer.")]
Context = Annotated[int, option("--context", typed.tokens, "N", "Tokens in a session: 32768 or 32k.")]
Format = Annotated[str | None, option("--weights", pool.parse_format, "FORMAT", ", ".join(pool.FORMATS) + ".")]
WeightsGib = Annotated[float | None, option("--weights-gib", typed.gib, "GIB", "Or the size of one whole copy.")]
KvDtype = Annotated[str | None, option("--kv-dtype", serving.parse_dtype, "TYPE", "bf16 or fp8. [default: auto]")]
PrefixCaching = Annotated[bool | None, Option("--prefix-caching/--no-prefix-caching", help="[default: vLLM's]")]
MtpTokens = Annotated[int | None, option("--mtp-tokens", typed.count_or_zero, "N", "Draft tokens. [default: 0]")]
Batch = Annotated[int | None, option("--max-num-batched-tokens", typed.tokens, "N", "[default: vLLM's]")]
MemoryShare = Annotated[float | None, option("--gpu-memory-utilization", typed.share, "SHARE", "[default: vLLM's]")]
Version = Annotated[
    Any, option("--vllm-version", serving.parse_version, "V", f"[default: {serving.version_text(serving.DEFAULT)}]")
]


def given(**settings: object) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def fill(settings: dict[str, Any], gpus: int | None) -> dict[str, Any]:
    """The cards that the given sizes leave go to tensor parallelism, or to copies if that is given too."""
    if not gpus:
        return settings
    used = settings.get("tp", 1) * settings.get("pp", 1) * settings.get("dp", 1)
    free = next((key for key in ("tp", "dp") if key not in settings), None)
    if gpus % used or (gpus != used and not free):
        sizes = " times ".join(f"--{key} {settings[key]}" for key in ("tp", "pp", "dp") if key in settings)
        raise InputError(f"--gpus {gpus} cannot be filled evenly by {sizes}.")
    return settings | ({free: gpus // used} if free else {})


def weights(model: Model, format: str | None, gib: float | None) -> pool.Weights:
    if gib:
        return pool.Weights(gib, 0, "given")
    if not format:
        raise InputError(f"Give --weights ({', '.join(pool.FORMATS)}) or --weights-gib.")
    return pool.weights(model, pool.parse_format(format))


def weights_text(weights: pool.Weights) -> str:
    doubt = f" +-{weights.error_gib:.1f}" if weights.error_gib else ""
    return f"{weights.gib:.1f}{doubt} GiB a copy ({weights.evidence})"
