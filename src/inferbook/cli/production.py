"""`inferbook production`."""

import re
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from inferbook import project
from inferbook.cli import options, text, typed
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.typed import option
from inferbook.errors import InputError

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_S = 5 * 366 * 86400
_LINES = {
    "began": ("From", "{:.19} UTC"),
    "seconds": ("Duration", "{:,.0f} s"),
    "engines": ("vLLM engines", "{}"),
    "input_tokens": ("Prompt tokens", "{:,}"),
    "cached_tokens": ("  from the prefix cache", "{:,}"),
    "output_tokens": ("Output tokens", "{:,}"),
    "output_tok_s": ("Mean output throughput", "{:,.1f} tok/s"),
    "busy_share": ("Time with a request running", "{:.1%}"),
    "utilization": ("Utilization (mean / --peak-tok-s)", "{:.1%}"),
    "monthly_cost": ("Cost per month", "{:,.0f}"),
    "cost_per_million_tokens": ("Cost per 1M output tokens (predicted)", "{:,.3f}"),
}


def _timestamp(value: str) -> float:
    """Read a time ago, a Unix time or an ISO date, and return seconds since the epoch."""
    if value == "now" or re.fullmatch(r"(now-)?(\d{1,6}(\.\d+)? ?[smhdw] ?)+", value):
        parts = re.findall(r"([\d.]+) ?([smhdw])", value)
        return time.time() - sum(float(number) * _UNITS_S[unit] for number, unit in parts)
    if re.fullmatch(r"\d{10}(\.\d+)?", value):
        return float(value)
    try:
        return datetime.fromisoformat(value.upper()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ValueError("is not a time. Write how long ago, as 7d or 90m, or a date, as 2026-03-01T14:00Z.") from None


def _progress(message: str) -> None:
    print(message, file=sys.stderr)


# The panels of --help
_QUERY = "What to read"
_COST = "Utilization and cost"

Since = Annotated[float, option("--since", _timestamp, "WHEN", "The start: 7d, 12h, or a date and time.", _QUERY)]
Until = Annotated[float | None, option("--until", _timestamp, "WHEN", "The end. [default: now]", _QUERY)]
Match = Annotated[
    str, typer.Option(metavar="LABELS", help='Select engines by label, as in namespace="llm".', rich_help_panel=_QUERY)
]
Peak = Annotated[
    float | None, option("--peak-tok-s", typed.speed, "N", "The benchmarked throughput of all engines together.", _COST)
]
Gpus = Annotated[
    int | None, option("--gpus", typed.gpus, "N", "The GPUs that they use. [default: the whole server]", _COST)
]
MonthlyCost = Annotated[
    float | None,
    option(
        "--monthly-cost", typed.large_sum, "PRICE", "Their monthly cost. [default: from experiments/prices.yml]", _COST
    ),
]


def production(
    url: Annotated[str, typer.Argument(help="The address of your Prometheus.")],
    since: Since,
    until: Until = None,
    match: Match = "",
    peak_tok_s: Peak = None,
    gpus: Gpus = None,
    monthly_cost: MonthlyCost = None,
    name: Annotated[str, typer.Option(help="A name for the deployment in the report.")] = "production",
    chart: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save a PNG chart of the period.")] = None,
    results: options.Results = None,
    json: options.Json = False,
) -> None:
    """Read a period of vLLM's metrics from Prometheus: its real traffic, utilization and cost."""
    from inferbook.analysis import production as usage
    from inferbook.measure import period, prometheus
    from inferbook.spec import prices
    from inferbook.store.files import write_file
    from inferbook.store.folder import Store

    until = min(until or time.time(), time.time())
    if not 0 < until - since <= _LONGEST_S:
        raise InputError("--since must lie in the past, before --until, and at most five years before it.")
    if chart and chart.suffix.lower() != ".png":
        raise InputError(f"--chart: {chart} must end in .png.")
    root = project.find()
    store = Store(options.results_folder(results))
    price_file = prices.load(root / "experiments/prices.yml") if root and not monthly_cost else None

    series, warnings = prometheus.read(url, match, since - period.MARGIN_S, until + period.MARGIN_S, _progress)
    if not series:
        for warning in warnings:  # they may explain why there is nothing
            _progress(f"Prometheus warns: {warning}")
    summary = period.summarise(series, since, until, name=name, gpus=gpus, peak_tok_s=peak_tok_s, warnings=warnings)
    store.add_production(summary)
    if chart:
        from inferbook.report.shipped import production_chart

        write_file(chart, production_chart(summary).png())
    if price_file:
        monthly_cost = usage.monthly_cost(summary, price_file)
    facts: dict[str, Any] = usage.describe(summary, monthly_cost)
    if json:
        options.print_json(with_new_names(facts))
        return

    print(f"Production traffic of {summary.model or 'this deployment'} (measured by vLLM's own metrics):")
    text.table([(label, form.format(facts[key])) for key, (label, form) in _LINES.items() if facts[key] is not None])
    notes = list(facts["notes"])
    if not peak_tok_s:
        notes.append("For the utilization, give --peak-tok-s: the peak output throughput that a benchmark found.")
    if not monthly_cost:
        notes.append("For the cost, give --monthly-cost.")
    if price_file:
        notes.append("The price is from experiments/prices.yml.")
    text.notes(notes)
