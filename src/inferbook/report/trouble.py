"""What failed, and which figures are in doubt."""

from inferbook.analysis.doubts import Doubt
from inferbook.analysis.rows import Failure, Row, distinct_doubts
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html


def failures(study: Study, quiet: bool = False) -> Html:
    """Each failure with its cause and remedy, and each reason behind a dagger. If `quiet`, no word on their absence."""
    failed = [
        (row.title, [m.configuration(row), m.evidence(row, study), ", ".join(map(_lost, row.failures)), _causes(row)])
        for row in study.rows
        if row.failures
    ]
    doubted = [
        (row.title, [m.configuration(row), m.traced(row), name, m.join(map(_doubt, doubts))])
        for row in study.rows
        for name, runs in row.by_workload.items()
        if (doubts := distinct_doubts(runs))
    ]
    parts = [m.paragraph("No failure is on record for these models, published or measured.")] * (not quiet)
    if failed:
        parts = [m.table(["Configuration", "Evidence", "Requests lost", "Cause"], m.by_model(failed))]
    if doubted:
        table = m.table(["Configuration", "Evidence", "Workload", "Doubt"], m.by_model(doubted))
        parts += [m.paragraph("The figures marked † are in doubt, for these reasons:"), table]
    return m.join(parts)


def _lost(failure: Failure) -> str:
    share = m.figure(failure.share, m.percent(failure.share.value))
    return f"{share} of {failure.workload}" if failure.workload else "did not start"


def _causes(row: Row) -> Html:
    causes = {failure.reason: failure.cause for failure in row.failures}
    return m.join(
        m.html('<div class="cause">{}{}</div>', reason, m.small(m.ticked(cause.remedy)) if cause else "")
        for reason, cause in causes.items()
    )


def _doubt(doubt: Doubt) -> Html:
    return m.html('<div class="cause">{}{}</div>', m.ticked(doubt.text), m.small(f"{doubt.name}: {doubt.effect}"))
