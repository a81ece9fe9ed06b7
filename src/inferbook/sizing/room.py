"""What a server needs from its room and its host. The defaults are from the source "four-cards"."""

import math
from dataclasses import dataclass

from inferbook.errors import InputError
from inferbook.sizing import checks
from inferbook.sizing.cards import Card

CPUS, CPU_W = 2, 280  # two EPYC 9355
REST = 0.15  # memory, drives, network, fans and conversion losses, on top of GPUs and CPUs
FEED_MARGIN = 0.8  # the fraction of a feed's rating that is planned with
RISE_C = 11  # from inlet to outlet
CORES_PER_GPU, HOST_MEMORY_FACTOR = 6, 2  # NVIDIA's guide for certified systems, as that source quotes it
_AIR_J_PER_M3_K = 1.2 * 1005  # density times specific heat, at sea level and 20 °C
_CFM_PER_M3_S = 60 / 0.3048**3


@dataclass(frozen=True)
class Feed:
    """A power circuit that supplies servers."""

    volts: float  # between the lines, if there are three
    amps: float
    phases: int = 1

    def __post_init__(self) -> None:
        checks.positive(volts=self.volts, amps=self.amps)
        if self.phases not in (1, 3):
            raise InputError(f"phases: {self.phases} is not valid. A feed has 1 or 3 phases.")

    @property
    def planned_kw(self) -> float:
        """The power that may be drawn continuously, in kW."""
        return math.sqrt(self.phases) * self.volts * self.amps * FEED_MARGIN / 1000

    def servers(self, wall_kw: float) -> int:
        """Return how many servers of `wall_kw` it supplies. Of redundant feeds, each must supply them alone."""
        return math.floor(self.planned_kw / wall_kw)

    def __str__(self) -> str:
        phases = "three-phase" if self.phases == 3 else "single-phase"
        return f"{self.volts:g} V {self.amps:g} A {phases}"


FEEDS = (Feed(230, 16), Feed(230, 32), Feed(400, 16, 3), Feed(400, 32, 3))


def wall_kw(gpus: int, card_w: float, cpus: int = CPUS, cpu_w: float = CPU_W) -> float:
    """Return the kW at the wall with every GPU at its cap of `card_w` watts and every CPU at its rating."""
    checks.positive(gpus=gpus, card_w=card_w, cpus=cpus, cpu_w=cpu_w)
    return (gpus * card_w + cpus * cpu_w) * (1 + REST) / 1000


def airflow_cfm(heat_kw: float, rise_c: float = RISE_C) -> float:
    """Return the cubic feet of air per minute that remove `heat_kw` while warming by `rise_c` °C."""
    checks.positive(heat_kw=heat_kw, rise_c=rise_c)
    return heat_kw * 1000 / (_AIR_J_PER_M3_K * rise_c) * _CFM_PER_M3_S


def host_cores(gpus: int) -> int:
    """Return the CPU cores that the host should have."""
    return CORES_PER_GPU * gpus


def host_memory_gb(card: Card, gpus: int) -> int:
    """Return the RAM that the host should have, in the binary gigabytes that memory is sold by."""
    return HOST_MEMORY_FACTOR * gpus * math.ceil(card.memory_gib)
