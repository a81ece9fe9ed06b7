"""Reasons to distrust the figures of a run, even one in which every request was answered."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inferbook.spec.layout import Layout
from inferbook.spec.workload import Workload
from inferbook.store.causes import PREEMPTION
from inferbook.store.records import Run

_CACHED = 0.05  # of prompt tokens; a few random prompts are alike by chance
_MISCOUNT = 0.02
_CLIENT_CPU = 0.9  # of the one core that the client's event loop can use
_PREEMPTED = 0.25  # preemptions for each request
_THROTTLED = 0.05  # of a card's readings
_ENERGY_MISMATCH = 0.1
_LATE_S = 1.0
_GAP_S = 1.0  # the time over which NVML averages power


@dataclass(frozen=True)
class Doubt:
    name: str
    text: str
    effect: Literal["may inflate speed", "lowers speed", "blurs energy"]


def doubts(run: Run) -> list[Doubt]:
    return [*_counters(run), *_client(run), *_cards(run)] if run.summary and run.summary.completed else []


def storm(run: Run) -> bool:
    preemptions = run.counters and run.counters.preemptions
    return bool(preemptions and preemptions >= _PREEMPTED * run.requests)


def _counters(run: Run) -> Iterator[Doubt]:
    ours, theirs, workload = run.summary, run.counters, run.identity.workload
    assert ours
    if theirs is None or theirs.output_tokens is None:
        yield Doubt("unchecked", "The server gave no counters to check the client's by.", "may inflate speed")
        return
    if workload.kind == "random" and (share := (theirs.cached_tokens or 0) / ours.input_tokens) > _CACHED:
        text = f"The prefix cache served {share:.0%} of prompts that were meant to be new. Set `prefix_caching: false`."
        yield Doubt("cached prompts", text, "may inflate speed")
    pairs = {
        "generated": (ours.output_tokens, theirs.output_tokens),
        "prompt": (ours.input_tokens, theirs.input_tokens),
    }
    for kind, (counted, served) in pairs.items():
        if served is not None and ours.completed == run.requests and abs(served / counted - 1) > _MISCOUNT:
            text = f"The client counted {counted:,} {kind} tokens and the server {served:,}. Was it used by others?"
            yield Doubt("counts differ", text, "may inflate speed")
            break
    if Layout.parse(run.identity.servers or "1gpu").prefill and not theirs.transferred_tokens:
        text = "No KV cache reached a decode server, so they read the prompts again themselves. See the server's log."
        yield Doubt("nothing transferred", text, "lowers speed")
    if storm(run):
        text = f"Requests were preempted {theirs.preemptions:,} times. {PREEMPTION.remedy}"
        yield Doubt(PREEMPTION.name, text, "lowers speed")


def _client(run: Run) -> Iterator[Doubt]:
    if (run.client_cpu or 0) > _CLIENT_CPU:
        text = f"The load client used {run.client_cpu:.0%} of a core, so the server may be faster than this shows."
        yield Doubt("client saturated", text, "lowers speed")
    wanted, peak = run.identity.workload.at_once, run.summary and run.summary.peak_concurrency
    if run.offered and run.offered.too_long:
        text = f"{run.offered.too_long:,} of the trace's requests are longer than the context, and were not sent."
        yield Doubt("too long", f"{text} Raise `context`.", "may inflate speed")
    if run.offered and run.offered.late_s > _LATE_S:
        text = f"The client sent requests up to {run.offered.late_s:.1f} s late, which their latencies leave out."
        yield Doubt("late requests", text, "may inflate speed")
    if isinstance(run.identity.workload, Workload) and peak and peak < 0.95 * wanted:
        text = f"At most {peak:,} of the {wanted:,} requests asked for were in flight at once."
        yield Doubt("low concurrency", text, "lowers speed")


def _cards(run: Run) -> Iterator[Doubt]:
    if not (seen := run.telemetry):
        return
    for reason, share in seen.throttled.items():
        if reason != "power cap" and share > _THROTTLED:
            text = f"A card was throttled ({reason}) for {share:.0%} of the run. Check its airflow and power cables."
            yield Doubt("throttled", text, "lowers speed")
    if seen.counter_j and seen.integrated_j and abs(seen.integrated_j / seen.counter_j - 1) > _ENERGY_MISMATCH:
        text = f"The energy counter gives {seen.counter_j:,.0f} J, and power over time {seen.integrated_j:,.0f} J."
        yield Doubt("energy readings differ", text, "blurs energy")
    if seen.longest_gap_s > _GAP_S:
        yield Doubt("gap in readings", f"A card was not read for {seen.longest_gap_s:.1f} s.", "blurs energy")
