"""From a config.json to its architecture, for the model types whose implementation in vLLM is known here."""

import re
from collections.abc import Callable
from dataclasses import replace

from inferbook.sizing.architecture import Architecture, Attention, Compressed, Index, Latent, Layer, State
from inferbook.sizing.catalogue import plain
from inferbook.sizing.config import Config

# What transformers fills in. Gemma 3's files rely on it.
_GEMMA = {"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_DEFAULTS: dict[str, dict[str, object]] = {
    "llama": {"vocab_size": 32000},
    "gemma": {"head_dim": 256},
    "gemma2": _GEMMA | {"sliding_window_pattern": 2},
    "gemma3": _GEMMA | {"sliding_window_pattern": 6, "vocab_size": 262208},
    "gemma4": {"head_dim": 256, "global_head_dim": 512, "sliding_window_pattern": 6},
    "gpt_oss": {"sliding_window_pattern": 2},
    "cohere2": {"sliding_window_pattern": 4},
    "qwen3": {"head_dim": 128},
    "nemotron_h": {"conv_kernel": 4},
}
_MULTI_HEAD = ("llama", "phi3")  # these have a KV head for each head unless they say otherwise


def _attention(c: Config) -> Attention:
    heads = c.size("num_attention_heads")
    kv_heads = c.size("num_key_value_heads", default=heads if c.model_type in _MULTI_HEAD else None)
    head_dim = c.size("head_dim", "attention_head_dim", default=0) or max(1, c.size("hidden_size") // heads)
    return Attention(kv_heads, head_dim)


def _every(c: Config, interval: int, last: Layer, others: Layer) -> list[Layer]:
    return [others if (i + 1) % interval else last for i in range(c.depth)]


def _plain(c: Config) -> list[Layer]:
    """Full attention, sliding windows, or both in turn."""
    for key in ("kv_lora_rank", "hybrid_override_pattern", "linear_num_value_heads", "num_kv_shared_layers"):
        if c.values.get(key) and (c.model_type, key) != ("gemma4", "num_kv_shared_layers"):
            c.refuse(f"'{key}' is not understood in a model of type {c.model_type}.")
    full = _attention(c)
    sliding = c.per_layer("layer_types", {"full_attention": False, "sliding_attention": True})
    if sliding is None and c.values.get("use_sliding_window"):
        c.refuse("'use_sliding_window' is not understood without 'layer_types'.")
    if sliding is None and "sliding_window_pattern" in c.values:
        sliding = [bool((i + 1) % c.size("sliding_window_pattern")) for i in range(c.depth)]
    if sliding is None:
        switched_off = c.model_type.startswith("qwen") or "use_sliding_window" in c.values
        sliding = [not switched_off and c.size("sliding_window", default=0) > 0] * c.depth
    return [(replace(full, window=c.size("sliding_window")) if slides else full,) for slides in sliding]


def _gemma4(c: Config) -> list[Layer]:
    """Its full layers have heads of their own size, and its last layers may read earlier layers' caches."""
    local, own = _attention(c), c.values.get("per_layer_config")
    if own:  # newer files list the full layers' sizes instead
        listed = list(own.values()) if isinstance(own, dict) else [None]
        if not isinstance(listed[0], dict) or any(sizes != listed[0] for sizes in listed):
            c.refuse("'per_layer_config' is understood only if it gives the same sizes for every full layer.")
        full = _attention(Config(c.name, c.values | listed[0] | {"text_config": None}))
    else:
        narrowed = c.values.get("attention_k_eq_v", True) and c.size("num_global_key_value_heads", default=0)
        full = Attention(narrowed or local.kv_heads, c.size("global_head_dim"))
    layers = [(full,) if layer == (local,) else layer for layer in _plain(c)[:-1]] + [(full,)]
    cached = c.depth - c.size("num_kv_shared_layers", default=0)
    return [layer if i < cached else () for i, layer in enumerate(layers)]


def _llama4(c: Config) -> list[Layer]:
    full = _attention(c)
    local = replace(full, window=c.size("attention_chunk_size", default=0), chunked=True)
    if not local.window:
        return [(full,)] * c.depth
    listed = c.values.get("no_rope_layers") and c.per_layer("no_rope_layers", {0: (full,), 1: (local,)})
    return listed or _every(c, c.size("no_rope_layer_interval", default=4), (full,), (local,))


def _delta_net(c: Config) -> list[Layer]:
    keys = c.size("linear_num_key_heads") * c.size("linear_key_head_dim")
    values = c.size("linear_num_value_heads") * c.size("linear_value_head_dim")
    matrix_bytes = 2 if c.model_type == "qwen3_next" else c.number_bytes("mamba_ssm_dtype", default=2)
    tail = c.size("linear_conv_kernel_dim") - 1
    linear: Layer = (State("delta", 2 * keys + values, tail, values * c.size("linear_key_head_dim"), matrix_bytes),)
    full: Layer = (_attention(c),)
    if "indexer_head_dim" in c.values:
        full += (Index(c.size("indexer_head_dim"), c.size("indexer_compress_ratio")),)
    layers = c.per_layer("layer_types", {"full_attention": full, "linear_attention": linear})
    layers = layers or _every(c, c.size("full_attention_interval", default=4), full, linear)
    if isinstance(embedded := c.values.get("ple_layer_ids"), list) and embedded:
        tail = (c.size("ple_conv_kernel_size") - 1) * c.size("ngram_size")
        conv = State("conv", c.size("hidden_size") * c.size("hc_count"), tail, replicated=True)
        layers = [(*layer, conv) if i + 1 in embedded else layer for i, layer in enumerate(layers)]
    return layers


def _chunk(c: Config) -> int:
    return c.size("mamba_chunk_size", "chunk_size", default=2048)


def _mamba2(c: Config, matrix_bytes: int = 2) -> State:
    inner = c.size("mamba_num_heads", "mamba_n_heads") * c.size("mamba_head_dim", "mamba_d_head")
    size, tail = c.size("ssm_state_size", "mamba_d_state"), c.size("conv_kernel", "mamba_d_conv") - 1
    groups = c.size("n_groups", "mamba_n_groups")
    return State("mamba2", inner, tail, inner * size, matrix_bytes, groups, 2 * size, _chunk(c))


def _nemotron(c: Config) -> list[Layer]:
    mamba, attention = (_mamba2(c, c.number_bytes("mamba_ssm_cache_dtype", default=0)),), (_attention(c),)
    names = {"mamba": mamba, "linear_attention": mamba, "attention": attention, "full_attention": attention}
    layers = c.per_layer("hybrid_override_pattern", {"M": mamba, "*": attention, "-": (), "E": ()})
    layers = layers or c.per_layer("layers_block_type", names | {"mlp": (), "moe": ()})
    return layers or c.refuse("'hybrid_override_pattern' is missing.")


def _granite_hybrid(c: Config) -> list[Layer]:
    mamba, attention = (_mamba2(c),), (_attention(c),)
    names = {"mamba": mamba, "linear_attention": mamba, "attention": attention, "full_attention": attention}
    return c.per_layer("layer_types", names) or c.refuse("'layer_types' is missing.")


def _falcon_h1(c: Config) -> list[Layer]:
    return [(_mamba2(c), _attention(c))] * c.depth


def _jamba(c: Config) -> list[Layer]:
    inner = c.size("mamba_expand") * c.size("hidden_size")
    mamba = State("mamba1", inner, c.size("mamba_d_conv") - 1, inner * c.size("mamba_d_state"), chunk=_chunk(c))
    period, offset = c.size("attn_layer_period"), c.size("attn_layer_offset", default=0)
    return [(_attention(c),) if i % period == offset else (mamba,) for i in range(c.depth)]


def _mla(c: Config) -> list[Layer]:
    index_dim = c.size("index_head_dim") if "index_topk" in c.values else 0
    latent = Latent(c.size("kv_lora_rank"), c.size("qk_rope_head_dim"), index_dim)
    every, offset = c.size("index_topk_freq", default=1), c.size("index_skip_topk_offset", default=2)
    shared = c.per_layer("index_topk_pattern", {"F": False, "S": True})
    shared = shared or [max(i - offset + 1, 0) % every != 0 for i in range(c.depth)]
    return [(replace(latent, shares_index=shares),) for shares in shared]


def _deepseek_v4(c: Config) -> list[Layer]:
    sizes = [c.size(key) for key in ("sliding_window", "head_dim", "qk_rope_head_dim", "index_head_dim")]
    kinds = {ratio: (Compressed(ratio * (ratio > 1), *sizes),) for ratio in (0, 1, 4, 128)}
    layers = c.per_layer("compress_ratios", kinds) or []
    return layers if kinds[4] in layers else c.refuse("'compress_ratios' is missing, or has no layer of ratio 4.")


_READERS: dict[str, Callable[[Config], list[Layer]]] = {
    name: reader
    for names, reader in {
        "llama mistral ministral ministral3 mixtral phi3 phimoe gemma gemma2 gemma3 gpt_oss cohere cohere2": _plain,
        "qwen2 qwen2_moe qwen2_vl qwen2_5_vl qwen3 qwen3_moe qwen3_vl qwen3_vl_moe granite granitemoe olmoe": _plain,
        "glm4 glm4_moe glm4v glm4v_moe minimax_m2 ernie4_5 ernie4_5_moe internlm2 internlm3 apertus": _plain,
        "gemma4": _gemma4,
        "llama4": _llama4,
        "qwen3_next qwen3_5 qwen3_5_moe qwen4_exp": _delta_net,
        "nemotron_h": _nemotron,
        "granitemoehybrid": _granite_hybrid,
        "falcon_h1": _falcon_h1,
        "jamba": _jamba,
        "deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm4_moe_lite glm_moe_dsa": _mla,
        "deepseek_v4": _deepseek_v4,
    }.items()
    for name in names.split()
}
MODEL_TYPES = tuple(_READERS)
_WRAPPERS = ("kimi_k25", "mistral3", "llava", "internvl", "internvl_chat")  # these only add an image encoder


def _require_known(c: Config) -> None:
    remedy = "Its cache is not guessed at; docs/catalogue.md lists the types that are understood."
    if not c.model_type:
        c.refuse("'model_type' is missing. Give the model's config.json.")
    classes = c.outer.get("architectures")
    named = [("model_type", c.values["model_type"]), ("model_type", c.outer.get("model_type") or c.model_type)]
    named += [("architecture", name) for name in (classes if isinstance(classes, list) else [])]
    known = {plain(name) for name in (*_READERS, *_WRAPPERS, "internvl_chat_model")}
    for key, name in named:
        if plain(re.sub(r"_text$|For(CausalLM|ConditionalGeneration)$", "", str(name))) not in known:
            c.refuse(f"the {key} {name!r:.60} is not understood. {remedy}")
    if c.model_type not in _READERS:
        c.refuse(f"the model_type '{c.model_type}' is not understood without a 'text_config'. {remedy}")
    if c.values.get("per_layer_config") and c.model_type != "gemma4":
        c.refuse(f"'per_layer_config' is not understood in a model of type {c.model_type}.")


def _draft(c: Config, layers: list[Layer]) -> Layer | None:
    if c.model_type == "gemma4":
        return ()  # its assistant model reads the target's cache
    declared = c.size("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules", default=0)
    if not declared and c.model_type not in ("qwen3_next", "qwen4_exp", "glm4_moe"):
        return None
    kept = (tuple(cache for cache in layer if not isinstance(cache, State)) for layer in layers)
    first = next(filter(None, kept), ())
    return tuple(replace(cache, ratio=0) if isinstance(cache, Compressed) else cache for cache in first)


def read(c: Config) -> Architecture:
    _require_known(c)
    c.values = _DEFAULTS.get(c.model_type, {}) | c.values
    layers = _READERS[c.model_type](c)
    if all(isinstance(cache, State) for layer in layers for cache in layer):
        c.refuse("a model without any attention layer is not understood.")
    return Architecture(
        layers=tuple(layers),
        draft=_draft(c, layers),
        attention_heads=c.size("num_attention_heads"),
        hidden_size=c.size("hidden_size"),
        vocabulary=c.size("vocab_size", default=0),
        max_context=c.size("max_position_embeddings", default=0),
        all_reduces=len(layers) * (1 if c.model_type == "nemotron_h" else 2),  # its layers mix or feed forward
    )
