"""What one choice is worth: pairs of rows from one source that differ in nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

from inferbook.analysis.rows import Row
from inferbook.spec.configuration import NAMING
from inferbook.spec.workload import CONCURRENT, SINGLE

WORKLOADS = (CONCURRENT, SINGLE)
AXES = NAMING


@dataclass(frozen=True)
class Contrast:
    axis: str
    base: Row
    other: Row

    def ratio(self, workload: str) -> float | None:
        a, b = self.base.tok_s.get(workload), self.other.tok_s.get(workload)
        return b.value / a.value if a and b else None


def _is_base(axis: str, base: Row, other: Row) -> bool:
    if axis == "model":
        return (base.architecture, other.architecture) == ("dense", "moe")
    if axis == "layout":
        return base.layout == "1gpu" or (base.layout == "tp2" and other.gpus == 2)
    return getattr(base, axis) in ("bf16", "none")


def find(rows: Iterable[Row], axes: Sequence[str] = AXES) -> list[Contrast]:
    """Against the dense model, BF16, one card or a split pair, and no speculation."""
    usable, found = [row for row in rows if row.may_win and not row.detail and row.weights and row.layout], []
    for axis in axes:
        groups = defaultdict(list)
        for row in usable:
            # A source that names no speculation for a figure is read as having used none.
            groups[row.origin, *(getattr(row, x) or "none" for x in AXES if x != axis)].append(row)
        pairs = (pair for group in groups.values() for pair in permutations(group, 2))
        unlike = (pair for pair in pairs if len({getattr(row, axis) or "none" for row in pair}) > 1)
        found += [Contrast(axis, *pair) for pair in unlike if _is_base(axis, *pair)]
    return [contrast for contrast in found if any(map(contrast.ratio, WORKLOADS))]
