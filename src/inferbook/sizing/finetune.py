"""The memory that fine-tuning with AdamW in mixed precision needs at least. Sizes are decimal gigabytes."""

from dataclasses import dataclass

from inferbook.sizing import checks
from inferbook.sizing.architecture import Architecture
from inferbook.sizing.cards import Card

WEIGHT_BYTES, GRADIENT_BYTES = 2, 2
OPTIMIZER_BYTES = 12  # a master copy and two moments, in FP32
FROZEN_BYTES = 0.5  # QLoRA's base model
ADAPTER_SHARE = 0.01  # QLoRA's trained parameters over the model's; our assumption


@dataclass(frozen=True)
class Need:
    method: str
    states_gb: float  # on each card: weights, gradients, and the optimizer unless it is offloaded
    activations_gb: float  # on each card
    host_gb: float

    @property
    def card_gb(self) -> float:
        return self.states_gb + self.activations_gb

    def fits(self, card: Card) -> bool:
        return self.card_gb * 1e9 <= card.memory_mib * 2**20


def activations_gb(model: Architecture, tokens: int) -> float:
    """With gradient checkpointing: each layer's input, and the logits in FP32, for one card's micro-batch."""
    checks.positive(tokens=tokens)
    return tokens * (len(model.layers) * model.hidden_size * WEIGHT_BYTES + model.vocabulary * 4) / 1e9


def needs(parameters: float, gpus: int, activations: float = 0.0, adapter_share: float = ADAPTER_SHARE) -> list[Need]:
    """Full fine-tuning shards all state over the cards (FSDP, ZeRO-3); QLoRA keeps a whole copy on each."""
    checks.positive(parameters=parameters, gpus=gpus)
    checks.not_negative(activations=activations, adapter_share=adapter_share)
    billions, on_card = parameters / 1e9, WEIGHT_BYTES + GRADIENT_BYTES
    frozen, adapters = billions * FROZEN_BYTES, billions * adapter_share
    return [
        Need("full", billions * (on_card + OPTIMIZER_BYTES) / gpus, activations, 0),
        Need("full, offloaded", billions * on_card / gpus, activations, billions * OPTIMIZER_BYTES),
        Need("QLoRA", frozen + adapters * (on_card + OPTIMIZER_BYTES), activations, 0),
        Need("QLoRA, offloaded", frozen + adapters * on_card, activations, adapters * OPTIMIZER_BYTES * gpus),
    ]
