"""`inferbook predict` with a rate or a trace."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inferbook import project
from inferbook.analysis import calibration
from inferbook.analysis.planning import observed
from inferbook.cli import options, text
from inferbook.errors import InputError, suggest
from inferbook.sizing.simulation import Deployment, Traffic
from inferbook.sizing.simulation import forecast as forecasts
from inferbook.sizing.simulation.forecast import Forecast
from inferbook.sizing.speed.case import Case
from inferbook.spec import times, trace
from inferbook.spec.traffic import BLOCK_TOKENS
from inferbook.store.folder import Store
from inferbook.texts import counted

_RANKS = {"p50": "Median", "p95": "p95", "p99": "p99"}
_WIDE_ATTAINMENT = 0.5  # the width of an interval that needs explaining


def read_trace(path: Path, reading: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """Return a trace's file as arguments of `Traffic`. `reading` has the keys of an experiment's trace."""
    unit = reading.get("time_unit")
    if unit is not None and unit not in times.UNITS:
        raise InputError(f"--time-unit: '{unit}' is not a known unit. {suggest(unit, times.UNITS)}")
    entry = trace.TraceEntry(kind="trace", file=str(path), **reading)
    try:
        found, arrivals = trace.read(path, entry, notes, simulated=True)
    except InputError as error:  # it names an experiment's keys
        raise InputError(str(error).replace("`time_unit`", "--time-unit").replace("`seconds`", "--seconds")) from None
    return {"arrivals": arrivals, "block_tokens": found.block_tokens or BLOCK_TOKENS}


def forecast(case: Case, load: Mapping[str, Any], seed: int, results: Path | None, notes: list[str]) -> Forecast:
    """Simulate the case's deployment under `load`, the arguments of `Traffic`, calibrated by the stored runs."""
    if results and not results.is_dir():
        raise InputError(f"--results: {results} is not a folder.")
    traffic, deployment = Traffic(**load), Deployment.of(case)
    if traffic.cached_len and any(blocks for *_, blocks in traffic.arrivals):
        raise InputError("--cached-len: the trace's hash_ids already say what is cached. Leave it out.")
    root = project.find() or project.TEMPLATE
    stores = [Store(options.results_folder(results)), Store(root / project.SHIPPED)]
    known = observed.collect(stores, root / project.PUBLISHED / "quality.csv", 0)
    speed, note = calibration.calibrate(deployment, [traffic], known.runs)
    return forecasts.forecast(deployment, traffic, seed, speed, [*notes, note] if note else notes)


def finding(found: Forecast) -> str:
    """Return the first sentence without its subject: whether the deployment keeps up, and meets the SLO."""
    load = f"{found.traffic.rate:g} requests a second" if found.traffic.rate else "the trace"
    if not found.outcome.stable:
        return f"cannot keep up with {load}"
    attainment = found.figure("slo_attainment")
    if not attainment:
        return f"keeps up with {load}"
    return f"keeps up with {load}, and {attainment[0]:.1%} of the requests meet the SLO"


def near_limit(found: Forecast) -> list[str]:
    """Return a sentence that explains a very wide interval of the SLO attainment, if there is one."""
    attainment = found.figure("slo_attainment")
    if not (attainment and found.outcome.stable) or attainment.high - attainment.low < _WIDE_ATTAINMENT:
        return []
    return [
        "The server is near its limit for this SLO, so a small error in its predicted speed changes the attainment "
        "greatly. Measure it, or leave more headroom."
    ]


def lines(found: Forecast) -> list[tuple[str, str]]:
    """Return the labels and the figures to print."""
    outcome = found.outcome
    rows = []
    if not outcome.stable:
        rows.append(("Highest rate served", f"{text.rounded(outcome.requests_per_s)} requests/s, so the queue grows"))
    attainment = found.figure("slo_attainment")
    if attainment:
        rows.append(("SLO attainment", "{:.1%} (80% interval: {:.1%} to {:.1%})".format(*attainment)))

    labels = {"output_tok_s": "Output throughput (tok/s)"}
    for name, latency in (("ttft_ms", "TTFT"), ("tpot_ms", "TPOT")):
        labels |= {f"{name}_{rank}": f"{word} {latency} (ms)" for rank, word in _RANKS.items()}
    for name, label in labels.items():
        figure = found.figure(name)
        if figure:
            rows.append((label, "{} (80% interval: {} to {})".format(*map(text.rounded, figure))))

    if outcome.prefix_hit_rate or found.traffic.cached_len:
        rows.append(("Prefix cache hits", f"{outcome.prefix_hit_rate:.0%} of the prompt tokens"))
    rows.append(("Mean concurrency", text.rounded(outcome.concurrency)))
    rows.append(("Preemptions", f"{outcome.preemptions:,} in {counted(outcome.loads[0].requests, 'request')}"))
    return rows
