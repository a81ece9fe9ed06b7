"""The chapter on what the report cannot tell."""

from collections import Counter

from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import predictions, residuals
from inferbook.report.markup import Html
from inferbook.report.traffic import common


def _speeds(study: Study) -> Counter[str]:
    return Counter(row.evidence for row in study.family_rows if row.on_gpus or not row.runs for _ in row.tok_s)


def evidence(study: Study) -> Html:
    published = [row for row in study.family_rows if row.evidence == "published" and row.tok_s]
    text = "The chapters on models hold {} speeds that were {} on GPUs, and {} that were {}."
    text += " Of the {} behind the published ones, {} leave their weights or layout unstated." * bool(published)
    speeds, vague = _speeds(study), sum(not (row.weights and row.layout) for row in published)
    counts = speeds["measured"], m.badge("measured"), speeds["published"], m.badge("published")
    return m.paragraph(text, *counts, m.count(len(published), "configuration"), vague)


def traffic() -> Html:
    return common.share_of_peak()


def errors(study: Study) -> Html:
    return m.join([residuals.summary(), *predictions.errors(study)])


def takeaway(study: Study) -> Html:
    basis = (
        "Only the figures marked as measured were made here, and only for the machines named."
        if _speeds(study)["measured"]
        else "No GPU speed in this report was measured by inferbook."
    )
    advice = (
        "Use the report to make a short list. Then test those models on your own tasks, and replay your own traffic."
    )
    return m.box("Takeaway", [m.paragraph("{} {}", basis, advice)], "tip")
