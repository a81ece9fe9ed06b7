"""The simple rules that others size by, to set beside vLLM's own arithmetic."""

import math

from inferbook.sizing import capacity
from inferbook.sizing.architecture import Attention, Cache, Compressed, Latent, State
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Model
from inferbook.sizing.serving import VALUE_BYTES, Serving

RULE_SHARE, RULE_RESERVE_GIB = 0.9, 3


def textbook_sessions(model: Model, s: Serving, context: int, pool_gib: float) -> float:
    """The usual calculator: for each token, a key and a value for every KV head of every layer."""
    heads = model.architecture.attention_heads
    kv_heads = model.keys.size("num_key_value_heads", default=heads)
    head_dim = model.keys.size("head_dim", default=0) or model.architecture.hidden_size // heads
    token_bytes = 2 * len(model.architecture.layers) * max(1, kv_heads // s.tp) * head_dim / s.pp / s.dcp
    return s.dp * pool_gib * 2**30 / (token_bytes * VALUE_BYTES[capacity.kv_dtype(model, s)] * context)


def proportional_sessions(model: Model, s: Serving, context: int, pool_gib: float, served_context: int) -> float:
    """The two-card article's: the tokens that vLLM logs for `served_context`, divided by another length."""
    return capacity.sessions(model, s, served_context, pool_gib) * served_context / context


def card_budget_gib(card: Card) -> float:
    """The four-card article's memory for weights and cache. It starts from the card's memory to one decimal."""
    return RULE_SHARE * round(card.memory_gib, 1) - RULE_RESERVE_GIB


def _conversation_bytes(cache: Cache, s: Serving, context: int, value_bytes: int) -> float:
    match cache:
        case Attention(window=0):
            return context * 2 * cache.kv_heads * cache.head_dim * value_bytes
        case Latent():
            return s.tp * context * (cache.rank + cache.rope_dim) * value_bytes
        case Compressed() if cache.ratio:
            return s.tp * context / cache.ratio * cache.head_dim * value_bytes
        case State():
            return cache.matrix_values * (cache.matrix_value_bytes or 4)
    return 0


def conversation_gib(model: Model, s: Serving, context: int) -> float:
    """As the four-card article counts: layers that keep the whole context, and states, but no windows or padding."""
    value_bytes = VALUE_BYTES[capacity.kv_dtype(model, s)]
    caches = [cache for layer in model.architecture.layers for cache in layer]
    counted = sum(_conversation_bytes(cache, s, context, value_bytes) for cache in caches)
    return counted / 2**30 or capacity.footprint(model, s, context).gib * s.tp * s.pp  # if it has only windows


def users_per_card_rule(model: Model, s: Serving, context: int, card: Card, weights_gib: float) -> int:
    """The four-card article's whole conversations, over all copies."""
    left = s.tp * s.pp * card_budget_gib(card) - weights_gib
    return s.dp * math.floor(max(0, left) / conversation_gib(model, s, context))
