"""The economics chapter."""

from pathlib import Path

from inferbook import project
from inferbook.analysis import economics
from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.report import charts, family, ownership
from inferbook.report import markup as m
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.report.mathml import render
from inferbook.sizing.cost import DAYS_PER_MONTH, SECONDS_PER_MONTH, cost_per_million_tokens
from inferbook.spec import prices as price_files
from inferbook.spec.prices import Prices
from inferbook.spec.workload import CONCURRENT, PREFILL, SINGLE

_NOTHING = m.paragraph("No configuration on a known number of GPUs has a concurrent decode speed to price.")


def load_prices(prices: str | Path) -> Prices:
    return price_files.load(project.root() / prices)


def _money(row: Row, prices: Prices, workload: str = CONCURRENT, utilization: float = 1.0) -> str:
    cost = economics.cost(row, prices, workload, utilization)
    return m.figure(row.tok_s[workload], m.money(cost, prices.currency)) if cost else "–"


def assumptions(study: Study, prices: Prices) -> Html:
    quoted = [f for f in study.figures if f.metric == "monthly_cost"]
    same = next(
        (f for f in quoted if (f.value, f.gpus, "$") == (prices.monthly_cost, prices.gpus, prices.currency)), None
    )
    source = "That is the price given in the prices file."
    if prices.owned and not prices.monthly_cost:
        source = m.html("That is the cost of owning it, by the prices file. {}", ownership.label(prices.owned))
    if same:
        text = "That is the illustration in <cite>{}</cite> {}, not a quote."
        source = m.html(text, study.sources[same.source].title, m.badge("published"))
    price = m.money(economics.server_cost(prices), prices.currency)
    text = (
        "Every cost below is {}: arithmetic on that price and on a speed whose own evidence is shown, so it is as good "
        "as those two. The expected utilization is taken as {}."
    )
    parts = [
        m.paragraph("A server with {} is taken to cost {} a month. {}", m.count(prices.gpus, "GPU"), price, source),
        m.paragraph(text, m.badge("predicted"), m.percent(prices.utilization)),
        *family.coverage(study),
    ]
    return m.box("What this rests on", parts)


def _tex(value: float) -> str:
    return r"\text{" + m.number(value) + "}"


def worked_example(study: Study, prices: Prices) -> Html:
    month = m.paragraph("A month of {} days has {} seconds.", DAYS_PER_MONTH, m.number(SECONDS_PER_MONTH))
    if not (rows := economics.cheapest(study.family_rows, prices)):
        return month
    row, share = rows[0], prices.utilization
    speed, monthly = row.tok_s[CONCURRENT], economics.monthly_cost(row, prices) or 0
    result = m.money(cost_per_million_tokens(monthly, speed.value, share), "")
    below = rf"{_tex(speed.value)} \times {share:g} \times {_tex(SECONDS_PER_MONTH)}"
    formula = rf"c = \frac{{{_tex(monthly)} \times 10^6}}{{{below}}} = \text{{{result}}}"
    text = "{} ({}) generates {} tok/s {} on GPUs that cost {} a month. At {} utilization a million tokens cost {}:"
    facts = (m.figure(speed), m.traced(row), m.money(monthly, prices.currency), m.percent(share))
    sentence = m.paragraph(text, row.title, row.label, *facts, _money(row, prices, utilization=share))
    return m.join([month, sentence, Html(render(formula, block=True))])


def curves(study: Study, prices: Prices) -> Chart | Html:
    """The cheapest and the dearest model by each kind of evidence; the others lie between them."""
    rows = economics.cheapest(study.family_rows, prices)
    kinds = [[row for row in rows if row.evidence == kind] for kind in ("measured", "published")]
    ends = [row for some in kinds for row in some[:1] + some[1:][-1:]]
    return charts.cost_curves(ends, prices) if ends else _NOTHING


def by_utilization(study: Study, prices: Prices) -> Html:
    shares = sorted({1, 0.5, prices.utilization, 0.1}, reverse=True)
    lines = [
        [
            m.html("{}{}", row.title, m.small(row.label)),
            *(m.evidence(row, study), m.figure(row.tok_s[CONCURRENT])),
            *(_money(row, prices, utilization=share) for share in shares),
        ]
        for row in economics.cheapest(study.family_rows, prices)
    ]
    costs = (m.html("At {}{}", m.percent(share), m.small("predicted")) for share in shares)
    head = ["Cheapest configuration", "Evidence of speed", "tok/s", *costs]
    return m.table(head, lines, range(2, len(head))) if lines else Html()


def by_workload(study: Study, prices: Prices) -> Html:
    loads = {"Prompt tokens": PREFILL, "Output, many users": CONCURRENT, "Output, one user": SINGLE}
    lines = [
        (
            row.title,
            [m.configuration(row), m.evidence(row, study), *(_money(row, prices, load) for load in loads.values())],
        )
        for row in study.family_rows
        if not row.failures and any(economics.cost(row, prices, load) for load in loads.values())
    ]
    head = ["Configuration", "Evidence of speed", *(m.html("{}{}", title, m.small("predicted")) for title in loads)]
    table = m.table(head, m.by_model(lines), [2, 3, 4])
    title = f"Cost per million tokens at full use, for {m.count(len(lines), 'configuration')}"
    return m.folded(title, table) if lines else Html()


def takeaway(study: Study, prices: Prices) -> Html:
    rows, share = economics.cheapest(study.family_rows, prices), prices.utilization
    text = "By {} speeds, output tokens are cheapest from {} ({}): {} a million at full use, and {} at {} {}"
    parts = [
        m.paragraph(
            text,
            *(m.traced(row), row.title, row.label, _money(row, prices), _money(row, prices, utilization=share)),
            *(m.percent(share), m.badge("predicted")),
        )
        for kind in ("measured", "published")
        for row in [row for row in rows if row.evidence == kind][:1]
    ]
    return m.box("Takeaway", [*(parts or [_NOTHING]), ownership.verdict(study, prices)], "tip")
