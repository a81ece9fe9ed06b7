"""Conversations and traces: what the people got, and what the server did meanwhile."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from inferbook.analysis import traffic, verdict
from inferbook.analysis.rows import Value, mean
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.report.traffic import common, course
from inferbook.report.traffic.common import Line
from inferbook.report.traffic.course import Course
from inferbook.spec.traffic import Arrival
from inferbook.store.records import Moment

_KINDS = ("conversations", "trace")
_BINS = 60


def _cached(line: Line) -> str:
    shares = [share for run in line.runs if (share := traffic.cached_share(run)) is not None]
    return m.percent(sum(shares) / len(shares)) if shares else "–"


def table(study: Study) -> Html:
    def latency(line: Line, name: str) -> Html:
        median, tail = (line.percentile(name, rank) for rank in ("p50", "p90"))
        return m.html("{}{}", m.figure(median) if median else "–", m.small(m.number(tail.value)) if tail else "")

    def cells(line: Line) -> list[object]:
        too_long = max(run.offered.too_long if run.offered else 0 for run in line.runs)
        done = f"{sum(map(verdict.completed, line.runs)):,} of {sum(run.requests for run in line.runs):,}"
        return [
            *(line.name, *map(common.shown, (line.row.tok_s[line.name], mean(line.runs, verdict.input_tok_s)))),
            *(_cached(line), latency(line, "ttft_ms"), latency(line, "tpot_ms")),
            m.html("{}{}", done, m.small(f"and {too_long:,} too long") if too_long else ""),
        ]

    units = (
        ("Output", "tok/s"),
        ("Prompts", "tok/s"),
        ("Cached", "of prompts"),
        ("First token", "ms"),
        ("Each token", "ms"),
    )
    legend = "Latencies are medians, over the 90th percentile where there are enough requests for it."
    body = ((line, cells(line)) for line in common.lines(study, *_KINDS, "random"))
    return common.table(study, ["Workload", *(common.unit(*pair) for pair in units), "Completed"], body, legend)


def _course(moments: Sequence[Moment]) -> Course:
    times = [max(0, moment.time_s) for moment in moments]
    edges = np.linspace(0, times[-1], min(_BINS, max(2, len(moments) // 3)) + 1)
    read, written = [x.input_tokens - x.cached_tokens for x in moments], [x.output_tokens for x in moments]
    # Cache hits are counted when a prompt starts and its tokens when it ends, so their difference can dip.
    prefill, decode = (
        np.diff(np.interp(edges, times, counts)) / np.diff(edges)
        for counts in np.maximum.accumulate([read, written], axis=1)
    )
    gauges = ([getattr(x, name) for x in moments] for name in ("running", "waiting", "kv_share"))
    return Course("Seconds", edges, prefill, decode, times, *gauges)


def timelines(study: Study) -> Chart | Html:
    """Of each line's first repeat."""
    stored = ((line, line.row.stores[line.runs[0].id].timeline(line.runs[0])) for line in common.lines(study, *_KINDS))
    if not (found := [(line, moments) for line, moments in stored if len(moments) > 1]):
        return Html()
    return course.chart(
        [(f"{x.name}: {common.title(x.row, study)} (measured) {x.verdict}", _course(moments)) for x, moments in found],
        study.rows,
    )


def _demands(study: Study) -> list[list[str]]:
    def line(name: str, trace: Sequence[Arrival]) -> list[str]:
        seconds, each_minute = max(1, trace[-1].time_s), Counter(one.time_s // 60 for one in trace)
        tokens = (sum(one.input_len for one in trace), sum(one.output_len for one in trace))
        return [name, f"{len(trace):,}", f"{max(each_minute.values()):,}", *(m.number(n / seconds) for n in tokens)]

    return [line(*named) for e in study.experiments for named in e.traces.items()]


def demand(study: Study) -> Html:
    """What each trace asks of a server."""
    lines = _demands(study)
    head = [
        "Trace",
        "Requests",
        "In its busiest minute",
        common.unit("Prompts", "tok/s"),
        common.unit("Answers", "tok/s"),
    ]
    return m.table(head, lines, range(1, 5)) if lines else Html()


def _synthetic(line: Line) -> Value | None:
    fixed = (name for name, runs in line.row.by_workload.items() if runs[0].identity.workload.kind == "random")
    return max((line.row.tok_s[name] for name in fixed if name in line.row.tok_s), key=lambda x: x.value, default=None)


def takeaway(study: Study) -> Html:
    def sentence(line: Line) -> Html:
        speed, peak = line.row.tok_s[line.name], _synthetic(line)
        share = f", {m.percent(speed.value / peak.value)} of its synthetic speed" if peak else ""
        text = "{} Under “{}”, {} wrote {} tok/s{}. Its cache held {} of the prompts. {}"
        parts = line.name, common.title(line.row, study), m.figure(speed), share, _cached(line), line.verdict
        return m.paragraph(text, m.traced(line.row), *parts)

    note = m.paragraph(
        "An average under real traffic tells what was asked of the server. The queue tells if it kept up."
    )
    talks = any(w.kind == "conversations" for e in study.experiments for w in e.workloads.values())
    asked = "The trace “{}” asks a server to read {} tok/s and write {}, on average."
    said = [*map(sentence, common.lines(study, *_KINDS))] or [m.paragraph(asked, x[0], *x[3:]) for x in _demands(study)]
    return common.takeaway([*said, *[common.share_of_peak()] * talks, note])
