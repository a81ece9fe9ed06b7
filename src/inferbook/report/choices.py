"""What each choice of model, weights, layout and speculation is worth."""

from collections import defaultdict
from collections.abc import Sequence

from inferbook.analysis import contrasts
from inferbook.analysis.contrasts import WORKLOADS, Contrast
from inferbook.analysis.rows import Row, speculation_name
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html

_USES = dict(zip(WORKLOADS, ("many users", "one user"), strict=True))


def _name(axis: str, row: Row) -> str:
    if axis == "speculation":
        return speculation_name(row.speculation) or "no speculation"
    return row.title if axis == "model" else str(getattr(row, axis)).upper().replace("1GPU", "one card")


def _title(one: Contrast) -> str:
    return f"{_name(one.axis, one.other)} against {_name(one.axis, one.base)}"


def table(study: Study, axes: Sequence[str] = contrasts.AXES) -> Html:
    def cell(one: Contrast, workload: str) -> str:
        ratio = one.ratio(workload)
        return f"{ratio:.2f}×{'†' * any(r.tok_s[workload].doubts for r in (one.base, one.other))}" if ratio else "–"

    found = contrasts.find(study.family_rows, axes)
    lines = m.by_model(
        (
            _title(one),
            [m.html("{}{}", one.other.title, m.small(one.other.label)), m.evidence(one.other, study)]
            + [cell(one, workload) for workload in WORKLOADS],
        )
        for one in found
    )
    sheet = m.table(["Configuration", "Evidence", *(f"For {use}" for use in _USES.values())], lines, [2, 3])
    return m.folded("The pairs that differ in one choice", sheet) if found else Html()


def sentences(study: Study, axes: Sequence[str] = contrasts.AXES) -> list[Html]:
    """The range of each choice's effect, by each kind of evidence."""
    groups = defaultdict[tuple[str, str], list[Contrast]](list)
    for one in contrasts.find(study.family_rows, axes):
        groups[_title(one), one.other.evidence].append(one)
    items = []
    for (title, kind), some in groups.items():
        ratios = {use: sorted(filter(None, (one.ratio(name) for one in some))) for name, use in _USES.items()}
        spans = [f"{m.span(f'{x[0]:.2f}', f'{x[-1]:.2f}')}× for {use}" for use, x in ratios.items() if x]
        values = (x for one in some for row in (one.base, one.other) for x in row.tok_s.values())
        caveats = {
            " From single runs.": any(len(x.repeats) == 1 for x in values),
            " On random prompts, which may flatter it.": some[0].axis == "speculation",
        }
        caveat = "".join(text for text, holds in caveats.items() if holds)
        items.append(m.html("<li>{}: {} {}{}</li>", title, ", and ".join(spans), m.badge(kind), m.small(caveat)))
    return [m.html("<p>What one change does to the speed:</p><ul>{}</ul>", m.join(items))] if items else []
