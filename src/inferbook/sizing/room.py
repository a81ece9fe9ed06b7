"""What a server asks of its room and its host. The defaults are the four-card article's."""

import math
from dataclasses import dataclass

from inferbook.errors import InputError
from inferbook.sizing import checks
from inferbook.sizing.cards import Card

CPUS, CPU_W = 2, 280  # two EPYC 9355
REST = 0.15  # memory, drives, network, fans and conversion losses, on top of cards and processors
FEED_MARGIN = 0.8  # the share of a feed's rating that is planned with
RISE_C = 11  # from inlet to outlet
CORES_PER_GPU, HOST_MEMORY_FACTOR = 6, 2  # NVIDIA's guide for certified systems, as the article quotes it
_AIR_J_PER_M3_K = 1.2 * 1005  # density times specific heat, at sea level and 20 °C
_CFM_PER_M3_S = 60 / 0.3048**3


@dataclass(frozen=True)
class Feed:
    volts: float  # between the lines, if there are three
    amps: float
    phases: int = 1

    def __post_init__(self) -> None:
        checks.positive(volts=self.volts, amps=self.amps)
        if self.phases not in (1, 3):
            raise InputError(f"phases: {self.phases} does not fit. A feed has 1 or 3.")

    @property
    def planned_kw(self) -> float:
        return math.sqrt(self.phases) * self.volts * self.amps * FEED_MARGIN / 1000

    def servers(self, wall_kw: float) -> int:
        """How many such servers it carries. Of redundant feeds, each must carry them alone."""
        return math.floor(self.planned_kw / wall_kw)

    def __str__(self) -> str:
        return f"{self.volts:g} V {self.amps:g} A {'three' if self.phases == 3 else 'single'}-phase"


FEEDS = (Feed(230, 16), Feed(230, 32), Feed(400, 16, 3), Feed(400, 32, 3))


def wall_kw(gpus: int, card_w: float, cpus: int = CPUS, cpu_w: float = CPU_W) -> float:
    """With every card at its cap and every processor at its rating."""
    checks.positive(gpus=gpus, card_w=card_w, cpus=cpus, cpu_w=cpu_w)
    return (gpus * card_w + cpus * cpu_w) * (1 + REST) / 1000


def airflow_cfm(heat_kw: float, rise_c: float = RISE_C) -> float:
    checks.positive(heat_kw=heat_kw, rise_c=rise_c)
    return heat_kw * 1000 / (_AIR_J_PER_M3_K * rise_c) * _CFM_PER_M3_S


def host_cores(gpus: int) -> int:
    return CORES_PER_GPU * gpus


def host_memory_gb(card: Card, gpus: int) -> int:
    """In the gigabytes that cards and memory modules are sold by, which are binary."""
    return HOST_MEMORY_FACTOR * gpus * math.ceil(card.memory_gib)
