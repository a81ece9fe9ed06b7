"""Predicted speeds beside the published and measured ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from inferbook.analysis.predicted import WORKLOADS, Expected, expected
from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.sizing.speed.prediction import Interval
from inferbook.sizing.validation import CARD
from inferbook.spec.configuration import Configuration
from inferbook.spec.workload import CONCURRENT, PREFILL, SINGLE


def rounded(value: float) -> str:
    return f"{value:.2g}" if 0 < value < 1 else m.number(float(f"{value:.3g}"))


def interval(figure: Interval | None) -> object:
    if not figure:
        return "–"
    return m.html("{}{}", rounded(figure.value), m.small(f"{rounded(figure.low)}–{rounded(figure.high)}"))


def label(c: Configuration) -> str:
    return f"{c.settings.weights} {c.settings.layout}".upper().replace("1GPU", "1 GPU")


def _beside(one: Expected, row: Row, workload: str) -> object:
    if (error := one.error(row, workload)) is None:
        return "–"
    return m.html("{}{}", m.figure(row.tok_s[workload]), m.small(f"our error {m.signed(error, 0)}"))


def _lines(found: Sequence[Expected], study: Study) -> Iterator[tuple[str, Sequence[object]]]:
    for one in found:
        c, card = one.configuration, m.small(one.card.title) if one.card.id != CARD else ""
        cells = map(interval, map(one.tok_s, WORKLOADS))
        yield c.title, [label(c), m.html("{}{}", m.badge("predicted"), card), *cells]
        for row in (row for row in one.rows if any(one.error(row, name) is not None for name in WORKLOADS)):
            yield c.title, ["", m.evidence(row, study), *(_beside(one, row, name) for name in WORKLOADS)]


def _table(found: Sequence[Expected], study: Study) -> Html:
    head = ["Configuration", "Evidence", *(m.html("{}{}", n.replace("-", " "), m.small("tok/s")) for n in WORKLOADS)]
    return m.table(head, m.by_model(_lines(found, study)), range(2, len(head)))


def table(study: Study) -> Html:
    """A family's configurations."""
    found = expected(study)
    known = [one for one in found if one.by_workload]
    if not known:
        return m.paragraph(
            "Nothing is predicted: these configurations speculate, do not fit, or are not in the catalogue."
        )
    note = "Predictions are for the RTX PRO 6000 unless they name a card. Under each is its 80% interval. "
    note += "Prefill alone is outside the range of the fit, so its interval is too narrow."
    if missing := dict.fromkeys(one.configuration.name for one in found if not one.by_workload):
        note += f" Not in the catalogue, or predicted not to fit: {', '.join(missing)}."
    return m.join([_table(known, study), m.paragraph("{}", m.small(note))])


def fastest(study: Study) -> list[Html]:
    """Each model's best layout for many users, card for card, and for one."""
    speeds = defaultdict[str, dict[str, tuple[float, str]]](dict)
    for one in (one for one in expected(study) if one.card.id == CARD):
        c = one.configuration
        for workload, cards in ((CONCURRENT, c.layout.gpus), (SINGLE, 1)):
            if (found := one.tok_s(workload)) and found.value / cards > speeds[c.title].get(workload, (0,))[0]:
                speeds[c.title][workload] = found.value / cards, label(c)
    words = {CONCURRENT: "{1} for many users, at {0} tok/s a card", SINGLE: "{1} for one, at {0} tok/s"}
    return [
        m.paragraph(
            "<strong>{}:</strong> {} {}",
            title,
            "; ".join(words[workload].format(rounded(tok_s), name) for workload, (tok_s, name) in best.items()),
            m.badge("predicted"),
        )
        for title, best in speeds.items()
    ]


def _errors(found: Sequence[Expected], evidence: str, prefill: bool) -> list[float]:
    rows = ((one, row) for one in found for row in one.rows if row.evidence == evidence)
    errors = (one.error(row, name) for one, row in rows for name in WORKLOADS if (name == PREFILL) == prefill)
    return [error for error in errors if error is not None]


def _held(study: Study) -> list[Expected]:
    """Only the configurations that have a figure to be held to."""
    return [x for x in expected(study) if any(x.error(row, name) is not None for row in x.rows for name in WORKLOADS)]


def _sentences(found: Sequence[Expected]) -> list[Html]:
    text = "On {} {} {} the speed model’s median error is {}, and the errors range from {} to {}."
    return [
        m.paragraph(
            *(text, len(errors), m.badge(evidence), f"{'prefill' if prefill else 'decode'} speeds"),
            *(m.percent(median(map(abs, errors))), m.signed(min(errors), 0), m.signed(max(errors), 0)),
        )
        for evidence in ("published", "measured")
        for prefill in (False, True)
        if (errors := _errors(found, evidence, prefill))
    ]


def errors(study: Study) -> list[Html]:
    return _sentences(_held(study))


def check(study: Study) -> Html:
    found = _held(study)
    return (
        m.join([*_sentences(found), _table(found, study)])
        if found
        else m.paragraph("No figure states enough to compare.")
    )
