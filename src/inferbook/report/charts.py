"""The report's charts. Measured figures are drawn solid, and published ones hollow, hatched or dashed."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from inferbook.analysis import economics
from inferbook.analysis.doubts import Doubt
from inferbook.analysis.rows import Row, speculation_name
from inferbook.report import markup
from inferbook.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    THOUSANDS,
    Chart,
    about,
    label_points,
    new_figure,
)
from inferbook.spec.prices import Prices
from inferbook.spec.workload import CONCURRENT, PREFILL, SINGLE

_WEIGHTS = {"bf16": BLUE, "fp8": ORANGE, "nvfp4": GREEN, "int4": PURPLE, "mxfp4": RED, None: GREY}
_SPECULATION = {"none": "o", "mtp": "^", "dflash": "s", "ngram": "D"}
_ARCHITECTURES = {"moe": ("MoE", BLUE), "dense": ("dense", ORANGE)}
_FEW = 5  # points that have room for words instead of their numbers in the table


def _key(label: str, marker: str = "o", colour: str = "black", filled: bool = True) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=colour, mfc=colour if filled else "white", label=label)


def _doubts(rows: Iterable[Row], *workloads: str) -> list[Doubt]:
    return [doubt for row in rows for name in workloads if name in row.tok_s for doubt in row.tok_s[name].doubts]


def _speeds(row: Row, *workloads: str) -> dict[str, object]:
    return {f"{name.replace('-', '_')}_tok_s": row.tok_s[name].value for name in workloads if name in row.tok_s}


def doubt_keys(doubts: Iterable[Doubt]) -> list[Line2D]:
    """Legend entries that explain the daggers."""
    return [_key(f"† {name}", "") for name in dict.fromkeys(doubt.name for doubt in doubts)]


def trade_off(numbered: Mapping[int, Row]) -> Chart:
    """Aggregate against single-stream speed, in one panel for each model."""
    rows = list(numbered.values())
    titles = list(dict.fromkeys(row.title for row in rows))
    figure = new_figure(0.7 + 3.1 * len(titles))
    panels = []
    for axes, title in zip(figure.subplots(len(titles), squeeze=False)[:, 0], titles, strict=True):
        mine = {n: row for n, row in numbered.items() if row.title == title}
        points = []
        for n, row in mine.items():
            x, y = row.tok_s[CONCURRENT].value, row.tok_s[SINGLE].value
            colour, marker = _WEIGHTS.get(row.weights, SKY), _SPECULATION.get(row.speculation or "", "P")
            axes.plot(x, y, marker, color=colour, mfc=colour if row.evidence == "measured" else "none", mew=1.3, ms=6)
            dx, dy = ((row.tok_s[name].margin or 0) * row.tok_s[name].value for name in (CONCURRENT, SINGLE))
            axes.errorbar(x, y, dy, dx, "none", ecolor=colour, elinewidth=0.6)
            mark = "†" * bool(_doubts([row], CONCURRENT, SINGLE))
            points.append((x, y, f"{n}{mark}: {row.label}" if len(mine) <= _FEW else f"{n}{mark}"))
        axes.set(title=title, xlabel="All users together: concurrent decode (tok/s)", ylabel="One user alone (tok/s)")
        axes.set(xlim=(0, 1.15 * max(x for x, _, _ in points)), ylim=(0, 1.18 * max(y for _, y, _ in points)))
        axes.xaxis.set_major_formatter(THOUSANDS)
        axes.yaxis.set_major_formatter(THOUSANDS)
        axes.grid()
        panels.append((axes, points))
    weights, methods = dict.fromkeys(r.weights for r in rows), dict.fromkeys(r.speculation for r in rows)
    keys = [
        *(_key(kind, filled=kind == "measured") for kind in sorted({row.evidence for row in rows})),
        *(Patch(color=_WEIGHTS.get(w, SKY), label=w.upper() if w else "weights not stated") for w in weights),
        *(_key(speculation_name(m) or "no speculation", _SPECULATION.get(m or "", "P"), GREY) for m in methods),
        *doubt_keys(_doubts(rows, CONCURRENT, SINGLE)),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=4)
    for axes, points in panels:
        label_points(axes, points)
    data = [{"number": n} | about(row, **_speeds(row, CONCURRENT, SINGLE)) for n, row in numbered.items()]
    alt = f"Concurrent against single-request decode speed for {markup.count(len(rows), 'configuration')}"
    reading = (
        "Further right serves more people at once; higher up answers one person faster. Only configurations with both "
        "figures and no lost request are drawn, under their numbers in the table."
    )
    reading += " Thin lines are confidence intervals." * any(row.tok_s[CONCURRENT].margin is not None for row in rows)
    return Chart(figure, alt, data, rows, reading)


def _bar(axes: Axes, y: int, row: Row, workload: str) -> None:
    if workload not in row.tok_s:
        silent = "not stated" if row.evidence == "published" else "not measured yet"
        axes.annotate(silent, (0, y), (4, 0), textcoords="offset points", va="center", color=GREY, fontsize=7.5)
        return
    value, colour, solid = row.tok_s[workload], _ARCHITECTURES[row.architecture][1], row.evidence == "measured"
    bars = axes.barh(
        y, value.value, 0.62, color=colour if solid else "white", ec=colour, hatch=None if solid else "////"
    )
    axes.bar_label(bars, [markup.figure(value)], padding=3, fontsize=8)


def headline(rows: Sequence[Row]) -> Chart:
    """Decode, with prefill beside it where most rows have that. A line's bars are of one configuration."""
    figure = new_figure(1.3 + 0.37 * len(rows))
    titles = {PREFILL: "Prefill"} if 2 * sum(PREFILL in row.tok_s for row in rows) > len(rows) else {}
    titles |= {CONCURRENT: "Concurrent decode"}
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for axes, (workload, title) in zip(panels, titles.items(), strict=True):
        for y, row in enumerate(rows):
            _bar(axes, y, row, workload)
        top = max((row.tok_s[workload].value for row in rows if workload in row.tok_s), default=1)
        axes.set(title=title, xlabel="tok/s", xlim=(0, (1 + 0.25 * len(titles)) * top), ylim=(len(rows) - 0.4, -0.6))
        axes.xaxis.set_major_formatter(THOUSANDS)
        axes.xaxis.set_major_locator(MaxNLocator(4 // len(titles)))
        axes.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(rows)), [f"{row.title}\n{fill(row.label, 40)}" for row in rows], fontsize=7.5)
    kinds = sorted({row.evidence for row in rows})
    keys = [Patch(color=colour, label=label) for label, colour in _ARCHITECTURES.values()]
    keys += [Patch(fc=GREY if k == "measured" else "white", ec=GREY, hatch="////", label=k) for k in kinds]
    figure.legend(handles=[*keys, *doubt_keys(_doubts(rows, PREFILL, CONCURRENT))], loc="outside lower center", ncols=4)
    data = [about(row, **_speeds(row, *titles)) for row in rows]
    return Chart(figure, f"Bars of the speed for many users, of {markup.count(len(rows), 'configuration')}", data, rows)


def cost_curves(rows: Sequence[Row], prices: Prices) -> Chart:
    figure = new_figure(3.6 + 0.16 * len(rows))
    axes = figure.subplots()
    shares = [n / 100 for n in range(min(5, max(1, int(prices.utilization * 100))), 101)]
    for i, row in enumerate(rows):
        costs = [economics.cost(row, prices, utilization=share) or 0 for share in shares]
        style, colour = "-" if row.evidence == "measured" else "--", (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)[i % 6]
        speed = ", ".join([f"{row.evidence} speed", *(f"† {doubt.name}" for doubt in _doubts([row], CONCURRENT))])
        axes.plot(shares, costs, style, color=colour, label=f"{row.title}, {row.label} ({speed})")
    axes.axvline(prices.utilization, color=GREY, linewidth=0.8, linestyle=":", label="the utilization assumed")
    axes.set(yscale="log", xlim=(0, 1.02), xlabel="Utilization", ylabel=f"{prices.currency} per million output tokens")
    axes.set_title("Predicted cost against utilization")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: markup.money(value, prices.currency)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid()
    figure.legend(loc="outside lower left")
    data = [
        about(row, utilization=share, predicted_cost_per_million_tokens=economics.cost(row, prices, utilization=share))
        for row in rows
        for share in shares
        if round(100 * share) % 5 == 0
    ]
    reading = "The cheapest and the dearest line of the table, which prices a million output tokens from each model."
    alt = "Cost per million output tokens falls in inverse proportion to utilization"
    return Chart(figure, alt, data, rows, reading)


def workloads(row: Row, prefill: Sequence[str]) -> Chart:
    """One configuration's speed under each workload: the mean as a bar, and each repeat as a dot."""
    groups = {
        "Prompt tokens per second": [name for name in row.tok_s if name in prefill],
        "Generated tokens per second": [name for name in row.tok_s if name not in prefill],
    }
    wrong = {name: [f"† {doubt.name}" for doubt in value.doubts] for name, value in row.tok_s.items()}
    wrong |= {f.workload: [f.cause.name] for f in row.failures if f.workload and f.cause}
    labels = {name: "\n".join([name, *wrong[name]]) for name in row.tok_s}
    groups = {label: names for label, names in groups.items() if names}
    figure = new_figure(0.6 + 0.55 * len(groups) + 0.32 * len(row.tok_s))
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=[len(names) for names in groups.values()])
    for axes, (label, names) in zip(panels[:, 0], groups.items(), strict=True):
        axes.barh(
            [labels[n] for n in names], [row.tok_s[n].value for n in names], 0.6, color=SKY, label="measured mean"
        )
        repeats = [(speed, labels[name]) for name in names for speed in row.tok_s[name].repeats]
        axes.plot(*zip(*repeats, strict=True), "o", color="black", ms=3, label="one repeat")
        axes.invert_yaxis()
        axes.set_xlabel(label)
        axes.xaxis.set_major_formatter(THOUSANDS)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return Chart(
        figure,
        f"Measured speed of {row.title} under each workload",
        [about(row, workload=name, tok_s=x) for name, value in row.tok_s.items() for x in value.repeats],
        [row],
    )
