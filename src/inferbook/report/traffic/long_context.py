"""A long prompt: cold, warm, and among other people's answers."""

from collections import defaultdict
from operator import attrgetter
from textwrap import fill

from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from inferbook.analysis import traffic, verdict
from inferbook.analysis.rows import Value, mean
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.canvas import GREY, THOUSANDS, Chart, new_figure
from inferbook.report.markup import Html
from inferbook.report.traffic import common, expected
from inferbook.report.traffic.common import Line
from inferbook.spec.traffic import Intruder, Resent


def _length(line: Line) -> int:
    w = line.runs[0].identity.workload
    assert isinstance(w, Resent | Intruder)
    return w.input_len


def _first_token_s(line: Line, time: int) -> Value | None:
    whole = (run for run in line.runs if verdict.status(run) == "ok")
    return mean(whole, lambda run: (line.row.stores[run.id].requests(run)[time].ttft_ms or 0) / 1000)


def _seconds(value: Value | None) -> object:
    return m.with_margin(value, m.significant(value.value, 3)) if value else "–"


def table(study: Study) -> Html:
    def cells(line: Line) -> list[object]:
        reused = mean(line.runs, traffic.cached_share)  # of both prompts together
        times = (_seconds(_first_token_s(line, time)) for time in (0, 1))
        return [f"{_length(line):,}", *times, m.percent(2 * reused.value if reused else 0)]

    head = ["Prompt (tokens)", common.unit("Cold", "s"), common.unit("Warm", "s"), common.unit("Reused", "when warm")]
    legend = "Times to the first token. What was reused is the server's own count."
    return common.table(study, head, ((line, cells(line)) for line in common.lines(study, "resent")), legend)


def _curves(study: Study) -> dict[str, list[tuple[int, Value, Value]]]:
    curves = defaultdict(list)
    for line in sorted(common.lines(study, "resent"), key=_length):
        if (cold := _first_token_s(line, 0)) and (warm := _first_token_s(line, 1)):
            curves[f"{common.title(line.row, study)} {m.verdict(line.row)}".strip()].append((_length(line), cold, warm))
    return curves


def chart(study: Study) -> Chart | Html:
    if not (curves := _curves(study)):
        return Html()
    figure = new_figure(3.3 + 0.2 * len(curves))
    axes = figure.subplots()
    for i, (name, points) in enumerate(curves.items()):
        lengths, colour = [point[0] for point in points], common.COLOURS[i % 6]
        axes.plot(lengths, [cold.value for _, cold, _ in points], "o-", color=colour, ms=4, label=fill(name, 85))
        axes.plot(lengths, [warm.value for _, _, warm in points], "s--", color=colour, ms=4)
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlabel="Tokens in the prompt", ylabel="Seconds to the first token (measured)")
    axes.xaxis.set_major_formatter(THOUSANDS)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(axes.get_ylim()[0] / 3, axes.get_ylim()[1] * 3)
    axes.grid()
    keys = [
        Line2D([], [], color=GREY, marker=x, ls=ls, label=text)
        for x, ls, text in (("o", "-", "cold"), ("s", "--", "warm"))
    ]
    figure.legend(handles=[*axes.get_legend_handles_labels()[0], *keys], loc="outside lower left", handlelength=4)
    data = [
        {"case": name, "evidence": "measured", "prompt_tokens": length, "cold_s": cold.value, "warm_s": warm.value}
        for name, points in curves.items()
        for length, cold, warm in points
    ]
    alt = "Time to the first token against the prompt's length, cold and with the prefix cache warm"
    return Chart(figure, alt, data, study.rows)


def _felt(line: Line, field: str) -> Value | None:
    found = {run.id: traffic.interruption(line.row.stores[run.id].requests(run)) for run in line.runs}
    values = [attrgetter(field)(one) for one in found.values() if one]  # zero is a figure here
    doubts = line.row.tok_s[line.name].doubts
    return Value(sum(values) / len(values), repeats=values * all(values), doubts=doubts) if values else None


def intruders(study: Study) -> Html:
    fields = {
        "ttft_ms": common.unit("Its first token", "ms"),
        "before_tok_s": common.unit("Others, before", "tok/s each"),
        "during_tok_s": common.unit("Others, meanwhile", "tok/s each"),
        "longest_gap_ms": common.unit("Longest pause", "ms"),
    }
    body = (
        (x, [f"{_length(x):,}", *(common.shown(_felt(x, f)) for f in fields)]) for x in common.lines(study, "intruder")
    )
    legend = "Dashes: a request failed, or not everyone was being answered when the prompt came."
    return common.table(study, ["Prompt (tokens)", *fields.values()], body, legend)


def takeaway(study: Study) -> Html:
    text = "{} {}: a prompt of {:,} tokens takes {} s cold and {} s warm."
    sentences = [
        m.paragraph(text, m.badge("measured"), name, length, *(m.significant(x.value, 3) for x in times))
        for name, (*_, (length, *times)) in _curves(study).items()
    ]
    text = "{} {}: while {:,} tokens are read, the others go from {} to {} tok/s each."
    for line in common.lines(study, "intruder"):
        if (before := _felt(line, "before_tok_s")) and (during := _felt(line, "during_tok_s")):
            figures = common.title(line.row, study), _length(line), m.figure(before), m.figure(during)
            sentences.append(m.paragraph(text, m.badge("measured"), *figures))
    text = "{} {}. {}: {:g} {}."
    told = [
        m.paragraph(text, m.badge("published"), f.case, f.quantity, f.value, f.unit)
        for f in common.figures("long-context")[:1]
    ]
    return common.takeaway([*(sentences or expected.wait_sentences(study)), *told])
