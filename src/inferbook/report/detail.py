"""What measured runs show besides their speed: speculation, latency, the drain, and energy."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from inferbook.analysis import intervals, verdict
from inferbook.analysis.rows import Row, Value, mean
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.spec.workload import SINGLE
from inferbook.store.records import Run

Line = tuple[Row, str, Sequence[Run]]
_LATENCIES = dict(zip(verdict.LATENCIES, ("First token", "Per token", "Between chunks"), strict=True))


def tables(study: Study) -> Html:
    """Nothing, until something was measured."""
    lines = [(row, name, runs) for row in study.rows for name, runs in row.by_workload.items() if name in row.tok_s]
    return m.join(part for part in (_speculation(study, lines), _latency(study, lines), _energy(study, lines)) if part)


def _table(
    study: Study, title: str, head: Sequence[object], body: Iterable[tuple[Line, Sequence[object]]], legend: str
) -> Html:
    """Folded, under a heading for each configuration."""
    rows: list[Sequence[object] | str] = []
    last = None
    for (row, name, _), cells in body:
        if row is not last:
            rows.append(m.html("{}, {} {}", row.title, m.breakable(row.label), m.evidence(last := row, study)))
        rows.append([name, *cells])
    table = m.table(["Workload", *head], rows, range(1, len(head) + 1))
    return m.folded(title, m.join([table, m.paragraph("{}", m.small(legend))])) if rows else Html()


def _shown(value: Value | None, digits: int | None = None) -> str:
    return m.figure(value, m.significant(value.value, digits) if digits else None) if value else "–"


def _speculation(study: Study, lines: Sequence[Line]) -> Html:
    plain = {(id(row.configuration), row.origin): row for row in study.rows}
    baselines = {id(c): id(e.baseline(c)) for e in study.experiments for c in e.configurations}

    def cells(row: Row, name: str, runs: Sequence[Run]) -> list[object]:
        base, gain = plain.get((baselines[id(row.configuration)], row.origin)), Html("–")
        if base and name in base.tok_s:
            ratio = intervals.ratio(row.tok_s[name].repeats, base.tok_s[name].repeats)
            span = f"{ratio.low:.2f} to {ratio.high:.2f}" if ratio.low else "one run"
            gain = m.html("{}{}", m.figure(row.tok_s[name], f"{ratio.value:.2f}×"), m.small(span))
        prompts = "text" if runs[0].identity.workload.kind == "text" else "random tokens"
        return [prompts, m.figure(row.tok_s[name]), gain, _shown(mean(runs, verdict.acceptance_length), 3)]

    body = (
        ((row, name, runs), cells(row, name, runs))
        for row, name, runs in lines
        if row.speculation != "none" and (name == SINGLE or runs[0].identity.workload.kind == "text")
    )
    legend = (
        "Drafts are accepted at another rate on random tokens than on text, so go by the text. Tokens for each draft "
        "include the one that the model adds itself; a dash means that nothing was drafted. The gain is over the same "
        "weights and layout without speculation."
    )
    head = ["Prompts", "tok/s", "Gain", "Tokens for each draft"]
    return _table(study, "Speculation on text and on random tokens", head, body, legend)


def _percentiles(runs: Sequence[Run], name: str) -> Html:
    each = [verdict.latency(run, name) for run in runs]
    ranks = ([getattr(one, rank) for one in each] for rank in ("p50", "p90", "p99"))
    median, *tails = (m.number(fmean(values)) if None not in values else "–" for values in ranks)
    return m.html("{}{}", median, m.small(" / ".join(tails)) if tails != ["–", "–"] else "")


def _latency(study: Study, lines: Sequence[Line]) -> Html:
    def cells(row: Row, name: str, runs: Sequence[Run]) -> list[object]:
        steady = mean(runs, lambda run: run.summary.steady_tok_s if run.summary else None)
        return [m.figure(row.tok_s[name]), _shown(steady), *(_percentiles(runs, field) for field in _LATENCIES)]

    head = [m.html("{}{}", title, m.small("tok/s")) for title in ("Whole run", "Steady state")]
    head += [m.html("{}{}", title, m.small("ms")) for title in _LATENCIES.values()]
    legend = (
        "The steady state ends when the server begins to run out of requests. Latencies are medians, over the 90th and "
        "99th percentiles where a run has enough values for them. A lost request counts as slower than any other. "
        "Under speculation a chunk holds several tokens."
    )
    return _table(study, "Latency and steady-state speed", head, ((line, cells(*line)) for line in lines), legend)


def _energy(study: Study, lines: Sequence[Line]) -> Html:
    def cells(row: Row, _: str, runs: Sequence[Run]) -> list[object]:
        def over(figure: Callable[[Run], float | None]) -> Value | None:
            return mean(runs, figure, energy=True)

        idle_w = row.start and row.start.idle_w
        watts = [m.number(idle_w) if idle_w else "–", _shown(over(verdict.power_w))]
        return [*watts, _shown(over(verdict.j_per_token), 3), _shown(over(verdict.tok_s_per_w), 3), _heat(runs)]

    body = ((line, cells(*line)) for line in lines if any(map(verdict.power_w, line[2])))
    legend = (
        "Measured at the cards in use, without the rest of the server. Idle is with the model loaded. Prefill counts "
        "prompt tokens, and the other workloads generated ones."
    )
    head = ["Idle (W)", "Under load (W)", "Joules a token", "tok/s a watt", "Hottest (°C)"]
    return _table(study, "Power and energy", head, body, legend)


def _heat(runs: Sequence[Run]) -> object:
    return max((run.telemetry.peak_temperature_c or 0 for run in runs if run.telemetry), default=0) or "–"
