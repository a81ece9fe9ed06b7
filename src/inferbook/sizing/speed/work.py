"""The bytes and FLOPs that a model asks of one GPU. Nothing here is fitted."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from inferbook.sizing import capacity, pool
from inferbook.sizing.architecture import Attention, Cache, Compressed, Index, Latent, State
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.sizing.serving import VALUE_BYTES, Serving

# The compute capability from which tensor cores multiply in a format. Other formats are widened to 16 bits first.
_NATIVE = {"fp8": 8.9, "nvfp4": 10.0}
_INDEX_HEADS = 64  # of sparse attention, where a config does not say


class Work(NamedTuple):
    bytes: float
    flops: float


class Matrices(NamedTuple):
    bytes: float  # of all of them
    flops: float  # for one token
    narrowing: float  # 16 bits over the width that the card multiplies them in


@dataclass(frozen=True)
class Weights:
    """One GPU's part of a pass through all layers."""

    dense: Matrices
    experts: Matrices
    head: Matrices
    active_share: float  # of the experts, for one token


def weights(model: Model, format: Format, whole: pool.Weights, card: Card, s: Serving) -> Weights:
    """What the checkpoint holds beyond experts and embeddings is taken to be the dense part."""
    p, native = model.parameters, (card.compute_capability or 0) >= _NATIVE.get(format, 99)
    narrow, dense = pool.BYTES[format], p.dense + p.mixers
    in_layers = max(whole.gib * 2**30 - 2 * p.embeddings, 0.25 * (dense + p.experts))
    expert_bytes = min(pool.expert_bytes(model, format) * p.experts, in_layers * p.experts / (dense + p.experts))
    dense_bytes = min(2 * dense, in_layers - expert_bytes)
    expert_bytes = in_layers - dense_bytes if p.experts else 0
    head = model.architecture.vocabulary * model.architecture.hidden_size / s.tp
    return Weights(
        dense=Matrices(dense_bytes / s.tp, 2 * dense / s.tp, 2 * dense / dense_bytes if native else 1),
        experts=Matrices(expert_bytes / s.tp, 2 * p.active_experts / s.tp, 2 / narrow if native else 1),
        head=Matrices(2 * head, 2 * head, 1),
        active_share=p.active_experts / p.experts if p.experts else 1,
    )


def _layer(model: Model, cache: Cache, s: Serving, length: float, prompt: bool) -> Work:
    heads, value_bytes = model.architecture.attention_heads / s.tp, VALUE_BYTES[capacity.kv_dtype(model, s)]
    chosen = model.keys.size("index_topk", default=0) or length
    index_flops = 2 * model.keys.size("index_n_heads", default=_INDEX_HEADS)
    match cache:
        case Attention():
            seen = min(length, cache.window or length) * cache.head_dim
            return Work(2 * seen * max(1, cache.kv_heads / s.tp) * value_bytes, 4 * heads * seen)
        case Latent():
            seen, index = min(length, chosen), length * cache.index_dim * (not cache.shares_index)
            # A prompt attends to unfolded keys and values, which are narrower than the latent vector.
            unfolded = model.keys.size("qk_nope_head_dim") + model.keys.size("v_head_dim")
            width = cache.rope_dim + (unfolded if prompt and not cache.index_dim else 2 * cache.rank)
            read = seen * (cache.rank + cache.rope_dim) * value_bytes
            return Work(read + index, 2 * heads * width * seen + index_flops * index)
        case Compressed():
            summaries = length / cache.ratio if cache.ratio else 0
            index = summaries * cache.index_dim * (cache.ratio == 4)
            seen = (min(length, cache.window) + (min(summaries, chosen) if index else summaries)) * cache.head_dim
            return Work(seen * value_bytes + index, 4 * heads * seen + index_flops * index)
        case Index():
            return Work(2 * length / cache.ratio * cache.dim, 0)
        case State():  # read, updated and written back
            values = cache.matrix_values / s.tp
            return Work(2 * values * (cache.matrix_value_bytes or 4), 8 * values)


def attention(model: Model, s: Serving, length: float, prompt: bool = False) -> Work:
    """Of one token that follows `length` others, over all layers."""
    kinds = Counter(cache for layer in model.architecture.layers for cache in layer)
    each = [(n, _layer(model, cache, s, length, prompt)) for cache, n in kinds.items()]
    return Work(sum(n * work.bytes for n, work in each), sum(n * work.flops for n, work in each))
