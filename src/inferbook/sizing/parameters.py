"""A model's parameters, counted from its config.json. Norms, biases and routers are too small to matter."""

from dataclasses import dataclass

from inferbook.sizing.architecture import Architecture, Attention, Cache, Compressed, Latent, State
from inferbook.sizing.config import Config

_GATED_ATTENTION = ("qwen3_next", "qwen3_5", "qwen3_5_moe", "qwen4_exp")
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")


@dataclass(frozen=True)
class Parameters:
    embeddings: int  # and the output head and any image encoder, which quantization leaves alone
    mixers: int  # attention, linear attention and Mamba
    dense: int  # feed-forward parts that every token passes
    experts: int
    active_experts: int  # the part of `experts` that one token passes

    @property
    def total(self) -> int:
        return self.embeddings + self.mixers + self.dense + self.experts


def _mixer(c: Config, model: Architecture, cache: Cache) -> int:
    hidden, heads = model.hidden_size, model.attention_heads
    match cache:
        case Attention():
            projections = 3 if c.model_type in _GATED_ATTENTION else 2
            return hidden * cache.head_dim * (projections * heads + 2 * cache.kv_heads)
        case Latent():
            plain, value, rank = c.size("qk_nope_head_dim"), c.size("v_head_dim"), c.size("q_lora_rank", default=0)
            queries = heads * (plain + cache.rope_dim) * (rank or hidden) + hidden * rank
            latent = hidden * (cache.rank + cache.rope_dim) + cache.rank * heads * (plain + value)
            return queries + latent + heads * value * hidden
        case Compressed():
            wide, q_rank, o_rank = heads * cache.head_dim, c.size("q_lora_rank"), c.size("o_lora_rank")
            return q_rank * (hidden + wide) + o_rank * (wide + c.size("o_groups") * hidden) + hidden * cache.head_dim
        case State(kind="delta"):
            values = c.size("linear_num_value_heads") * c.size("linear_value_head_dim")
            return hidden * (cache.conv_width + 2 * values)
        case State(kind="mamba1" | "mamba2"):
            return hidden * (3 * cache.conv_width + cache.groups * cache.group_width)
    return 0


def _layer_counts(c: Config, model: Architecture, experts: int) -> tuple[int, int]:
    """How many layers have a plain feed-forward part, and how many have experts."""
    depth = len(model.layers)
    if c.model_type == "nemotron_h":
        kinds = list(c.values.get("hybrid_override_pattern") or c.values["layers_block_type"])
        return kinds.count("-") + kinds.count("mlp"), kinds.count("E") + kinds.count("moe")
    step = c.size("interleave_moe_layer_step", "expert_layer_period", "decoder_sparse_step", default=1)
    sparse = max(0, depth - c.size("first_k_dense_replace", default=0)) // step if experts else 0
    return depth if c.model_type == "gemma4" else depth - sparse, sparse


def _image_encoder(c: Config) -> int:
    if not isinstance(section := c.values.get("vision_config"), dict):
        return 0
    v = Config(f"{c.name}: vision_config", section)
    hidden, depth = v.size("hidden_size", default=0), v.size("depth", "num_hidden_layers", default=0)
    return depth * hidden * (4 * hidden + 2 * v.size("intermediate_size", default=0))


def count(c: Config, model: Architecture) -> Parameters:
    hidden, experts = model.hidden_size, c.size(*_EXPERTS, default=0)
    matrices = 2 if c.model_type in ("nemotron_h", "apertus") else 3
    plain_layers, sparse_layers = _layer_counts(c, model, experts)
    dense = plain_layers and plain_layers * matrices * hidden * c.size("intermediate_size_mlp", "intermediate_size")
    one_expert = active = 0
    if sparse_layers:
        width, latent = c.size("moe_intermediate_size", "intermediate_size"), c.size("moe_latent_size", default=0)
        one_expert = sparse_layers * matrices * (latent or hidden) * width
        active = c.size("num_experts_per_tok", "top_k_experts", "moe_k")
        shared = ("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", "shared_intermediate_size")
        shared_width = c.size(*shared, default=0) or width * c.size("n_shared_experts", default=0)
        dense += (
            sparse_layers * hidden * (matrices * (width if c.model_type == "llama4" else shared_width) + 2 * latent)
        )
    tables = 1 if c.values.get("tie_word_embeddings", c.model_type.startswith(("gemma", "cohere"))) else 2
    per_layer_table = len(model.layers) * c.size("hidden_size_per_layer_input", default=0)
    embeddings = c.size("vocab_size") * (tables * hidden + per_layer_table) + _image_encoder(c)
    mixers = sum(_mixer(c, model, cache) for layer in model.layers for cache in layer)
    return Parameters(embeddings, mixers, dense, one_expert * experts, one_expert * active)
