"""The speed model applied to an experiment's configurations, beside what was published or measured for them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from inferbook.analysis.capacity import model_of, read_command
from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.errors import InputError
from inferbook.sizing import cards, pool
from inferbook.sizing.cards import Card
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.prediction import Interval, Prediction, predict
from inferbook.sizing.validation import CARD
from inferbook.spec.configuration import Configuration
from inferbook.spec.workload import CONCURRENT, PREFILL, SINGLE, Workload

WORKLOADS = (PREFILL, SINGLE, CONCURRENT)


@dataclass(frozen=True)
class Expected:
    configuration: Configuration
    card: Card
    by_workload: Mapping[str, Prediction]
    rows: Sequence[Row]

    def tok_s(self, workload: str) -> Interval | None:
        """As the workload counts its speed."""
        if not (found := self.by_workload.get(workload)) or not (speed := found.figure("output_tok_s")):
            return None
        load = found.case.load
        return Interval(*(x * (load.input_len if load.output_len == 1 else 1) for x in speed))

    def error(self, row: Row, workload: str) -> float | None:
        ours, theirs = self.tok_s(workload), row.tok_s.get(workload)
        lost = any(failure.workload == workload for failure in row.failures)
        return ours.value / theirs.value - 1 if ours and theirs and not lost else None


def case_of(c: Configuration, card: Card, load: Load) -> Case:
    model, (serving, _, _) = model_of(c), read_command(c.launch().command())
    # vLLM's data parallelism spreads experts whether or not it is asked to.
    serving = replace(serving, ep=bool(model.parameters.experts) and (serving.ep or serving.dp > 1))
    return Case(model, card, pool.parse_format(c.settings.weights), serving, load, c.settings.max_num_seqs)


def _rows(c: Configuration, rows: Sequence[Row]) -> Iterator[tuple[Card | None, Row]]:
    s = c.settings
    for row in (row for row in rows if row.tok_s):
        if row.configuration is c:
            yield cards.by_nvml_name(row.runs[0].identity.hardware.name), row
        plain = row.evidence == "published" and row.speculation in ("none", None) and not row.detail
        if plain and (row.model, row.weights, row.layout) == (s.model, s.weights, s.layout):
            yield cards.find(CARD), row


def expected(study: Study) -> list[Expected]:
    """For configurations without speculation or further settings: on the report's card, and on each that measured."""
    found, fit = [], fits.load()
    for e in (e for e in study.experiments if e.family):
        plain = (c for c in e.configurations if c.settings.speculation == "none" and not c.settings.power_cap_w)
        for c in (c for c in plain if not c.changes and not c.layout.routed):
            by_card = defaultdict[str, list[Row]](list, {CARD: []})
            for card, row in _rows(c, study.family_rows):
                if card:
                    by_card[card.id].append(row)
            for card, rows in ((cards.find(name), rows) for name, rows in by_card.items()):
                predictions = {}
                for name, w in ((n, w) for n, w in e.workloads.items() if n in WORKLOADS and isinstance(w, Workload)):
                    with suppress(InputError, ValueError):  # a model or format that sizing does not know, or too large
                        load = Load(w.longest_prompt, w.output_len, w.concurrency, w.requests)
                        predictions[name] = predict(case_of(c, card, load), fit)
                found.append(Expected(c, card, predictions, rows))
    return found
