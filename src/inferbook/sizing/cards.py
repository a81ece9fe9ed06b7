"""GPUs, as their data sheets describe them."""

from collections.abc import Sequence
from dataclasses import dataclass

from inferbook.errors import InputError
from inferbook.sizing import catalogue


@dataclass(frozen=True, kw_only=True)
class Card:
    """One kind of GPU. None stands for a figure that no source gave."""

    id: str
    title: str
    source: str
    cites: Sequence[str] = ()  # the works that `source` names: ids in sources.csv, or URLs
    memory_mib: int  # as nvidia-smi reports it
    driver_mib: int = 480  # the part of that which CUDA does not offer; an RTX 4090 offers 23.52 of 23.99 GiB
    bandwidth_gb_s: float
    power_w: float
    chip_power_w: float | None = None  # of the same chip at full power, if this is a low-power edition
    bf16_tflops: float | None = None  # dense, accumulating in FP32
    compute_capability: float | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    nvlink_gb_s: float | None = None  # in one direction
    mig_slices: Sequence[int] = ()  # the numbers of equal instances that it can be cut into
    aliases: Sequence[str] = ()
    nvml_names: Sequence[str] = ()

    def __hash__(self) -> int:
        """Let a GPU be part of a cache's key, although the catalogue gives some of its fields as lists."""
        return hash(self.id)

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that finds this GPU."""
        return self.id, self.title, *self.aliases, *self.nvml_names

    @property
    def short_title(self) -> str:
        """The title for charts and tables."""
        return self.title.replace(" Blackwell", "")

    @property
    def memory_gib(self) -> float:
        """The memory that nvidia-smi reports, in GiB."""
        return self.memory_mib / 1024


def known() -> dict[str, Card]:
    """Return the shipped GPUs and the user's own, by id."""
    return catalogue.entries("cards", Card)


def find(name: str) -> Card:
    """Return the GPU with this id, title or alias. An unknown name raises InputError with a suggestion."""
    cards = known()
    card = catalogue.match(name, cards)
    if card is None:
        raise InputError(f"The GPU '{name}' is not in the catalogue. {catalogue.remedy(name, cards)}")
    return card


def by_nvml_name(name: str) -> Card | None:
    """Return the GPU that the driver calls `name`. Only a whole name counts: an H200 NVL is not an H200."""
    return next((card for card in reversed(known().values()) if name.strip() in card.nvml_names), None)
