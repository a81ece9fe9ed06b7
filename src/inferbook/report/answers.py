"""The first page's three answers."""

from collections.abc import Iterator, Mapping

from inferbook.analysis import answers, economics
from inferbook.analysis.answers import EACH_TOK_S, LONG, TYPICAL, Answer
from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.report.sessions import length
from inferbook.spec.prices import Prices
from inferbook.spec.workload import CONCURRENT

_PREDICTED = m.badge("predicted")


def _fact(value: object, badge: Html, note: object = "") -> Html:
    return m.html("<strong>{}</strong> {}{}", value, badge, m.small(note))


def _card(use: str, aim: str, answer: Answer | None, facts: Mapping[str, Html], *remarks: Html) -> Html:
    body = m.paragraph("No configuration on record has the figures to choose by.")
    if answer:
        row = answer.row
        lines = m.join(m.html("<dt>{}</dt><dd>{}</dd>", *fact) for fact in facts.items())
        about = m.small(" ".join([f"{row.label}; {row.origin}", m.verdict(row)]))
        body = m.html('<p class="choice">{}{}</p><dl>{}</dl>{}', row.title, about, lines, m.join(remarks))
    return m.html('<div class="answer"><p class="use">{}{}</p>{}</div>', use, m.small(aim), body)


def _token_cost(row: Row, prices: Prices, workload: str) -> Html:
    expected, full = (economics.cost(row, prices, workload, share) for share in (prices.utilization, 1))
    if not expected or not full:
        return Html("–")
    share, least = m.percent(prices.utilization), m.money(full, prices.currency)
    note = f"a million output tokens, at {share} utilization; {least} at full use"
    return _fact(m.money(expected, prices.currency), _PREDICTED, note)


def _aside(lead: str, row: Row, figure: str) -> Html:
    return m.paragraph("<small>{} {} ({}), {} {}</small>", lead, row.title, row.label, figure, m.traced(row))


def _better(answer: Answer, workload: str) -> Iterator[Html]:
    if row := answer.unstated_better:
        lead = f"Better, but without its {' or '.join(x for x in row.unstated if x != 'speculation')}:"
        yield _aside(lead, row, f"{m.figure(row.tok_s[workload])} tok/s")


def _shared(study: Study, prices: Prices) -> Html:
    use = "A shared endpoint", "the cheapest output tokens"
    if not (answer := answers.shared(study, prices)):
        return _card(*use, None, {})
    row, people = answer.row, answers.people(study, answer.row)
    cache = f"; the cache holds {people.by_cache:,} of {length(TYPICAL)}" if people.by_cache is not None else ""
    facts = {
        "Speed": _fact(
            f"{m.figure(row.tok_s[CONCURRENT])} tok/s", m.traced(row), "all users together, on short prompts"
        ),
        "People": _fact(
            f"{people.count:,} at once",
            _PREDICTED,
            f"at most: that speed gives {people.by_speed:,} people {EACH_TOK_S} tok/s{cache}",
        ),
        "Cost": _token_cost(row, prices, CONCURRENT),
    }
    remarks = list(_better(answer, CONCURRENT))
    if row.architecture != "dense" and (dense := answers.shared(study, prices, "dense")):
        remarks.append(_aside("Among dense models:", dense.row, f"{m.figure(dense.row.tok_s[CONCURRENT])} tok/s"))
    return _card(*use, answer, facts, *remarks)


def _fast(study: Study, prices: Prices) -> Html:
    use = "One fast user", "the highest speed for one request"
    if not (answer := answers.fast(study)):
        return _card(*use, None, {})
    row, workload = answer.row, answers.alone(answer.row)
    prompts = "on text" if workload == answers.TEXT else "on random prompts"
    prompts += ", which may flatter speculation" * (workload != answers.TEXT and row.speculation != "none")
    facts = {
        "Speed": _fact(f"{m.figure(row.tok_s[workload])} tok/s", m.traced(row), prompts),
        "People": _fact("One at once", Html(), "each further one slows the others"),
        "Cost": _token_cost(row, prices, workload),
    }
    return _card(*use, answer, facts, *_better(answer, workload))


def _long(study: Study, prices: Prices) -> Html:
    use = "Long context", f"the most {length(LONG)} sessions on a card"
    if not (answer := answers.long(study)) or not (row := answer.row).kv_tokens:
        return _card(*use, None, {})
    n, monthly = answers.long_sessions(study, row) or 1, economics.monthly_cost(row, prices) or 0
    how = "as vLLM counts them" if row.runs else "if that count was logged at this context"
    facts = {
        "Cache": _fact(f"{m.figure(row.kv_tokens)} tokens", m.traced(row), "room, which says nothing of speed"),
        "People": _fact(
            f"{n:,} at once", m.traced(row) if row.runs else _PREDICTED, f"each with a full context, {how}"
        ),
        "Cost": _fact(m.money(monthly / n, prices.currency), _PREDICTED, "a month for each of these sessions"),
    }
    return _card(*use, answer, facts)


def takeaway(study: Study, prices: Prices) -> Html:
    chosen = {
        "For a shared endpoint, run": answers.shared(study, prices),
        "For one fast user, run": answers.fast(study),
        "For long contexts, run": answers.long(study),
    }
    parts = [
        m.paragraph("{} <strong>{}</strong> as {} {}", lead, x.row.title, x.row.label, m.traced(x.row))
        for lead, x in chosen.items()
        if x
    ]
    advice = "Then test the answers on your own tasks, and the speed on your own traffic."
    return m.box(
        "Takeaway", [*parts, m.paragraph(advice if parts else "No GPU figure is on record to choose by.")], "tip"
    )


def uses(study: Study, prices: Prices) -> Html:
    cards = m.join(card(study, prices) for card in (_shared, _fast, _long))
    text = (
        "Each is the best configuration on record whose weights and layout are known and that is not known to lose "
        "requests. Runs on GPUs take the place of published figures. Costs are at {} a month for {}."
    )
    if barred := dict.fromkeys(c.title for c in study.family_configurations if not c.model.recommend):
        text += " Left out by its experiment: {}."
    price = m.money(economics.server_cost(prices), prices.currency), m.count(prices.gpus, "card")
    return m.html(
        '<div class="answers">{}</div>{}', cards, m.paragraph("{}", m.small(m.html(text, *price, ", ".join(barred))))
    )
