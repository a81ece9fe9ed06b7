"""Our predictions beside the published start-ups under results/published/."""

import csv
from dataclasses import dataclass
from pathlib import Path

from inferbook.project import read_text
from inferbook.sizing import capacity, cards, models, pool, rules
from inferbook.sizing.models import Model
from inferbook.sizing.serving import DEFAULT, Serving, parse_dtype, parse_version

TOLERANCE = 0.01
CARD = "rtx-pro-6000-server"  # the editions have the same memory


@dataclass(frozen=True)
class Startup:
    """Sessions, given the pool that the log states."""

    model: Model
    serving: Serving
    context: int
    pool_gib: float
    logged: float
    row: dict[str, str]

    @property
    def ours(self) -> float:
        return capacity.sessions(self.model, self.serving, self.context, self.pool_gib)

    @property
    def error(self) -> float:
        return self.ours / self.logged - 1

    @property
    def textbook_error(self) -> float:
        return rules.textbook_sessions(self.model, self.serving, self.context, self.pool_gib) / self.logged - 1


@dataclass(frozen=True)
class PoolPoint:
    """The pool, given only the card, the model and its weights' format."""

    model: Model
    serving: Serving
    ours: pool.Pool
    stated_gib: float
    overhead_gib: float  # what the source's figures leave unexplained
    row: dict[str, str]

    @property
    def error_gib(self) -> float:
        return self.ours.gib - self.stated_gib


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(read_text(path).splitlines()))


def _startup(row: dict[str, str]) -> Startup:
    serving = Serving(
        tp=int(row["tp"]),
        dcp=int(row["dcp"] or 1),
        kv_dtype=parse_dtype(row["kv_dtype"] or "auto"),
        prefix_caching={"on": True, "off": False}.get(row["prefix_caching"]),
        mtp_tokens=int(row["mtp_tokens"] or 0),
        max_num_batched_tokens=int(row["max_num_batched_tokens"] or 0) or None,
        version=parse_version(row["vllm_version"]) if row["vllm_version"] else DEFAULT,
    )
    figures = int(row["context"]), float(row["pool_gib"]), float(row["max_concurrency"])
    return Startup(models.find(row["model"]), serving, *figures, row)


def _pool_point(row: dict[str, str]) -> PoolPoint:
    model, card, stated = models.find(row["model"]), cards.find(CARD), float(row["pool_gib"])
    serving = Serving(tp=int(row["tp"]), gpu_memory_utilization=float(row["gpu_memory_utilization"]))
    ours = pool.predict(model, serving, card, pool.weights(model, pool.parse_format(row["weights"])))
    overhead = serving.memory_share * card.memory_gib - float(row["loaded_gib"] or ours.weights_gib) - stated
    return PoolPoint(model, serving, ours, stated, overhead, row)


def startups(published: Path) -> list[Startup]:
    return [_startup(row) for row in _rows(published / "kv-startups.csv")]


def pools(published: Path) -> list[PoolPoint]:
    return [_pool_point(row) for row in _rows(published / "kv-pools.csv")]
