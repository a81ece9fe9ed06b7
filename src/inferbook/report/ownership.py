"""The economics chapter beyond the price of a token: owning, requests, tasks and the break-even against an API."""

from inferbook.analysis import economics
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.report.sessions import length, predicted
from inferbook.spec.prices import Prices, Section

_NO_SPEEDS = m.paragraph("No configuration on GPUs has both a prefill and a concurrent decode speed.")


def label(section: Section) -> Html:
    """Where a part of the prices file comes from."""
    return m.badge("example" if section.example else "your figures")


def _missing(section: str) -> Html:
    return m.paragraph("Add <code>{}</code> to the prices file to see this.", section)


def owning(prices: Prices) -> Html:
    if not (o := prices.owned):
        return _missing("owned")

    def money(amount: float) -> str:
        return m.money(amount, prices.currency) if amount else "0"

    month = economics.ownership(o)
    power = f"{o.power_kw:g} kW at a PUE of {o.pue:g} and {money(o.electricity)} a kWh"
    lines = [
        [
            "Depreciation",
            m.html("{} over {} years {}", money(o.purchase), f"{o.years:g}", label(o)),
            money(month.depreciation),
        ],
        ["Electricity", m.html("{} {}", power, label(o)), money(month.electricity)],
        ["Hosting", label(o), money(month.hosting)],
        [Html("<strong>Owned</strong>"), "", money(month.monthly_cost)],
    ]
    if prices.monthly_cost:
        lines.append([Html("<strong>Rented</strong>"), "the price that this chapter uses", money(prices.monthly_cost)])
    warning = m.paragraph("These prices are made up to show the arithmetic. They are not quotes.") if o.example else ""
    return m.join([warning, m.table(["Part", "From", predicted("A month")], lines, [2])])


def _named(study: Study, one: economics.Requests) -> list[Html]:
    return [m.html("{}{}", one.row.title, m.small(one.row.label)), m.evidence(one.row, study)]


def requests(study: Study, prices: Prices) -> Html:
    if not (task := prices.task):
        return _missing("task")
    text = (
        "{} A request reads {} tokens and writes {}. An attempt at a task takes {} requests, and {} of attempts "
        "succeed. Utilization is {}."
    )
    facts = (length(task.input_len), length(task.output_len), m.number(task.requests), m.percent(task.success_rate))
    lines = [
        [
            *(*_named(study, one), m.percent(one.prompt_share)),
            *(m.money(cost, prices.currency) for cost in (1000 * one.cost, one.cost_per_success)),
        ]
        for one in economics.requests(study.family_rows, prices)
    ]
    head = [
        "Configuration",
        "Evidence of speed",
        *map(predicted, ("Time on the prompt", "1,000 requests", "A success")),
    ]
    sentence = m.paragraph(text, label(task), *facts, m.percent(prices.utilization))
    return m.join([sentence, m.table(head, lines, [2, 3, 4]) if lines else _NO_SPEEDS])


def break_even(study: Study, prices: Prices) -> Html:
    if not (api := prices.api) or not (each := economics.api_cost(prices)):
        return _missing("api")
    text = "{} The API charges {} for a million input tokens and {} for a million output tokens: {} for 1,000 requests."
    amounts = [m.money(amount, prices.currency) for amount in (api.input_price, api.output_price, 1000 * each)]
    lines = [
        [
            *(*_named(study, one), m.money(one.monthly_cost, prices.currency), m.number(even.volume)),
            m.percent(even.utilization) if even.utilization <= 1 else "never",
        ]
        for one in economics.requests(study.family_rows, prices)
        if (even := one.break_even)
    ]
    head = ["Configuration", "Evidence of speed", *map(predicted, ("Its GPUs a month", "Requests", "Utilization"))]
    sentence = m.paragraph(text, label(api), *amounts)
    return m.join([sentence, m.table(head, lines, [2, 3, 4]) if lines else _NO_SPEEDS])


def verdict(study: Study, prices: Prices) -> Html:
    priced = economics.requests(study.family_rows, prices)
    if not priced or not prices.api or not (even := priced[0].break_even):
        return Html()
    row = priced[0].row
    outcome = (
        f"is cheaper from {m.number(even.volume)} requests a month, which is {m.percent(even.utilization)} utilization"
        if even.utilization <= 1
        else "is dearer even at full use"
    )
    text = "Against the API's prices {}, {} ({}) at its {} speeds {} {}"
    facts = (label(prices.api), row.title, row.label, m.traced(row), outcome)
    return m.paragraph(text, *facts, m.badge("predicted"))
