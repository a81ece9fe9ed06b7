"""The chapter on capacity."""

from dataclasses import replace
from textwrap import fill

from inferbook.analysis.capacity import headlines, leading
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import sizing_charts
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.sizing import capacity, cards, layouts, rules, validation
from inferbook.sizing.answer import Answer
from inferbook.sizing.serving import DEFAULT, version_text
from inferbook.spec.configuration import Configuration

CONTEXTS = (2**12, 2**13, 2**14, 2**15, 2**16, 2**17, 2**18)
SHORT, TYPICAL = 2**12, 2**15
SMALL_BATCH = 2**10
SERVERS = (1, 2, 4, 8)
OURS = "vLLM's rules (ours)"
_NOTHING = m.paragraph("No model here is in the catalogue and takes {:,} tokens, so none is sized.", TYPICAL)


def length(tokens: int) -> str:
    return f"{tokens // 1024}K" if tokens % 1024 == 0 else f"{tokens:,}"


def predicted(title: str) -> Html:
    return m.html("{}{}", title, m.small("predicted"))


def _cases(study: Study) -> list[tuple[Configuration, Answer]]:
    found = headlines(study, cards.find(validation.CARD))
    return [(c, a) for c, a in found if (a.model.architecture.max_context or TYPICAL) >= TYPICAL]


def _setup(c: Configuration) -> str:
    return f"{c.settings.weights.upper()} {str(c.layout).upper()}"


def _named(c: Configuration, a: Answer) -> Html:
    return m.html("{}{}", c.title, m.small(f"{_setup(c)}, {capacity.kv_dtype(a.model, a.serving).upper()} cache"))


def basis(study: Study) -> Html:
    text = (
        "Unless a table says otherwise, every figure here is {} for the {} by the rules of vLLM {}, with the settings "
        "of each model's headline or first configuration. The last sections show the errors."
    )
    card = cards.find(validation.CARD)
    parts = [m.paragraph(text, m.badge("predicted"), card.title, version_text(DEFAULT))]
    shown = [c for c, _ in _cases(study)]
    if missing := [c.title for c in leading(study) if c not in shown]:
        text = "Left out, for not being in the catalogue or for taking less than {} tokens: {}."
        parts.append(m.paragraph(text, length(TYPICAL), ", ".join(missing)))
    return m.box("What this rests on", parts)


def memory(study: Study) -> Html:
    """Where each model's memory goes, on one GPU."""
    lines = [
        [
            *(_named(c, a), f"{a.predicted.weights_gib:.1f}"),
            m.html("{}{}", f"{a.pool_gib:.1f}", m.small(f"{a.predicted.low_gib:.0f} to {a.predicted.high_gib:.0f}")),
            *(f"{capacity.footprint(a.model, a.serving, context).gib:.2f}" for context in (SHORT, TYPICAL)),
        ]
        for c, a in _cases(study)
        if a.predicted
    ]
    head = ["Weights", "Pool", *(f"{length(context)} session" for context in (SHORT, TYPICAL))]
    return m.table(["GiB on each GPU", *map(predicted, head)], lines, range(1, 5)) if lines else _NOTHING


def _curves(a: Answer) -> sizing_charts.Curves:
    assert a.serving.card and a.weights
    model, s, card, weights = a.model, a.serving, a.serving.card, a.weights.gib
    contexts = [n for n in CONTEXTS if n <= (model.architecture.max_context or n)]
    return {
        OURS: {n: capacity.sessions(model, s, n, a.pool_gib) for n in contexts},
        "four-card article: users per card": {
            n: rules.users_per_card_rule(model, s, n, card, weights) for n in contexts
        },
        "two-card article: tokens ÷ length": {
            n: rules.proportional_sessions(model, s, n, a.pool_gib, a.context) for n in contexts
        },
        "textbook formula": {n: rules.textbook_sessions(model, s, n, a.pool_gib) for n in contexts},
    }


def curves(study: Study) -> Chart | Html:
    panels = {f"{fill(c.title, 20)}\n{_setup(c)}": _curves(a) for c, a in _cases(study)}
    return sizing_charts.sessions(panels) if panels else _NOTHING


def by_context(study: Study) -> Html:
    lines = [
        (f"{c.title}, {_setup(c)}", [method, *(m.number(points[n]) if n in points else "–" for n in CONTEXTS)])
        for c, a in _cases(study)
        for method, points in _curves(a).items()
    ]
    table = m.table([predicted("Sessions by"), *map(length, CONTEXTS)], m.by_model(lines), range(1, len(CONTEXTS) + 1))
    return m.folded("The chart's figures", table) if lines else Html()


def _most(a: Answer, gpus: int) -> Html:
    assert a.serving.card and a.weights
    alone = replace(a.serving, tp=1, pp=1, dp=1, ep=False)
    best = max(layouts.options(a.model, a.weights, a.serving.card, gpus, TYPICAL, alone), key=lambda o: o.sessions)
    return (
        m.html("{}{}", m.number(best.sessions), m.small(f"{best.copies} × TP{best.tp}")) if best.sessions else Html("–")
    )


def by_cards(study: Study) -> Html:
    lines = [
        [m.html("{}{}", c.title, m.small(c.settings.weights.upper())), *(_most(a, n) for n in SERVERS)]
        for c, a in _cases(study)
    ]
    head = [f"Sessions of {length(TYPICAL)}", *(predicted(m.count(n, "card")) for n in SERVERS)]
    return m.table(head, lines, range(1, len(head))) if lines else _NOTHING


def takeaway(study: Study) -> Html:
    cases = [(c, a, replace(a, context=TYPICAL).sessions()) for c, a in _cases(study) if a.pool_gib]
    if not cases:
        advice = m.paragraph("Read the count from vLLM’s log, at the context that you will serve.")
        return m.box("Takeaway", [advice], "tip")
    ranked = sorted(cases, key=lambda case: case[2] / case[1].serving.gpus)
    ends = [f"{m.number(n)} for {c.title} on {m.count(a.serving.gpus, 'card')}" for c, a, n in (ranked[0], ranked[-1])]
    span = f"range from {ends[0]} to {ends[1]}" if len(ranked) > 1 else f"are {ends[0]}"
    parts = [m.paragraph("At {} tokens, the sessions that fit {} {}", length(TYPICAL), span, m.badge("predicted"))]
    c, a, _ = ranked[0]
    if a.model.architecture.has_windows:
        text = "vLLM charges every session of {} for a whole batch. With batches of {} tokens it would count {} {}"
        batch = replace(a.serving, max_num_batched_tokens=SMALL_BATCH)
        more = m.number(replace(a, serving=batch, context=TYPICAL).sessions())
        parts.append(m.paragraph(text, c.title, length(SMALL_BATCH), more, m.badge("predicted")))
    excess = {
        c.title: rules.proportional_sessions(a.model, a.serving, SHORT, a.pool_gib, a.context) / ours
        for c, a, _ in cases
        if (ours := replace(a, context=SHORT).sessions())
    }
    if excess and (most := max(excess.values())) > 1.1:
        text = (
            "Do not divide vLLM's token count by a shorter length: at {} that promises up to {} times the sessions "
            "that vLLM would report, for {} {}"
        )
        title = max(excess, key=excess.__getitem__)
        parts.append(m.paragraph(text, length(SHORT), m.number(most), title, m.badge("predicted")))
    return m.box("Takeaway", parts, "tip")
