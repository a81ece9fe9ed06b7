"""The chapter on which card suits which use."""

from dataclasses import dataclass
from functools import cache

from inferbook.analysis.planning import options, ranking
from inferbook.analysis.planning.ranking import Choice, Need
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report import predictions
from inferbook.report.markup import Html
from inferbook.report.sessions import SERVERS, length, predicted
from inferbook.sizing import cards, models
from inferbook.sizing.cards import Card
from inferbook.sizing.speed.case import Load
from inferbook.sizing.validation import CARD

_CARDS = ("rtx-4090", "rtx-5090", "l40s", CARD, "h100-sxm", "h200")
_WEIGHTS = "fp8"  # the one narrow format that all these cards multiply in


@dataclass(frozen=True)
class Use:
    name: str
    model: str
    load: Load
    each_tok_s: int


_USES = (
    Use("One developer", "qwen3.6-35b-a3b", Load(8192, 1024, 1), 50),
    Use("A team’s chat", "qwen3.8-27b", Load(2048, 512, 32), 20),
    Use("A company’s endpoint", "qwen3.6-35b-a3b", Load(2048, 512, 256), 20),
    Use("Long documents", "qwen3.6-35b-a3b", Load(131072, 2048, 16), 10),
    Use("A large dense model", "llama-3.3-70b", Load(2048, 512, 64), 20),
    Use("A very large MoE model", "deepseek-r1", Load(2048, 512, 32), 20),
)


def _cards() -> list[Card]:
    return list(map(cards.find, _CARDS))


def _short(card: Card) -> str:
    return card.title.removeprefix("GeForce ").partition(" Blackwell")[0]


@cache
def _fewest(use: Use, card_id: str) -> Choice | None:
    build = options.Build(models.find(use.model), "fp8", use.model)
    offered = options.options([build], [options.Offer(cards.find(card_id), None)], SERVERS[-1])
    need = Need(use.load, use.load.context, tpot_ms=1000 / use.each_tok_s)
    ranked, _ = ranking.rank([x for x in offered if x.layout.gpus in SERVERS and not x.layout.ep], need, [])
    return ranked[0] if ranked else None


def sheet() -> Html:
    lines = [
        [
            *(_short(c), f"{c.memory_gib:.0f}", *map(m.number, (c.bandwidth_gb_s, c.bf16_tflops or 0, c.power_w))),
            "NVLink" if c.nvlink_gb_s else f"PCIe {c.pcie_generation}",
        ]
        for c in _cards()
    ]
    head = ["Card", "Memory (GiB)", "Bandwidth (GB/s)", "BF16 (TFLOPS)", "Power (W)", "Link"]
    note = m.paragraph(
        "{} The last chapter has their sources. Memory is what a card offers to programs.", m.badge("published")
    )
    return m.join([note, m.table(head, lines, range(1, 5))])


def table() -> Html:
    def cell(choice: Choice | None) -> object:
        if not choice or not (tpot_ms := choice.figures["tpot_ms"]):
            return "–"
        layout = choice.option.layout
        how = m.small(str(layout).upper()) if layout.gpus > 1 else ""
        return m.html(
            "<strong>{}</strong>{}{}",
            layout.gpus,
            how,
            m.small(f"{predictions.rounded(round(1000 / tpot_ms.value))} tok/s"),
        )

    def about(use: Use) -> Html:
        load = f"{use.load.concurrency} at once, {length(use.load.input_len)} in, {use.each_tok_s} tok/s each"
        return m.html("{}{}{}", use.name, m.small(models.find(use.model).title), m.small(load))

    lines = [[about(use), *(cell(_fewest(use, card)) for card in _CARDS)] for use in _USES]
    legend = (
        f"With {_WEIGHTS.upper()} weights. Under each count are its layout and each user’s speed. A dash: "
        f"{SERVERS[-1]} cards are too few, or too slow."
    )
    head = [predicted("Fewest cards"), *map(_short, _cards())]
    return m.join([m.table(head, lines, range(1, len(head))), m.paragraph("{}", m.small(legend))])


def errors(study: Study) -> Html:
    return m.join(predictions.errors(study))


def takeaway() -> Html:
    by_count: dict[int, list[str]] = {}
    for use in _USES:
        choice = _fewest(use, CARD)
        by_count.setdefault(choice.option.layout.gpus if choice else 0, []).append(use.name[0].lower() + use.name[1:])
    ours, label = _short(cards.find(CARD)), m.badge("predicted")
    parts = [
        m.paragraph("<strong>{} × {}</strong> will do for {} {}", n, ours, " and ".join(uses), label)
        for n, uses in sorted(by_count.items())
        if n
    ]
    for use in (use for use in _USES if not _fewest(use, CARD)):
        others = " or ".join(_short(card) for card in _cards() if _fewest(use, card.id))
        instead = f"The {others} meets it" if others else "So it does on the other cards"
        text = "<strong>{}</strong>, at our example’s load, misses its target on {} of them. {} {}"
        parts.append(m.paragraph(text, use.name, SERVERS[-1], instead, label))
    return m.box("Takeaway", parts, "tip")
