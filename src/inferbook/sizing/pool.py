"""The memory that is left for the KV cache, predicted from the card and the weights."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from inferbook.errors import InputError, suggest
from inferbook.sizing import checks
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.sizing.serving import Serving

FORMATS: tuple[Format, ...] = get_args(Format)
# With their scales: a byte for 16 values in NVFP4 and for 32 in MXFP4; 20 bits for 32 to 128 values in INT4.
BYTES: dict[Format, float] = {"bf16": 2, "fp8": 1, "nvfp4": 0.5625, "mxfp4": 0.53125, "int4": 0.55}
_SPELLINGS = {"fp16": "bf16", "bfloat16": "bf16", "awq": "int4", "gptq": "int4", "w4a16": "int4"}
_COUNT_ERROR = 0.02  # of the parameters counted


class Overhead(NamedTuple):
    """GiB that a GPU keeps for activations, CUDA graphs and the driver."""

    least: float
    mean: float
    most: float


# From results/published/kv-pools.csv, to the half GiB. A test holds them to that table.
ALONE, SPLIT = Overhead(0.5, 3, 7), Overhead(1, 5.5, 9)


@dataclass(frozen=True)
class Weights:
    gib: float
    error_gib: float
    evidence: Literal["given", "published", "predicted"]


@dataclass(frozen=True)
class Pool:
    """On one GPU; zero where the weights leave nothing."""

    gib: float
    low_gib: float
    high_gib: float
    weights_gib: float


def parse_format(text: str) -> Format:
    for known in FORMATS:
        if known == _SPELLINGS.get(text.lower(), text.lower()):
            return known
    raise ValueError(f"is not a weight format. {suggest(text, FORMATS)}")


def expert_bytes(model: Model, format: Format) -> float:
    born_narrow = model.keys.values.get("expert_dtype") == "fp4" and format != "bf16"  # DeepSeek-V4; the rest is FP8
    return min(BYTES[format], BYTES["mxfp4"]) if born_narrow else BYTES[format]


def estimate(model: Model, format: Format) -> Weights:
    """Checkpoints of one format differ in what they quantize: all layers, or only the experts or feed-forward parts."""
    try:
        p = model.parameters
    except InputError as error:
        raise InputError(f"{error} The weights cannot be sized without it; give their size or the pool.") from None
    narrow = BYTES[format]
    always = p.experts * expert_bytes(model, format) + 2 * p.embeddings
    least = always + narrow * (p.dense + p.mixers)
    most = (
        least if format == "fp8" and not p.experts else always + 2 * p.mixers + (2 if p.experts else narrow) * p.dense
    )
    return Weights((least + most) / 2**31, ((most - least) / 2 + _COUNT_ERROR * most) / 2**30, "predicted")


def weights(model: Model, format: Format) -> Weights:
    """Of one whole copy: the catalogue's published size, or else an estimate from the parameters."""
    return (
        Weights(model.weights_gib[format], 0, "published") if format in model.weights_gib else estimate(model, format)
    )


def _share_per_gpu(model: Model, s: Serving, whole: Weights) -> float:
    if not s.ep:
        return 1 / (s.tp * s.pp)
    p = model.parameters
    if not p.experts:
        raise InputError(f"ep: {model.title} has no experts to spread.")
    repeated = min(1, 2 * (p.total - p.experts) / 2**30 / whole.gib)  # taken as 16-bit
    return (repeated + (1 - repeated) / s.dp) / (s.tp * s.pp)


def _draft_gib(model: Model, s: Serving) -> float:
    """One more layer, which checkpoints leave in 16 bits."""
    if not (s.mtp_tokens and model.architecture.draft):
        return 0
    return 2 * (model.parameters.total - model.parameters.embeddings) / len(model.architecture.layers) / 2**30


def overhead(s: Serving) -> Overhead:
    return SPLIT if s.tp * s.pp > 1 or (s.ep and s.dp > 1) else ALONE


def predict(model: Model, s: Serving, card: Card, whole: Weights) -> Pool:
    checks.positive(weights_gib=whole.gib)
    share, kept = _share_per_gpu(model, s, whole), overhead(s)
    loaded, doubt = share * (whole.gib + _draft_gib(model, s)), share * whole.error_gib
    room = s.memory_share * card.memory_gib - loaded
    return Pool(max(0, room - kept.mean), max(0, room - kept.most - doubt), max(0, room - kept.least + doubt), loaded)
