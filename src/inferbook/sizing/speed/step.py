"""The seconds that one step of the engine takes, by what they are spent on."""

import math
from typing import NamedTuple

from inferbook.sizing.links import ring_bytes
from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.constants import KNEE_GB_S, KNEE_TFLOPS, Constants

# Not fitted: the published runs over NVLink spend too little time there to tell.
NVLINK_HOP_US, NVLINK_SHARE = 3.0, 0.6


class Step(NamedTuple):
    weights: float  # reading them
    cache: float  # reading it
    arithmetic: float
    exchange: float  # between the cards
    overhead: float


def _reached(rating: float, knee: float, share: float, falloff: float) -> float:
    return rating * share * math.pow(min(1, knee / rating), falloff)


def _roof(reading: float, computing: float) -> tuple[float, float]:
    """The two overlap, though not wholly. Their joint time, shared out between them."""
    joint = math.hypot(reading, computing)
    return (reading**2 / joint, computing**2 / joint) if joint else (0, 0)


def _all_reduce(case: Case, k: Constants, cards: int, tokens: float) -> float:
    if cards == 1:
        return 0
    card = case.card
    if card.nvlink_gb_s:
        hop_us, gb_s = NVLINK_HOP_US, card.nvlink_gb_s * NVLINK_SHARE
    else:  # a lane of PCIe 3 carries 1 GB/s, and each generation doubles it
        hop_us, gb_s = k.pcie_hop_us, 2 ** ((card.pcie_generation or 0) - 3) * (card.pcie_width or 16) * k.pcie_share
    return (cards - 1) * hop_us / 1e6 + ring_bytes(case.model.architecture, cards, tokens) / (gb_s * 1e9)


def _pass(case: Case, k: Constants, answers: float, width: int, prompt_tokens: float, depth: float) -> Step:
    """`width` tokens of each answer through the share `depth` of the layers, and then through the output head."""
    s, w, model = case.serving, case.weights, case.model.architecture
    bytes_s = 1e9 * _reached(case.card.bandwidth_gb_s, KNEE_GB_S, k.bandwidth_share, k.bandwidth_falloff)
    flops_s = 1e12 * _reached(case.card.bf16_tflops or 0, KNEE_TFLOPS, k.compute_share, k.compute_falloff)
    tokens, peers = answers * width + prompt_tokens, s.dp if case.shares_experts else 1
    routed = tokens * min(peers, case.load.concurrency)
    touched = 1 - (1 - w.active_share) ** routed

    dense = _roof(w.dense.bytes / bytes_s, tokens * w.dense.flops / w.dense.narrowing / flops_s)
    experts = _roof(
        touched * w.experts.bytes / peers / bytes_s,
        routed / peers * w.experts.flops / w.experts.narrowing / (flops_s * k.expert_share),
    )
    head = _roof(w.head.bytes / bytes_s, answers * width * w.head.flops / flops_s)
    cache = _roof(
        answers * case.answer_token.bytes / (bytes_s * (k.fp8_cache_share if case.widens_cache else 1)),
        answers * width * case.answer_token.flops / flops_s,
    )
    prompts, layers = prompt_tokens * case.prompt_token.flops / flops_s, len(model.layers)
    exchange = model.all_reduces * _all_reduce(case, k, s.tp, tokens) + layers * _all_reduce(case, k, peers, routed)
    fixed_us = depth * layers * (k.layer_us + k.routing_us * bool(w.experts.bytes)) + answers * k.sequence_us
    return Step(
        weights=depth * (dense[0] + experts[0]) + head[0],
        cache=depth * cache[0],
        arithmetic=depth * (dense[1] + experts[1] + cache[1] + prompts) + head[1],
        exchange=depth * exchange,
        overhead=fixed_us / 1e6,
    )


def step(case: Case, k: Constants, answers: float, prompt_tokens: float) -> Step:
    """With speculation the model checks all draft tokens at once, and one more layer then drafts each in turn."""
    drafts = case.serving.mtp_tokens
    main = _pass(case, k, answers, 1 + drafts, prompt_tokens, 1)
    if not drafts:
        return main
    draft = _pass(case, k, answers, 1, prompt_tokens / drafts, 1 / len(case.model.architecture.layers))
    return Step(*(whole + drafts * one for whole, one in zip(main, draft, strict=True)))
