"""The charts of the chapters on capacity, layouts and the room."""

import math
from collections.abc import Mapping, Sequence
from textwrap import fill

from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from inferbook.report.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, THOUSANDS, Chart, new_figure
from inferbook.sizing.room import Feed

_LINES = ((BLUE, "-", 2.2), (ORANGE, "--", 1.3), (GREEN, "-.", 1.3), (GREY, ":", 1.3))
_COLUMNS = 3
Curves = Mapping[str, Mapping[int, float]]  # by method, the sessions at each context


def sessions(panels: Mapping[str, Curves]) -> Chart:
    """A panel for each model; the first curve is ours."""
    rows = math.ceil(len(panels) / _COLUMNS)
    figure = new_figure(1.0 + 1.65 * rows)
    grid = list(figure.subplots(rows, _COLUMNS, squeeze=False, sharex=True, sharey=True).flat)
    for axes, (title, curves) in zip(grid, panels.items(), strict=False):
        for (method, points), (colour, style, width) in zip(curves.items(), _LINES, strict=True):
            shown = {context: n for context, n in points.items() if n > 0}
            axes.plot(list(shown), list(shown.values()), style, color=colour, linewidth=width, label=method)
        axes.set_title(title, fontsize=7.5)
        axes.set(xscale="log", yscale="log")
        axes.tick_params(labelsize=7.5)
        axes.grid()
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    first = grid[0]
    first.set_xticks([2**12, 2**15, 2**18], ["4K", "32K", "256K"])
    first.yaxis.set_major_locator(LogLocator(numticks=8))
    first.yaxis.set_major_formatter(THOUSANDS)
    first.xaxis.set_minor_locator(NullLocator())
    first.yaxis.set_minor_locator(NullLocator())
    figure.supxlabel("Tokens in a session", fontsize=9)
    figure.supylabel("Sessions that fit (predicted)", fontsize=9)
    figure.legend(*first.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    data = [
        {"model": " ".join(title.split()), "method": method, "context_tokens": context, "predicted_sessions": n}
        for title, curves in panels.items()
        for method, points in curves.items()
        for context, n in points.items()
    ]
    reading = (
        "Our line is the figure that vLLM would log if it were started with that context. For models with windows it "
        "is cautious: not every session works on a full batch at once, so more of them can stay in memory."
    )
    alt = "Sessions against context length for each model, by vLLM's rules and three simple ones"
    return Chart(figure, alt, data, reading=reading)


def residuals(labels: Sequence[str], errors: Mapping[str, Sequence[float]]) -> Chart:
    figure = new_figure(1.1 + 0.2 * len(labels))
    axes = figure.subplots()
    for (method, values), (marker, colour) in zip(errors.items(), (("o", BLUE), ("x", RED)), strict=True):
        axes.plot([1 + error for error in values], range(len(labels)), marker, color=colour, ms=5, label=method)
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels, fontsize=7.5)
    axes.set(xscale="log", ylim=(len(labels) - 0.4, -0.6), xlabel="Predicted sessions ÷ published sessions")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid()
    figure.legend(loc="outside upper center", ncols=2)
    data = [
        {"start_up": label, "method": method, "predicted_over_published": 1 + error}
        for method, values in errors.items()
        for label, error in zip(labels, values, strict=True)
    ]
    return Chart(figure, "Predicted over published sessions for each start-up, by our model and the textbook's", data)


def layouts(title: str, bars: Mapping[str, tuple[int, int]]) -> Chart:
    """Each layout's sessions, in all and with one card down."""
    figure = new_figure(1.2 + 0.3 * len(bars))
    axes = figure.subplots()
    whole, left = [n for n, _ in bars.values()], [n for _, n in bars.values()]
    axes.bar_label(axes.barh(list(bars), whole, 0.65, color=SKY, label="lost with one card"), padding=3, fontsize=8)
    axes.barh(list(bars), left, 0.65, color=BLUE, label="left with one card down")
    axes.set(xlabel=fill(f"Sessions (predicted): {title}", 60), xlim=(0, 1.1 * max(*whole, 1)))
    axes.tick_params(axis="y", length=0, labelsize=8)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return Chart(
        figure,
        "Sessions in each layout, and how many of them survive a failed card",
        [{"layout": name, "predicted_sessions": n, "with_one_card_down": rest} for name, (n, rest) in bars.items()],
    )


def power(cards: Sequence[int], kw: Mapping[str, Sequence[float]], feeds: Sequence[Feed]) -> Chart:
    figure = new_figure(3.4)
    axes = figure.subplots()
    for i, ((label, values), colour) in enumerate(zip(kw.items(), (BLUE, SKY), strict=True)):
        bars = axes.bar([x + 0.38 * (i - 0.5) for x in range(len(cards))], values, 0.36, color=colour, label=label)
        for bar, value in zip(bars, values, strict=True):  # at the foot, clear of the feeds' lines
            axes.text(bar.get_center()[0], 0.25, f"{value:.1f}", ha="center", color="black" if i else "white", size=8)
    top = max(max(values) for values in kw.values())
    enough = min((feed.planned_kw for feed in feeds if feed.planned_kw >= top), default=top)
    for feed in (feed for feed in feeds if feed.planned_kw <= enough):
        axes.axhline(feed.planned_kw, color=PURPLE, linestyle="--", linewidth=1)
        axes.annotate(str(feed), (-0.45, feed.planned_kw), (0, 3), textcoords="offset points", fontsize=8)
    axes.set_xticks(range(len(cards)), map(str, cards))
    axes.set(xlabel="Cards", ylabel="kW at the wall (predicted)", xlim=(-0.5, len(cards) - 0.5), ylim=(0, 1.1 * enough))
    figure.legend(loc="outside upper center", ncols=2)
    data = [
        {"case": label, "cards": n, "predicted_kw": x} for label in kw for n, x in zip(cards, kw[label], strict=True)
    ]
    return Chart(figure, "Wall power against the number of cards, beside what each feed is planned to carry", data)
