"""The chapter on going from one card to eight."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from matplotlib.ticker import NullLocator

from inferbook.analysis.study import Study
from inferbook.errors import InputError
from inferbook.report import choices
from inferbook.report import markup as m
from inferbook.report.calculator import LOAD
from inferbook.report.canvas import BLUE, ORANGE, THOUSANDS, Chart, new_figure
from inferbook.report.markup import Html
from inferbook.report.predictions import interval
from inferbook.report.sessions import SERVERS, TYPICAL, length, predicted
from inferbook.sizing import capacity, cards, models
from inferbook.sizing.models import Format
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.sizing.validation import CARD

_MODELS: dict[str, Format] = {"qwen3.6-35b-a3b": "fp8", "qwen3.8-27b": "fp8", "llama-3.3-70b": "fp8"}
COPIES, SPLIT = "a copy on each card", "one copy split over all"
_FIGURES = {"together": "All users (tok/s)", "alone": "One user (tok/s)", "sessions": f"{length(TYPICAL)} sessions"}


@dataclass(frozen=True)
class Point:
    model: str
    way: str
    cards: int
    together: Interval
    alone: Interval
    sessions: int

    def value(self, name: str) -> float:
        found = getattr(self, name)
        return found.value if isinstance(found, Interval) else float(found)


def _point(name: str, way: str, n: int) -> Iterator[Point]:
    serving, model = Serving(dp=n) if way == COPIES else Serving(tp=n), models.find(name)
    with suppress(InputError):
        case = Case(model, cards.find(CARD), _MODELS[name], serving, replace(LOAD, concurrency=LOAD.concurrency * n))
        together, alone = (
            predict(x).figure("output_tok_s") for x in (case, replace(case, load=replace(LOAD, concurrency=1)))
        )
        assert together and alone
        held = capacity.whole_sessions(model, case.serving, TYPICAL, case.left.gib)
        yield Point(model.title, way, n, together, alone, held)


@cache
def _points() -> list[Point]:
    return [point for name in _MODELS for way in (COPIES, SPLIT) for n in SERVERS for point in _point(name, way, n)]


def basis() -> Html:
    text = (
        "The curves are {} for FP8 weights on the {}, with {:,} tokens in and {:,} out, and {:,} requests at once for "
        "each card. Copies are loaded as unevenly as in the published runs, so a good balancer does better."
    )
    load = LOAD.input_len, LOAD.output_len, LOAD.concurrency
    return m.box("What this rests on", [m.paragraph(text, m.badge("predicted"), cards.find(CARD).title, *load)])


def chart() -> Chart:
    titles = list(dict.fromkeys(point.model for point in _points()))
    figure = new_figure(5.2)
    grid = figure.subplots(len(_FIGURES), len(titles), sharex=True, squeeze=False)
    for panels, (name, label) in zip(grid, _FIGURES.items(), strict=True):
        for axes, title in zip(panels, titles, strict=True):
            for way, colour, style in ((COPIES, BLUE, "o-"), (SPLIT, ORANGE, "s--")):
                some = [point for point in _points() if (point.model, point.way) == (title, way)]
                axes.plot([x.cards for x in some], [x.value(name) for x in some], style, color=colour, ms=4, label=way)
            axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
            axes.set_xticks(SERVERS)
            axes.xaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(THOUSANDS)
            axes.tick_params(labelsize=8)
            axes.grid()
        panels[0].set_ylabel(label)
    for top, bottom, title in zip(grid[0], grid[-1], titles, strict=True):
        top.set_title(title, fontsize=9)
        bottom.set_xlabel("Cards")
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=2, title="Predicted")
    data = [
        {"model": x.model, "layout": x.way, "cards": x.cards, "evidence": "predicted"}
        | {label: x.value(name) for name, label in _FIGURES.items()}
        for x in _points()
    ]
    return Chart(figure, "Speed for many users, speed for one, and sessions against the number of cards", data)


def table() -> Html:
    lines = ((f"{x.model}: {x.way}", [x.cards, interval(x.together), interval(x.alone), x.sessions]) for x in _points())
    head = ["Cards", *map(predicted, _FIGURES.values())]
    return m.folded("The chart’s figures, with their intervals", m.table(head, m.by_model(lines), [1, 2, 3]))


def seen(study: Study) -> Html:
    on_cards = replace(study, rows=[row for row in study.rows if row.on_gpus or not row.runs])
    parts = [*choices.sentences(on_cards, ["layout"]), choices.table(on_cards, ["layout"])]
    return m.join(parts) if parts[-1] else m.paragraph("No two figures on record differ in their layout alone.")


def takeaway() -> Html:
    one = {x.model: x for x in _points() if x.cards == 1}
    parts = [
        m.paragraph(
            "Against one card, {} give, over these models {}", m.count(SERVERS[-1], "card"), m.badge("predicted")
        )
    ]
    for way in (COPIES, SPLIT):
        most = [x for x in _points() if (x.way, x.cards) == (way, SERVERS[-1]) and x.model in one]
        gains = (
            sorted(x.value(name) / one[x.model].value(name) for x in most if one[x.model].value(name))
            for name in _FIGURES
        )
        text = (
            "<strong>With {}:</strong> {} times the speed for many users, {} times for one, and {} times the sessions."
        )
        parts.append(m.paragraph(text, way, *(m.span(f"{x[0]:.1f}", f"{x[-1]:.1f}") for x in gains)))
    return m.box("Takeaway", parts, "tip")
