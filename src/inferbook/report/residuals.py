"""How far the capacity model is from published start-ups, and from this project's own."""

from statistics import median

from inferbook import project
from inferbook.analysis import capacity
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import sizing_charts
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.report.sessions import OURS, length, predicted
from inferbook.sizing import validation
from inferbook.sizing.validation import Startup


def _published(title: str) -> Html:
    return m.html("{}{}", title, m.small("published"))


def _source(text: str) -> Html:
    if not text.startswith("https://"):
        return m.html("<cite>{}</cite>", text)
    host, *path = text.removeprefix("https://").split("/")
    return m.html('<a href="{}">{}</a>', text, m.breakable("/".join(path[:2]) if host == "github.com" else host))


def _remarks(row: dict[str, str]) -> Html:
    assumed = f"Assumed: {row['assumed']}." if row["assumed"] else ""
    return m.html("{}{}", _source(row["source"]), m.small(f"{assumed} {row.get('note', '')}".strip()))


def _startups() -> list[Startup]:
    return validation.startups(project.root() / project.PUBLISHED)


def summary() -> Html:
    found = _startups()
    close = [
        sum(abs(e) <= validation.TOLERANCE for e in errors)
        for errors in zip(*((s.error, s.textbook_error) for s in found), strict=True)
    ]
    text = (
        "Given the pool that its log states, our count of sessions is within {} of vLLM's in {} of {} {} start-ups. "
        "The textbook formula is in {}."
    )
    return m.paragraph(text, m.percent(validation.TOLERANCE), close[0], len(found), m.badge("published"), close[1])


def chart() -> Chart:
    found = _startups()
    errors = {OURS: [s.error for s in found], "textbook formula": [s.textbook_error for s in found]}
    return sizing_charts.residuals([f"{n}: {s.model.title}" for n, s in enumerate(found, 1)], errors)


def startups() -> Html:
    def line(n: int, s: Startup) -> list[object]:
        version = s.row["vllm_version"] and f"vLLM {s.row['vllm_version']}"
        settings = (
            version,
            f"TP{s.serving.tp}",
            s.serving.dcp > 1 and f"DCP{s.serving.dcp}",
            s.serving.mtp_tokens and "MTP",
        )
        setup = ", ".join(
            str(word)
            for word in (*settings, f"{length(s.context)} tokens", f"pool {s.pool_gib}\N{NO-BREAK SPACE}GiB")
            if word
        )
        figures = (f"{s.logged:.2f}", f"{s.ours:.2f}", m.signed(s.error), m.signed(s.textbook_error))
        return [m.html("{}: {}{}", n, s.model.title, m.small(setup)), *figures, _remarks(s.row)]

    head = ["Start-up", _published("Sessions"), predicted("Ours"), "Our error", "Textbook's error", "Source"]
    return m.table(head, [line(n, s) for n, s in enumerate(_startups(), 1)], range(1, 5))


def pools() -> Html:
    found = validation.pools(project.root() / project.PUBLISHED)
    errors = [abs(p.error_gib) for p in found]
    text = (
        "Over {} {} pools on this card, the median error is {} GiB a GPU and the largest {} GiB. The overhead was "
        "fitted to these same pools, so expect more elsewhere."
    )
    lines = [
        [
            m.html("{}{}", p.model.title, m.small(f"{p.row['weights'].upper()} TP{p.serving.tp}")),
            *(f"{p.stated_gib:.1f}", f"{p.ours.gib:.1f}", f"{p.error_gib:+.1f}".replace("-", "−"), _remarks(p.row)),
        ]
        for p in found
    ]
    sentence = m.paragraph(text, len(found), m.badge("published"), f"{median(errors):.1f}", f"{max(errors):.1f}")
    return m.join(
        [
            sentence,
            m.table(["GiB on each GPU", _published("Pool"), predicted("Ours"), "Error", "Source"], lines, [1, 2, 3]),
        ]
    )


def measured(study: Study) -> Html:
    def ours(value: float | None, check: capacity.Check) -> Html:
        return (
            Html("–")
            if value is None
            else m.html("{}{}", f"{value:.2f}", m.small(m.signed(value / check.measured - 1)))
        )

    lines = [
        [
            m.html("{}{}", check.row.title, m.small(f"{check.row.label}, {length(check.context)}")),
            m.html("{}{}", m.traced(check.row), m.small(check.row.origin)),
            *(f"{check.measured:.2f}", ours(check.given_pool, check), ours(check.from_card, check)),
        ]
        for check in capacity.checks(study)
    ]
    head = ["Start-up", "Evidence", "Sessions a copy", predicted("Given its pool"), predicted("From card and weights")]
    return m.table(head, lines, [2, 3, 4]) if lines else m.paragraph("No stored start has a model that is understood.")
