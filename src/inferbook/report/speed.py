"""The chapter on the speed model: its constants, a worked example, and its errors on the published points."""

from collections import defaultdict
from dataclasses import fields
from functools import cache

from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from inferbook import project
from inferbook.report import markup as m
from inferbook.report.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, Chart, new_figure
from inferbook.report.markup import Html
from inferbook.report.predictions import interval, rounded
from inferbook.report.sessions import predicted
from inferbook.sizing import cards, models
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import fit, points, step
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.points import Residual
from inferbook.sizing.speed.prediction import SPENT_ON, Prediction, predict
from inferbook.sizing.speed.waves import FIGURES
from inferbook.sizing.validation import CARD

_NAMES = {"output_tok_s": "Output speed", "ttft_ms": "Time to first token", "tpot_ms": "Time per token"}


@cache
def _points() -> list[points.Point]:
    return points.read(project.root() / project.PUBLISHED / points.TABLE)


def _residuals(figure: str = "output_tok_s") -> list[Residual]:
    stored = fit.load()  # a model that was added since the fit is as unseen as one that was left out
    return points.residuals(_points(), defaultdict(lambda: stored.constants, stored.without), figure)


def _ours(r: Residual) -> bool:
    return r.point.case.card.id.startswith("rtx-pro-6000")


def constants() -> Html:
    def line(name: str, symbol: str, meaning: str, most: float) -> list[object]:
        value, others = getattr(stored.constants, name), [getattr(k, name) for k in stored.without.values()]
        letter, _, index = symbol.partition("_")
        shown = m.html("{:.3g}{}", value, m.small("at its limit") if value >= most else "")
        return [m.html("<i>{}</i><sub>{}</sub>", letter, index), meaning, shown, f"{min(others):.3g}–{max(others):.3g}"]

    stored = fit.load()
    lines = [line(field.name, **field.metadata) for field in fields(stored.constants)]
    note = "NVLink is not fitted. It is taken to reach {} of its rating, at {:g} microseconds for each further card."
    return m.join(
        [
            m.table(["Symbol", "Meaning", "Fitted", "With one model left out"], lines, [2, 3]),
            m.paragraph(note, m.percent(step.NVLINK_SHARE), step.NVLINK_HOP_US),
        ]
    )


def _examples() -> dict[str, Prediction]:
    model, card = models.find("qwen3.8-27b"), cards.find(CARD)
    return {
        f"{layout}, {users} at once": predict(Case(model, card, "fp8", Serving(tp=tp, dp=dp), Load(2048, 512, users)))
        for layout, tp, dp in (("One card", 1, 1), ("Split over two", 2, 1), ("Two copies", 1, 2))
        for users in (1, 16, 128)
    }


def example_chart() -> Chart:
    examples, figure = _examples(), new_figure(3.6)
    axes, left = figure.subplots(), [0.0] * len(examples)
    for (part, label), colour in zip(SPENT_ON.items(), (BLUE, SKY, ORANGE, PURPLE, GREY), strict=True):
        shares = [getattr(found.speeds.time_shares, part) for found in examples.values()]
        axes.barh(list(examples), shares, 0.7, left=left, color=colour, label=label)
        left = [a + b for a, b in zip(left, shares, strict=True)]
    axes.set(xlim=(0, 1), xlabel="Share of the time (predicted)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3)
    data = [{"case": name, "evidence": "predicted"} | x.speeds.time_shares._asdict() for name, x in examples.items()]
    return Chart(figure, "What the time is spent on, for three layouts at three loads", data)


def example() -> Html:
    examples = _examples()
    case = next(iter(examples.values())).case
    lines = [
        [label, *(interval(found.figure(name)) for name in FIGURES), _limit(found)] for label, found in examples.items()
    ]
    head = ["Layout and load", *map(predicted, ("Output (tok/s)", "First token (ms)", "Each token (ms)", "Mostly"))]
    text = (
        "{} in {} on the {}, under a steady load of {:,} tokens in and {:,} out. Under each figure is its {} interval."
    )
    about = case.model.title, case.format.upper(), case.card.title, case.load.input_len, case.load.output_len
    return m.join([m.paragraph(text, *about, m.percent(points.COVERAGE)), m.table(head, lines, [1, 2, 3])])


def _limit(found: Prediction) -> str:
    return f"{SPENT_ON[found.limited_by]}, {m.percent(getattr(found.speeds.time_shares, found.limited_by))}"


def errors() -> Html:
    def line(label: str, found: list[Residual]) -> list[object]:
        inside = m.percent(points.coverage(found)) if len({r.point.case.model.id for r in found}) > 1 else "–"
        return [label, len(found), *(m.percent(points.error(found, share)) for share in (0.5, 0.9)), inside]

    lines = [line(_NAMES[name], found) for name in FIGURES if (found := _residuals(name))]
    if ours := list(filter(_ours, _residuals())):
        lines.append([*line("Output speed, on an RTX PRO 6000", ours)[:-1], "–"])
    head = [
        "Figure",
        m.html("Points{}", m.small("published")),
        "Median error",
        "90th percentile",
        "Inside the interval",
    ]
    return m.table(head, lines, range(1, 5))


def _by_model() -> dict[str, list[Residual]]:
    groups = defaultdict(list)
    for r in _residuals():
        groups[r.point.case.model.title].append(r)
    return groups


def residual_chart() -> Chart:
    groups, (low, high) = _by_model(), fit.load().factors["output_tok_s"]
    figure = new_figure(1.2 + 0.32 * len(groups))
    axes = figure.subplots()
    band = axes.axvspan(1 / high, 1 / low, color=GREEN, alpha=0.12, linewidth=0, label="inside the interval")
    looks = {True: ("o", BLUE, "on an RTX PRO 6000"), False: ("x", ORANGE, "on another card")}
    for y, found in enumerate(groups.values()):
        for i, r in enumerate(found):
            marker, colour, _ = looks[_ours(r)]
            axes.plot(1 + r.error, y + 0.6 * ((i + 0.5) / len(found) - 0.5), marker, color=colour, ms=3.5, mfc="none")
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(groups)), list(groups), fontsize=8)
    axes.set(xscale="log", ylim=(len(groups) - 0.4, -0.6), xlabel="Predicted ÷ published output speed")
    axes.set_xticks([0.5, 0.7, 1, 1.4, 2])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    keys = [Line2D([], [], ls="", marker=x, color=colour, mfc="none", label=text) for x, colour, text in looks.values()]
    figure.legend(handles=[*keys, band], loc="outside upper center", ncols=3)
    data = [
        {"model": title, "card": r.point.case.card.id, "published_tok_s": r.published, "predicted_tok_s": r.predicted}
        | {"source": r.point.source}
        for title, found in groups.items()
        for r in found
    ]
    return Chart(figure, "Predicted over published output speed for every point, each model left out of its fit", data)


def residuals() -> Html:
    def line(r: Residual) -> list[object]:
        case, s, load = r.point.case, r.point.case.serving, r.point.case.load
        layout = [f"{name} {n}" for name, n in (("TP", s.tp), ("PP", s.pp), ("copies", s.dp)) if n > 1]
        return [
            m.html("{}{}", case.card.id, m.small(", ".join([case.format.upper(), *layout]))),
            m.html("{} at once{}", f"{load.concurrency:,}", m.small(f"{load.input_len:,} in, {load.output_len:,} out")),
            *(m.number(r.published), rounded(r.predicted), m.signed(r.error, 0)),
            m.small(m.breakable(r.point.source.partition(":")[0] if "@" in r.point.source else r.point.source)),
        ]

    head = ["Card", "Load", m.html("tok/s{}", m.small("published")), predicted("tok/s"), "Error", "Source"]
    body = m.by_model((title, line(r)) for title, found in _by_model().items() for r in found)
    return m.folded(f"All {len(_points())} points", m.table(head, body, [2, 3, 4]))


def takeaway() -> Html:
    found, (low, high) = _residuals(), fit.load().factors["output_tok_s"]
    worst = max(found, key=lambda r: abs(r.error))
    text = (
        "For a model that the fit has not seen, half of the {} output speeds are within {} of the published ones. "
        "Plan for {} to {} of a prediction. The worst miss is {}, for {} on the {}, so measure before you rely on one."
    )
    figures = m.percent(points.error(found, 0.5)), f"{low:.0%}", f"{high:.0%}", m.signed(worst.error, 0)
    where = worst.point.case.model.title, worst.point.case.card.title
    return m.box("Takeaway", [m.paragraph(text, m.badge("predicted"), *figures, *where)], "tip")
