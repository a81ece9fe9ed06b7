"""The memory that is left for the KV cache, predicted from the GPU and the weights."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from inferbook.errors import InputError, suggest
from inferbook.sizing import checks, overhead
from inferbook.sizing.architecture import State
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.sizing.pages import divide_up
from inferbook.sizing.serving import Serving

FORMATS: tuple[Format, ...] = get_args(Format)
# With their scales: a byte for 16 values in NVFP4 and for 32 in MXFP4; 20 bits for 32 to 128 values in INT4.
BYTES: dict[Format, float] = {"bf16": 2, "fp8": 1, "nvfp4": 0.5625, "mxfp4": 0.53125, "int4": 0.55}
_SPELLINGS = {"fp16": "bf16", "bfloat16": "bf16", "awq": "int4", "gptq": "int4", "w4a16": "int4"}
_COUNT_ERROR = 0.02  # of the parameters counted
TABLE_IN_HOST_MEMORY = (0, 30)  # the first release whose default that is, for an n-gram table
OFFLOADS_TABLE = "VLLM_PLE_CPU_OFFLOAD"  # the variable that moves the table there in some earlier builds


@dataclass(frozen=True)
class Weights:
    """The size of all of a model's weights, how far it may be off, and where it comes from."""

    gib: float
    error_gib: float
    evidence: Literal["given", "published", "predicted"]
    table_gib: float = 0  # an n-gram table on top of `gib`, which need not be on the GPUs


@dataclass(frozen=True)
class Pool:
    """One GPU's KV cache memory with its likely range, and what else the GPU holds. Zero if nothing is left."""

    gib: float
    low_gib: float
    high_gib: float
    weights_gib: float
    overhead_gib: float


def parse_format(text: str) -> Format:
    """Return the quantization that `text` spells, such as "int4" for "AWQ". Raises ValueError."""
    name = _SPELLINGS.get(text.lower(), text.lower())
    for known in FORMATS:
        if known == name:
            return known
    raise ValueError(f"is not a known quantization. {suggest(text, FORMATS)}")


def expert_bytes(model: Model, format: Format) -> float:
    """Return the bytes per parameter of the experts in this quantization."""
    trained_in_fp4 = model.keys.values.get("expert_dtype") == "fp4" and format != "bf16"  # DeepSeek-V4; the rest is FP8
    return min(BYTES[format], BYTES["mxfp4"]) if trained_in_fp4 else BYTES[format]


def _expert_padding(model: Model, format: Format) -> float:
    """MXFP4's kernels pad each expert's matrices to whole tiles, which for gpt-oss adds 9%."""
    if format != "mxfp4" or not model.parameters.experts:
        return 1
    hidden, width = model.architecture.hidden_size, model.keys.size("moe_intermediate_size", "intermediate_size")
    return 256 * divide_up(hidden, 256) * 128 * divide_up(width, 128) / (hidden * width)


def estimate(model: Model, format: Format) -> Weights:
    """Estimate the weights' size from the parameter count.

    Checkpoints of one format quantize all layers, or only the feed-forward parts. The error spans both. The first is
    usual in FP8 and for plain dense models, and for the others the estimate is the middle.
    """
    try:
        parameters = model.parameters
    except InputError as error:
        raise InputError(
            f"{error} The weights cannot be sized without it; give their size or the KV cache memory."
        ) from None
    quantized_bytes = BYTES[format]
    experts = parameters.experts * expert_bytes(model, format) * _expert_padding(model, format)
    certain = experts + 2 * parameters.embeddings
    least = certain + quantized_bytes * (parameters.dense + parameters.mixers)
    if parameters.experts:
        most = certain + 2 * parameters.mixers + 2 * parameters.dense
    elif format == "fp8":
        most = least
    else:
        most = certain + 2 * parameters.mixers + quantized_bytes * parameters.dense
    if format == "mxfp4" and parameters.experts:  # a format for experts only
        least = most
    plain_and_dense = not parameters.experts and not model.architecture.caches(State)
    likely = least if format == "fp8" or plain_and_dense else (least + most) / 2
    margin = most - likely + _COUNT_ERROR * most
    return Weights(likely / 2**30, margin / 2**30, "predicted", ngram_table_gib(model, format))


def weights(model: Model, format: Format) -> Weights:
    """Return the size of one replica's weights: the catalogue's published size, or else an estimate."""
    if format in model.weights_gib:
        return Weights(model.weights_gib[format], 0, "published", ngram_table_gib(model, format))
    return estimate(model, format)


def _fraction_per_gpu(model: Model, serving: Serving, whole: Weights) -> float:
    if not serving.ep:
        return 1 / (serving.tp * serving.pp)
    parameters = model.parameters
    if not parameters.experts:
        raise InputError(f"ep: {model.title} has no experts, so expert parallelism does not apply.")
    repeated = min(1, 2 * (parameters.total - parameters.experts) / 2**30 / whole.gib)  # taken as 16-bit
    return (repeated + (1 - repeated) / serving.dp) / (serving.tp * serving.pp)


def _draft_gib(model: Model, serving: Serving) -> float:
    """One more layer, which checkpoints leave in 16 bits."""
    if not (serving.mtp_tokens and model.architecture.draft):
        return 0
    in_layers = model.parameters.total - model.parameters.embeddings
    return 2 * in_layers / len(model.architecture.layers) / 2**30


def ngram_table_gib(model: Model, format: Format) -> float:
    """Return the GiB of the model's n-gram table. Where the catalogue has no size for a format, it is in 16 bits."""
    return model.host_gib.get(format, model.host_gib.get("bf16", 0))


def table_on_gpus_gib(serving: Serving, whole: Weights) -> float:
    """Return the GiB of n-gram table on one replica's GPUs. From 0.30, vLLM keeps it in host memory."""
    return whole.table_gib if serving.version < TABLE_IN_HOST_MEMORY else 0


def predict(
    model: Model, serving: Serving, card: Card, whole: Weights, constants: overhead.Constants = overhead.FITTED
) -> Pool:
    """Return the KV cache memory that is left on each GPU after its part of the `whole` weights and the overhead."""
    checks.positive(weights_gib=whole.gib)
    serving = replace(serving, card=card)
    fraction = _fraction_per_gpu(model, serving, whole)
    table_gib = table_on_gpus_gib(serving, whole) / (serving.tp * serving.pp)
    loaded_gib = fraction * (whole.gib + _draft_gib(model, serving)) + table_gib
    error_gib = fraction * whole.error_gib
    free_gib = overhead.budget_gib(serving, card) - loaded_gib
    overhead_gib = overhead.terms(model, serving).gib(constants)
    least_gib, most_gib = overhead.likely_range(overhead_gib)
    return Pool(
        gib=max(0, free_gib - overhead_gib),
        low_gib=max(0, free_gib - most_gib - error_gib),
        high_gib=max(0, free_gib - least_gib + error_gib),
        weights_gib=loaded_gib,
        overhead_gib=overhead_gib,
    )
