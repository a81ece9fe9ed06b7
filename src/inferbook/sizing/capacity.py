"""How many sessions of one length a server holds: the figure that vLLM logs as its maximum concurrency."""

import math

from inferbook.sizing import blocks, checks
from inferbook.sizing.architecture import Compressed
from inferbook.sizing.models import Model
from inferbook.sizing.serving import VALUE_BYTES, Serving


def kv_dtype(model: Model, serving: Serving) -> str:
    if serving.kv_dtype != "auto":
        return serving.kv_dtype
    return "fp8" if model.declares_fp8_cache or model.architecture.caches(Compressed) else "bf16"


def footprint(model: Model, serving: Serving, context: int) -> blocks.Footprint:
    checks.positive(context=context)
    serving.check(model.architecture)
    return blocks.footprint(model.architecture, serving, context, VALUE_BYTES[kv_dtype(model, serving)])


def sessions(model: Model, serving: Serving, context: int, pool_gib: float) -> float:
    """Over all `dp` copies, unrounded. `pool_gib` is one GPU's."""
    checks.not_negative(pool_gib=pool_gib)
    one = footprint(model, serving, context)
    return serving.dp * math.floor(pool_gib * 2**30 / one.block_bytes) / one.blocks


def whole_sessions(model: Model, serving: Serving, context: int, pool_gib: float) -> int:
    """A session cannot straddle two copies."""
    return serving.dp * math.floor(sessions(model, serving, context, pool_gib) / serving.dp)
