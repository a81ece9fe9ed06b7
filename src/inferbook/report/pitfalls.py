"""The chapter on what goes wrong."""

from collections import Counter
from dataclasses import replace

from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import trouble
from inferbook.report.markup import Html
from inferbook.sizing import cards


def _failed(study: Study) -> list[Row]:
    return [row for row in study.family_rows if row.failures]


def failures(study: Study) -> Html:
    return trouble.failures(replace(study, rows=_failed(study)))


def editions() -> Html:
    found = [card for card in cards.known().values() if card.id.startswith("rtx-pro-6000")]
    lines = [
        [
            card.title.partition("Blackwell ")[2] or card.title,
            m.number(card.bandwidth_gb_s),
            m.number(card.power_w),
            m.badge("published"),
        ]
        for card in found
    ]
    return m.table(["Edition", "Bandwidth (GB/s)", "Power (W)", "Evidence"], lines, [1, 2])


def takeaway(study: Study) -> Html:
    parts = []
    for kind, n in Counter(row.evidence for row in _failed(study)).items():
        drafting = sum(row.speculation not in (None, "none") for row in _failed(study) if row.evidence == kind)
        text = "{} lost requests or did not start, {} of them with speculation {}"
        parts.append(m.paragraph(text, m.count(n, "configuration"), drafting, m.badge(kind)))
    advice = m.paragraph("A server that starts has proved little. Run your own configuration at your own peak load.")
    return m.box("Takeaway", [*parts, advice], "tip")
