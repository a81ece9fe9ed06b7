"""Speed against the number of requests in flight."""

from collections import defaultdict
from textwrap import fill

from matplotlib.ticker import LogLocator, NullLocator

from inferbook.analysis.rows import Value, mean
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.canvas import GREY, THOUSANDS, Chart, new_figure
from inferbook.report.markup import Html
from inferbook.report.traffic import common
from inferbook.report.traffic.common import Line

_PANELS = ("All users", "Each user")


def _at_once(line: Line) -> int:
    return line.runs[0].identity.workload.at_once


def _each(line: Line) -> Value | None:
    """The median request's speed, from its first token on."""
    return mean(line.runs, lambda run: 1000 / ms if run.summary and (ms := run.summary.tpot_ms.p50) else None)


def _curves(study: Study) -> dict[str, list[Line]]:
    curves = defaultdict(list)
    for line in sorted(common.lines(study, "random", "text"), key=_at_once):
        curves[common.title(line.row, study)].append(line)
    return curves


def chart(study: Study) -> Chart:
    series = defaultdict[tuple[str, str], dict[str, dict[int, float]]](lambda: defaultdict(dict))
    for name, lines in _curves(study).items():
        for line in (line for line in lines if not any(f.workload == line.name for f in line.row.failures)):
            for panel, value in zip(_PANELS, (line.row.tok_s[line.name], _each(line)), strict=True):
                doubts = "".join(f", † {doubt.name}" for doubt in line.row.doubts)
                series[name, f"measured{doubts}"][panel] |= {_at_once(line): value.value} if value else {}
    for f in common.figures("concurrency"):
        for panel in _PANELS if f.at_once == 1 else [f.quantity]:  # one user is all users
            series[f.case, "published"][panel][f.at_once or 1] = f.value
    labels = {key: fill("{} ({})".format(*key), 85) for key in series}
    figure = new_figure(2.9 + 0.17 * sum(1 + label.count("\n") for label in labels.values()))
    panels = dict(zip(_PANELS, figure.subplots(1, 2), strict=True))
    for i, (key, points) in enumerate(series.items()):
        ours = key[1] != "published"
        look = {"color": common.COLOURS[i % 6], "marker": "os^Dv"[i % 5], "ms": 4.5, "lw": 1.2}
        look |= {} if ours else {"color": GREY, "mfc": "white", "ls": ":"}
        for panel, axes in panels.items():
            axes.plot(list(points[panel]), list(points[panel].values()), label=labels[key], **look)
    for panel, axes in panels.items():
        axes.set_xscale("log", base=2)
        axes.set(title=panel, xlabel="Requests at once", ylabel="tok/s", ylim=(0, None))
        axes.xaxis.set_major_formatter(THOUSANDS)
        axes.xaxis.set_major_locator(LogLocator(2, numticks=9))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(THOUSANDS)
        axes.grid()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower left")
    data = [
        {"case": name, "evidence": kind, "speed_of": panel.lower(), "at_once": n, "tok_s": tok_s}
        for (name, kind), points in series.items()
        for panel in _PANELS
        for n, tok_s in points[panel].items()
    ]
    alt = "The speed of all users together, and of each, against the requests in flight"
    return Chart(figure, alt, data, study.rows, "Dotted lines only join the published points.")


def table(study: Study) -> Html:
    def cells(line: Line) -> list[object]:
        values = line.row.tok_s[line.name], _each(line), line.percentile("ttft_ms")
        return [_at_once(line), *map(common.shown, values)]

    head = ["At once", *(common.unit(panel, "tok/s") for panel in _PANELS), common.unit("First token", "ms")]
    body = ((line, cells(line)) for lines in _curves(study).values() for line in lines)
    return common.table(
        study,
        head,
        body,
        "Each user: the median request, from its first token on. The chart leaves out loads that lost requests.",
    )


def takeaway(study: Study) -> Html:
    text = "{} {}: from {} to {} at once, all users together go from {} to {} tok/s."
    sentences = [
        m.paragraph(
            text, m.traced(ends[0].row), name, *map(_at_once, ends), *(m.figure(x.row.tok_s[x.name]) for x in ends)
        )
        for name, lines in _curves(study).items()
        if len(ends := lines[:: len(lines) - 1 or 1]) == 2 and lines[0].row.may_win
    ]
    totals = defaultdict(list)
    for f in (f for f in common.figures("concurrency") if f.quantity == _PANELS[0]):
        totals[f.case].append(f)
    for case, (first, *_, last) in ((case, some) for case, some in totals.items() if len(some) > 1):
        figures = first.at_once, last.at_once, m.number(first.value), m.number(last.value)
        sentences.append(m.paragraph(text, m.badge("published"), case, *figures))
    return common.takeaway([*sentences, m.paragraph("Compare machines at the load that you will run.")])
