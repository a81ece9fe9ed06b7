"""Which configuration suits which use, by the best evidence that there is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from inferbook.analysis import capacity, economics
from inferbook.analysis.rows import Row, Value
from inferbook.analysis.study import Study, best
from inferbook.sizing import cards
from inferbook.sizing.capacity import whole_sessions
from inferbook.sizing.validation import CARD
from inferbook.spec.prices import Prices
from inferbook.spec.workload import CONCURRENT, SINGLE

TYPICAL, LONG = 2**15, 2**18
EACH_TOK_S = 20  # what a person of a shared endpoint should get
TEXT = "text-decode"
Score = Callable[[Row], float | None]


@dataclass(frozen=True)
class Answer:
    row: Row
    unstated_better: Row | None  # a better figure whose source does not say how to get it


def _choose(rows: Sequence[Row], score: Score) -> Answer | None:
    """What was measured on GPUs comes before what was published. The two are never ranked against each other."""
    rows = [row for row in rows if not row.configuration or row.configuration.model.recommend]
    for some in ([row for row in rows if row.on_gpus], [row for row in rows if row.evidence == "published"]):
        if stated := best((row for row in some if row.weights and row.layout), score, lambda _: None):
            [top] = best(some, score, lambda _: None)
            return Answer(stated[0], top if score(top) != score(stated[0]) else None)
    return None


def shared(study: Study, prices: Prices, architecture: str | None = None) -> Answer | None:
    """The cheapest output tokens."""
    rows = [row for row in study.family_rows if architecture in (None, row.architecture)]
    return _choose(rows, lambda row: -cost if (cost := economics.cost(row, prices)) else None)


def alone(row: Row) -> str:
    """The workload that tells one user's speed. Random prompts mislead about speculation."""
    return TEXT if TEXT in row.tok_s and row.speculation != "none" else SINGLE


def fast(study: Study) -> Answer | None:
    return _choose(study.family_rows, lambda row: row.tok_s[alone(row)].value if alone(row) in row.tok_s else None)


def long_sessions(study: Study, row: Row) -> int | None:
    """A count of tokens holds only at the context at which it was logged. A published one is taken to be for this."""
    c = row.configuration or capacity.configuration_of(study, row)
    if not row.kv_tokens or not c or c.settings.context != LONG:
        return None
    caches = c.layout.dp * (c.layout.decode or c.layout.copies)  # no session spans two
    return caches * math.floor(row.kv_tokens.value / caches / LONG)


def long(study: Study) -> Answer | None:
    """The most full contexts for each card."""
    return _choose(
        study.family_rows, lambda row: n / row.gpus if row.gpus and (n := long_sessions(study, row)) else None
    )


@dataclass(frozen=True)
class People:
    """Those who can be answered at once: the lesser of two limits."""

    by_speed: int
    by_cache: int | None

    @property
    def count(self) -> int:
        return self.by_speed if self.by_cache is None else min(self.by_speed, self.by_cache)


def people(study: Study, row: Row) -> People:
    card = cards.by_nvml_name(row.runs[0].identity.hardware.name) if row.runs else cards.find(CARD)
    c, speed = row.configuration or capacity.configuration_of(study, row), row.tok_s.get(CONCURRENT, Value(0))
    if not c or not card or not (found := capacity.predicted(c, card)):
        return People(math.floor(speed.value / EACH_TOK_S), None)
    held = whole_sessions(found.model, replace(found.serving, dp=c.layout.dp), TYPICAL, found.pool_gib)
    return People(math.floor(speed.value / EACH_TOK_S), held * (c.layout.decode or c.layout.copies))
