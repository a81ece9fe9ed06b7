"""Warnings: reasons to distrust the figures of a run, even one in which every request completed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from inferbook.analysis import traffic
from inferbook.spec.layout import Layout
from inferbook.spec.traffic import Conversations, Goodput, Intruder, Poisson, Resent
from inferbook.spec.workload import Workload
from inferbook.store.causes import PREEMPTION
from inferbook.store.records import Run

_SANE = 0.3  # of the sanity check's questions; a working model of any size gets more of them right
_CAPABLE = 0.8  # of the short easy questions; SmolLM2-135M gets 3 of 6 right, and SmolLM2-360M gets 5
_CACHED = 0.05  # of prompt tokens; a few random prompts are alike by chance
_MISCOUNT = 0.02
_CLIENT_CPU = 0.9  # of the one core that the client's event loop can use
_PREEMPTED = 0.25  # preemptions for each request
_THROTTLED = 0.05  # of a GPU's readings
_ENERGY_MISMATCH = 0.1
_LATE_S = 1.0
_HOST_LOAD = 0.25  # of the host's cores
_INSTANT_MS = 0.2  # no engine takes a step this quickly; a client reads a buffer so
_PROBE_TTFTS, _PROBE_LATENCIES = 10, 3  # the least that a goodput probe must last
_GAP_S = 1.0  # the time over which NVML averages power


@dataclass(frozen=True)
class RunWarning:
    """One reason for distrust: its name in tables, a sentence with the remedy, and what it does to the figures."""

    name: str
    text: str
    effect: Literal["may inflate speed", "lowers speed", "blurs latency", "blurs energy", "wrong answers"]

    @property
    def disqualifies(self) -> bool:
        """Whether a configuration with this warning wins no ranking and passes no comparison."""
        return self.effect in ("may inflate speed", "wrong answers")


def warnings_of(run: Run) -> list[RunWarning]:
    """Return a run's warnings. A run in which no request completed has none."""
    if not run.summary or not run.summary.completed:
        return []
    checks = (_sanity, _counters, _prompts, _streams, _client, _offered, _search, _host, _gpus)
    return [warning for check in checks for warning in check(run)]


def answers_garbage(run: Run) -> bool:
    """Return whether the run's server failed the sanity check."""
    return any(_sanity(run))


def host_busy(run: Run) -> bool:
    """Return whether other programs used enough of the host's cores to slow the run."""
    return (run.host_load or 0) > _HOST_LOAD


def preemption_storm(run: Run) -> bool:
    """Return whether the server preempted requests so often that it limited the throughput."""
    preemptions = run.counters and run.counters.preemptions
    return bool(preemptions and preemptions >= _PREEMPTED * run.requests)


def _sanity(run: Run) -> Iterator[RunWarning]:
    if not run.sanity:
        return
    short = run.sanity.short
    # A model that is weak with short prompts may miss every question after a long one, and still be sound.
    long = run.sanity.long if short.correct >= _CAPABLE * short.asked else None
    for answers in (short, long):
        if answers and answers.correct < _SANE * answers.asked:
            text = (
                f"The server answered {answers.correct} of {answers.asked} easy questions correctly, with prompts of "
                f"{answers.prompt_tokens:,} tokens. One output was “{answers.wrong_output}”. "
                "Check the checkpoint, the KV cache type and the kernels."
            )
            yield RunWarning("garbage answers", text, "wrong answers")
            return


def _counters(run: Run) -> Iterator[RunWarning]:
    ours, theirs, workload = run.summary, run.counters, run.identity.workload
    assert ours
    if theirs is None or theirs.output_tokens is None:
        if not run.scores:
            remedy = "SGLang gives them with --enable-metrics, and llama.cpp with --metrics."
            text = f"The server reported no token counters, so the client's counts could not be checked. {remedy}"
            yield RunWarning("unchecked", text, "may inflate speed")
        return
    fraction = (theirs.cached_tokens or 0) / ours.input_tokens if ours.input_tokens else 0
    if theirs.prefilled_tokens is not None:
        fraction = traffic.cached_share(run) or 0
    is_random = workload.kind == "random" or (isinstance(workload, Poisson) and workload.input_len)
    if is_random and fraction > _CACHED:
        text = (
            f"The prefix cache served {fraction:.0%} of prompts that were meant to be new. Set `prefix_caching: false`."
        )
        yield RunWarning("cached prompts", text, "may inflate speed")
    pairs = {
        "generated": (ours.output_tokens, theirs.output_tokens),
        "prompt": (ours.input_tokens, theirs.input_tokens),
    }
    if theirs.prefilled_tokens is not None:  # fewer than were sent only means that some were cached
        pairs["prompt"] = (ours.input_tokens, max(ours.input_tokens, theirs.prefilled_tokens))
    saw_all = ours.completed == run.requests and not (run.scores and run.scores.resumed)
    for kind, (counted, served) in pairs.items():
        if served is not None and saw_all and abs(served - counted) > _MISCOUNT * counted + (theirs.rounding or 0):
            text = f"The client counted {counted:,} {kind} tokens and the server {served:,}. Stop other clients."
            yield RunWarning("counts differ", text, "may inflate speed")
            break
    if Layout.parse(run.identity.servers or "1gpu").prefill and not theirs.transferred_tokens:
        text = "No KV cache reached a decode server, so the decode servers repeated the prefill. See the server's log."
        yield RunWarning("nothing transferred", text, "lowers speed")
    if preemption_storm(run):
        text = f"Requests were preempted {theirs.preemptions:,} times. {PREEMPTION.remedy}"
        yield RunWarning(PREEMPTION.name, text, "lowers speed")


def _mean_prompt_sent(run: Run) -> float | None:
    """Return the mean prompt length in tokens, if known. For conversations it leaves out the earlier outputs."""
    workload = run.identity.workload
    if isinstance(workload, Workload | Poisson | Goodput | Resent):
        return workload.input_len
    if not run.summary or run.summary.completed < run.requests:
        return None  # the prompts differ, and those that completed may be the short ones
    if isinstance(workload, Intruder):
        return fmean(arrival.input_len for arrival in workload.arrivals())
    if isinstance(workload, Conversations):
        return (
            (workload.system_len or 0)
            + (workload.first_len or workload.input_len)
            + (workload.turns - 1) / 2 * workload.input_len
        )
    return run.offered.input_tokens / run.requests if run.offered and run.offered.input_tokens else None


def _prompts(run: Run) -> Iterator[RunWarning]:
    """The client takes its prompt lengths from the server's `usage`. A few tokens of difference are special ones."""
    assert run.summary
    sent, read = _mean_prompt_sent(run), run.summary.input_tokens / run.summary.completed
    if not read:
        text = "The server reported 0 prompt tokens, so nothing shows that it read the prompts. Check its `usage`."
        yield RunWarning("prompts cut", text, "may inflate speed")
    elif sent and read < 0.9 * sent - 2:
        text = (
            f"The server read {read:,.0f} tokens of prompts that had {sent:,.0f}. Check its context and the tokenizer."
        )
        yield RunWarning("prompts cut", text, "may inflate speed")
    elif sent and read > 1.25 * sent + 8 and not isinstance(run.identity.workload, Conversations):
        text = f"The server read {read:,.0f} tokens for prompts that had {sent:,.0f}. Check the tokenizer."
        yield RunWarning(
            "prompts longer", text, "may inflate speed" if run.identity.workload.is_prefill else "lowers speed"
        )


def _streams(run: Run) -> Iterator[RunWarning]:
    assert run.summary
    tpot_ms, gap_ms = run.summary.tpot_ms.p50, run.summary.chunk_gap_ms.p50
    remedy = "Turn off buffering in any proxy between the client and the server."
    if tpot_ms is not None and tpot_ms < _INSTANT_MS:
        text = f"Each output arrived all at once (TPOT {tpot_ms:g} ms), so TTFT and TPOT are not the server's. {remedy}"
        yield RunWarning("buffered stream", text, "may inflate speed")
    elif gap_ms is not None and gap_ms < _INSTANT_MS:
        text = f"Tokens arrived in bursts, so TTFT and ITL are not the server's. {remedy}"
        yield RunWarning("buffered stream", text, "blurs latency")
    if (run.early_chunks or 0) >= run.summary.completed / 2:
        text = "Streams seem to begin with a chunk that holds no token, which makes TTFT too low and TPOT too high."
        yield RunWarning("early first chunk", text, "may inflate speed" if traffic.goodput(run) else "blurs latency")


def _search(run: Run) -> Iterator[RunWarning]:
    workload, found = run.identity.workload, traffic.goodput(run)
    if not isinstance(workload, Goodput) or not found or not found.rate or not run.summary:
        return
    if found.missed_at is None:
        text = f"No rate missed the SLO, so the goodput is at least {found.rate:.3g} requests a second."
        yield RunWarning("no limit found", f"{text} Raise the workload's `concurrency`.", "lowers speed")
    probe_s = run.requests / found.rate
    output_len = run.summary.output_tokens / run.summary.completed
    latency_s = ((run.summary.ttft_ms.p50 or 0) + (run.summary.tpot_ms.p50 or 0) * (output_len - 1)) / 1000
    needed_s = max(_PROBE_TTFTS * workload.ttft_ms / 1000, _PROBE_LATENCIES * latency_s)
    if max(probe_s, workload.seconds) < needed_s:
        text = f"A probe lasted {probe_s:.3g} s, which is too short for an overload to show in the latencies."
        yield RunWarning("short probes", f"{text} Set `seconds` to {math.ceil(needed_s)} or more.", "may inflate speed")


def _host(run: Run) -> Iterator[RunWarning]:
    if host_busy(run):
        text = f"Other programs used {run.host_load:.0%} of the host's cores. Stop them, and measure again."
        yield RunWarning("host busy", text, "lowers speed")
    if run.missing_program:
        program = "nvcc or ninja" if run.missing_program == "unknown" else run.missing_program
        text = f"vLLM did not find {program}, and took slower kernels than FlashInfer's. Install it, and measure again."
        yield RunWarning("slower kernels", text, "lowers speed")


def _client(run: Run) -> Iterator[RunWarning]:
    if (run.client_cpu or 0) > _CLIENT_CPU:
        text = f"The load client used {run.client_cpu:.0%} of a core, so the server may be faster than this shows."
        yield RunWarning("client saturated", text, "lowers speed")
    wanted, peak = run.identity.workload.at_once, run.summary and run.summary.peak_concurrency
    if run.offered and run.offered.too_long:
        text = f"{run.offered.too_long:,} of the trace's requests are longer than the context, and were not sent."
        yield RunWarning("too long", f"{text} Raise `context`.", "may inflate speed")
    if run.offered and run.offered.late_s > _LATE_S:
        text = f"The client sent requests up to {run.offered.late_s:.1f} s late, which their latencies leave out."
        yield RunWarning("late requests", text, "may inflate speed")
    if isinstance(run.identity.workload, Workload) and peak and peak < 0.95 * wanted:
        text = f"At most {peak:,} of the {wanted:,} requests asked for were in flight at once."
        yield RunWarning("low concurrency", text, "lowers speed")


def _offered(run: Run) -> Iterator[RunWarning]:
    offered = run.offered
    if not offered:
        return
    if offered.reached_rate:
        text = (
            f"The client sent only {offered.reached_rate:.3g} requests a second, as requests waited for a free slot "
            "or for an earlier turn. Raise or remove `concurrency`, or send more conversations."
        )
        yield RunWarning("rate not reached", text, "may inflate speed")
    cached = run.counters.cached_tokens if run.counters else None
    may_cache = cached > 0 if cached is not None else not run.setup or run.setup.prefix_caching
    if offered.resent > _CACHED * offered.requests and may_cache:
        text = (
            f"The server had seen {offered.resent:,} of these {offered.requests:,} requests before, so its prefix "
            "cache may have served them. Give a longer chat file, or send fewer requests."
        )
        yield RunWarning("resent prompts", text, "may inflate speed")


def _gpus(run: Run) -> Iterator[RunWarning]:
    seen = run.telemetry
    if not seen:
        return
    for reason, fraction in seen.throttled.items():
        if reason != "power cap" and fraction > _THROTTLED:
            text = f"A GPU was throttled ({reason}) for {fraction:.0%} of the run. Check its airflow and power cables."
            yield RunWarning("throttled", text, "lowers speed")
    if seen.counter_j and seen.integrated_j and abs(seen.integrated_j / seen.counter_j - 1) > _ENERGY_MISMATCH:
        text = f"The energy counter gives {seen.counter_j:,.0f} J, and power over time {seen.integrated_j:,.0f} J."
        yield RunWarning("energy readings differ", text, "blurs energy")
    if seen.longest_gap_s > _GAP_S:
        yield RunWarning("gap in readings", f"A GPU was not read for {seen.longest_gap_s:.1f} s.", "blurs energy")
