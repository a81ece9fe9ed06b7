"""The time that tensor parallelism spends between the cards."""

from dataclasses import dataclass

from inferbook.sizing import checks
from inferbook.sizing.architecture import Architecture


@dataclass(frozen=True)
class Link:
    title: str
    gb_s: float  # in one direction
    latency_us: float  # of one collective operation


# From the eight-card article's table, with the middle of each range of latency.
LINKS = (
    Link("PCIe 5 x16", 64, (12 + 25) / 2),
    Link("NVLink 4", 450, (1.5 + 3) / 2),
    Link("NVLink 5", 900, (1 + 2) / 2),
)


def ring_bytes(model: Architecture, cards: int, tokens: float) -> float:
    """What each card sends in one all-reduce. Activations have 16 bits."""
    return 2 * (cards - 1) / cards * tokens * model.hidden_size * 2


def exchange_ms(model: Architecture, link: Link, tp: int, tokens: int) -> float:
    """One step over `tokens` tokens: ring all-reduces at the link's rated speed, with no overlap."""
    checks.positive(tp=tp, tokens=tokens)
    if tp == 1:
        return 0.0
    return model.all_reduces * (link.latency_us / 1e3 + ring_bytes(model, tp, tokens) / (link.gb_s * 1e6))
