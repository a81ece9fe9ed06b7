"""Ways to put one model on several cards, and several models on one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inferbook.errors import InputError
from inferbook.sizing import capacity, checks, pool, rules
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Model
from inferbook.sizing.pool import Pool, Weights
from inferbook.sizing.serving import Serving


@dataclass(frozen=True)
class Option:
    """Independent copies, each split over `tp` cards."""

    copies: int
    tp: int
    pool: Pool
    sessions: int
    rule_sessions: int  # by the four-card article's users-per-card rule

    @property
    def share_lost(self) -> float:
        """A failed card stops the whole copy that it belongs to."""
        return 1 / self.copies

    @property
    def sessions_after_failure(self) -> int:
        return self.sessions - self.sessions // self.copies

    def __str__(self) -> str:
        if self.tp == 1:
            return f"{self.copies} copies" if self.copies > 1 else "1 copy"
        if self.copies == 1:
            return f"1 copy split over {self.tp}"
        return f"{self.copies} pairs" if self.tp == 2 else f"{self.copies} copies, each over {self.tp}"


def options(model: Model, weights: Weights, card: Card, gpus: int, context: int, s: Serving) -> list[Option]:
    """Every even split that the model's heads allow, from a copy on each card to one copy over all."""
    checks.positive(gpus=gpus)
    replace(s, tp=1).check(model.architecture)
    found = []
    for tp in (n for n in range(1, min(gpus, model.architecture.attention_heads) + 1) if gpus % n == 0):
        split = replace(s, tp=tp, dp=gpus // tp, card=card)
        try:
            split.check(model.architecture)
        except InputError:
            continue
        left = pool.predict(model, split, card, weights)
        ours = capacity.whole_sessions(model, split, context, left.gib)
        found.append(
            Option(split.dp, tp, left, ours, rules.users_per_card_rule(model, split, context, card, weights.gib))
        )
    return found


@dataclass(frozen=True)
class Tenant:
    """One of several servers on a card."""

    model: Model
    weights_gib: float
    pool_gib: float
    gpu_memory_utilization: float  # to start it with
    sessions: int


def stack(models: Sequence[tuple[Model, Weights]], card: Card, context: int, s: Serving) -> list[Tenant]:
    """Each server pays for its own weights and overhead; the rest of the card is shared out equally."""
    checks.positive(models=len(models))
    s, kept = replace(s, card=card), pool.ALONE.mean
    loaded = [pool.predict(model, s, card, weights).weights_gib for model, weights in models]
    each = max(0, (s.memory_share * card.memory_gib - sum(loaded)) / len(models) - kept)
    return [
        Tenant(m, gib, each, (gib + kept + each) / card.memory_gib, capacity.whole_sessions(m, s, context, each))
        for (m, _), gib in zip(models, loaded, strict=True)
    ]


def mig(models: Sequence[tuple[Model, Weights]], card: Card, slices: int, context: int, s: Serving) -> list[Tenant]:
    """One model in each equal slice. NCCL does not work under MIG, so no model spans two."""
    if slices not in card.mig_slices:
        known = f"It takes {', '.join(map(str, card.mig_slices))}." if card.mig_slices else "The catalogue has none."
        raise InputError(f"mig-slices: the {card.title} is not known to split into {slices}. {known}")
    if len(models) > slices:
        raise InputError(f"mig-slices: {len(models)} models need more than {slices} slices.")
    one_slice = replace(card, memory_mib=card.memory_mib // slices)
    return [tenant for model in models for tenant in stack([model], one_slice, context, s)]
