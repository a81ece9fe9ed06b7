"""The first page."""

from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study, best, speed
from inferbook.report import charts, family
from inferbook.report import markup as m
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.spec.workload import CONCURRENT, PREFILL

CARD = "RTX PRO 6000"


def basis(study: Study) -> Html:
    """Says first of all whether anything was measured on the card that the report is about."""
    parts = family.coverage(study)
    if not any(CARD in run.identity.hardware.name for row in study.family_rows for run in row.runs):
        text = "<strong>None of these models was measured on an {}.</strong> Their speeds on it are {} or {}."
        parts.insert(0, m.paragraph(text, CARD, m.badge("published"), m.badge("predicted")))
    return m.box("What this rests on", parts)


def _best(study: Study) -> list[Row]:
    return best(study.family_rows, speed(CONCURRENT), lambda row: (row.model, row.origin))


def headline(study: Study) -> Chart | Html:
    rows = _best(study)
    return charts.headline(rows) if rows else Html()


def headline_table(study: Study) -> Html:
    def cell(row: Row, workload: str) -> str:
        return m.figure(row.tok_s[workload]) if workload in row.tok_s else "–"

    kinds = {"moe": "MoE", "dense": "dense"}
    lines = [
        [
            m.html("{}{}", row.title, m.small(kinds[row.architecture])),
            *(m.configuration(row), m.evidence(row, study), cell(row, PREFILL), cell(row, CONCURRENT)),
        ]
        for row in _best(study)
    ]
    head = ["Model", "Configuration", "Evidence", "Prefill (tok/s)", "Concurrent decode (tok/s)"]
    return m.table(head, lines, [3, 4]) if lines else Html()
