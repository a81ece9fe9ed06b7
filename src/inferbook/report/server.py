"""The chapter on layouts and the machine room. It works through the examples of the four- and eight-card articles."""

from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import sizing_charts
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.report.sessions import SERVERS, length, predicted
from inferbook.sizing import cards, finetune, layouts, links, models, pool, room, rules, validation
from inferbook.sizing.cards import Card
from inferbook.sizing.serving import Serving

LARGE, SMALL = "llama-3.3-70b", "llama-3.1-8b"
CONTEXT, SMALL_CONTEXT = 8192, 4096
CAPPED_W = 450  # the Server Edition's second power mode
STEPS = {"One user's token": 1, "A token each for 64 users": 64, "A prompt of 8K": 8192}
MOST_TENANTS, EXAMPLE_CARDS = 4, 4


def _card() -> Card:
    return cards.find(validation.CARD)


def _cite(study: Study, source: str) -> Html:
    known = study.sources.get(source)
    return m.html("<cite>{}</cite>", known.title) if known else Html(source)


def _options(gpus: int) -> list[layouts.Option]:
    model = models.find(LARGE)
    return layouts.options(model, pool.weights(model, "fp8"), _card(), gpus, CONTEXT, Serving())


def _example() -> str:
    return f"{models.find(LARGE).title} in FP8, at {length(CONTEXT)} tokens with a 16-bit cache"


def basis(study: Study) -> Html:
    text = (
        "Every figure here is {}: arithmetic for the {}, checked against no machine. The allowances for power, feeds "
        "and the host are {} in {}. The links' speeds, and the fine-tuning example, are from {}."
    )
    cited = (_cite(study, "four-cards"), _cite(study, "eight-cards"))
    return m.box(
        "What this rests on", [m.paragraph(text, m.badge("predicted"), _card().title, m.badge("published"), *cited)]
    )


def rule() -> Html:
    card, model, s = _card(), models.find(LARGE), Serving(tp=EXAMPLE_CARDS)
    weights = pool.weights(model, "fp8").gib
    text = (
        "The four-card article's rule keeps {} of a card's memory, less {} GiB: {} GiB. For {}, the weights take {} "
        "GiB and a conversation {} GiB, so one copy over {} holds {} conversations, or {} with an FP8 cache."
    )
    counts = [
        rules.users_per_card_rule(model, Serving(tp=s.tp, kv_dtype=t), CONTEXT, card, weights) for t in ("bf16", "fp8")
    ]
    budget = (m.percent(rules.RULE_SHARE), rules.RULE_RESERVE_GIB, f"{rules.card_budget_gib(card):.2f}")
    sizes = (m.number(weights), m.number(rules.conversation_gib(model, s, CONTEXT)))
    return m.paragraph(text, *budget, _example(), *sizes, m.count(s.tp, "card"), *counts)


def layout_chart() -> Chart:
    bars = {f"{m.count(n, 'card')}: {o}": (o.sessions, o.sessions_after_failure) for n in SERVERS for o in _options(n)}
    return sizing_charts.layouts(_example(), bars)


def layout_table() -> Html:
    lines = [
        (m.count(n, "card"), [o, o.sessions, o.rule_sessions, m.percent(o.share_lost), o.sessions_after_failure])
        for n in SERVERS
        for o in _options(n)
    ]
    head = ["Layout", *map(predicted, ("Sessions", "By the rule", "A failed card takes", "Sessions left"))]
    return m.table(head, m.by_model(lines), range(1, 5))


def exchange() -> Html:
    model = models.find(LARGE)
    lines = [
        (
            step,
            [f"TP{tp}", *(m.number(links.exchange_ms(model.architecture, link, tp, tokens)) for link in links.LINKS)],
        )
        for step, tokens in STEPS.items()
        for tp in SERVERS[1:]
    ]
    titles = (m.html("{}{}", k.title, m.small(f"{k.gb_s:g} GB/s, {k.latency_us:g} µs")) for k in links.LINKS)
    return m.table([predicted(f"Milliseconds a step, {model.title}"), *titles], m.by_model(lines), [1, 2, 3])


def tenants() -> Html:
    card, model, s = _card(), models.find(SMALL), Serving(kv_dtype="fp8")
    sized = (model, pool.weights(model, "fp8"))
    ways = [
        ("Sharing the card", layouts.stack([sized] * n, card, SMALL_CONTEXT, s)) for n in range(1, MOST_TENANTS + 1)
    ]
    ways += [("In MIG slices", layouts.mig([sized] * n, card, n, SMALL_CONTEXT, s)) for n in card.mig_slices if n > 1]
    lines = [
        (
            way,
            [
                m.count(len(found), "model"),
                f"{found[0].pool_gib:.1f}",
                found[0].sessions,
                sum(t.sessions for t in found),
            ],
        )
        for way, found in ways
    ]
    first = m.html("{}{}", model.title, m.small(f"FP8 weights and cache, {length(SMALL_CONTEXT)} tokens"))
    return m.table(
        [first, *map(predicted, ("Pool of each (GiB)", "Sessions of each", "In all"))], m.by_model(lines), [1, 2, 3]
    )


def _caps() -> dict[str, float]:
    return {f"Cards at {watts:g} W": watts for watts in (_card().power_w, CAPPED_W)}


def power_chart() -> Chart:
    kw = {label: [room.wall_kw(n, watts) for n in SERVERS] for label, watts in _caps().items()}
    return sizing_charts.power(SERVERS, kw, room.FEEDS)


def _smallest_feed(kw: float) -> str:
    return next((str(feed) for feed in room.FEEDS if feed.servers(kw)), "more than one feed")


def power_table() -> Html:
    text = (
        "The server has {} processors of {} W, and {} is added for the rest. A feed is planned to {} of its rating: "
        "{}. The air warms by {} °C."
    )
    feeds = "; ".join(f"{feed.planned_kw:.2f} kW for {feed}" for feed in room.FEEDS)
    facts = (room.CPUS, room.CPU_W, m.percent(room.REST), m.percent(room.FEED_MARGIN), feeds, room.RISE_C)
    lines = [
        (label, [m.count(n, "card"), f"{kw:.2f}", m.number(room.airflow_cfm(kw)), _smallest_feed(kw)])
        for label, watts in _caps().items()
        for n, kw in ((n, room.wall_kw(n, watts)) for n in SERVERS)
    ]
    head = ["Server", *map(predicted, ("At the wall (kW)", "Airflow (CFM)", "Smallest feed"))]
    return m.join([m.paragraph(text, *facts), m.table(head, m.by_model(lines), [1, 2])])


def host() -> Html:
    text = (
        "NVIDIA's guide, as the four-card article quotes it, asks for {} cores for each card and {} times the cards' "
        "memory."
    )
    lines = [[m.count(n, "card"), room.host_cores(n), m.number(room.host_memory_gb(_card(), n))] for n in SERVERS]
    table = m.table(["Server", *map(predicted, ("Physical cores", "Memory (GB)"))], lines, [1, 2])
    return m.join([m.paragraph(text, room.CORES_PER_GPU, room.HOST_MEMORY_FACTOR), table])


def _needs(gpus: int) -> list[finetune.Need]:
    model = models.find(LARGE)
    return finetune.needs(model.parameters.total, gpus, finetune.activations_gb(model.architecture, CONTEXT))


def fine_tuning() -> Html:
    def cell(need: finetune.Need) -> Html:
        hosted = m.small(f"host: {need.host_gb:,.0f}") if need.host_gb else ""
        return m.html("{}{}{}", f"{need.card_gb:,.0f}", m.small("fits" if need.fits(_card()) else "too much"), hosted)

    model = models.find(LARGE)
    text = (
        "{} has {} billion parameters. A trained one takes {} bytes for itself and its gradient and {} in the "
        "optimizer; a frozen one takes {} under QLoRA, whose adapters we take as {} of the model. Each card works on "
        "{} tokens."
    )
    sizes = (finetune.WEIGHT_BYTES + finetune.GRADIENT_BYTES, finetune.OPTIMIZER_BYTES, finetune.FROZEN_BYTES)
    facts = (m.number(model.parameters.total / 1e9), *sizes, m.percent(finetune.ADAPTER_SHARE), length(CONTEXT))
    lines = [[across[0].method, *map(cell, across)] for across in zip(*map(_needs, SERVERS), strict=True)]
    head = ["GB on each card", *(predicted(m.count(n, "card")) for n in SERVERS)]
    return m.join([m.paragraph(text, model.title, *facts), m.table(head, lines, range(1, len(head)))])


def takeaway() -> Html:
    found, label = _options(EXAMPLE_CARDS), m.badge("predicted")
    most, safest = max(found, key=lambda o: o.sessions), max(found, key=lambda o: o.sessions_after_failure)
    text = (
        "Take {} serving {}. The layout with the most sessions is {}, with {}. After a card fails, the best is {}, "
        "with {} {}"
    )
    facts = (most, most.sessions, safest, safest.sessions_after_failure, label)
    parts = [m.paragraph(text, m.count(EXAMPLE_CARDS, "card"), _example(), *facts)]
    text = "With cards at {} W that server draws {} kW, for which the smallest feed is {} {}"
    for watts in _caps().values():
        kw = room.wall_kw(EXAMPLE_CARDS, watts)
        parts.append(m.paragraph(text, m.number(watts), f"{kw:.1f}", _smallest_feed(kw), label))
    return m.box("Takeaway", parts, "tip")
