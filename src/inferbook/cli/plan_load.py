"""The load that `plan`'s flags describe: requests in flight, a rate, or a trace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from inferbook.analysis.planning import workloads
from inferbook.analysis.planning.ranking import Need
from inferbook.analysis.planning.simulated import Demand
from inferbook.cli import sizing_options
from inferbook.errors import InputError
from inferbook.sizing.simulation import Traffic
from inferbook.sizing.speed.case import Load
from inferbook.spec.decision import MOST_REQUESTS_PER_S
from inferbook.spec.slo import DEFAULT_ATTAINMENT
from inferbook.spec.traffic import Conversations
from inferbook.texts import counted


class Flags(NamedTuple):
    """`plan`'s flags for the load and its SLO."""

    input_len: int | None
    output_len: int | None
    cached_len: int
    users: int | None
    active: float | None
    rate: float | None
    trace: Path | None
    seconds: float | None
    time_unit: str | None
    ttft_ms: float | None
    tpot_ms: float | None
    attainment: float | None


@dataclass(frozen=True)
class Asked:
    """A load, and its `description` in words. A rate or a trace has a `demand`, and an experiment's `workload`."""

    need: Need
    description: str
    demand: Demand | None = None
    workload: Mapping[str, Any] | None = None
    notes: Sequence[str] = ()


def _check(flags: Flags) -> None:
    """Refuse flags that the kind of load lacks or would ignore."""
    if flags.trace and (flags.rate or flags.users or flags.input_len or flags.output_len):
        raise InputError(
            "--trace has its own times and lengths. Leave out --rate, --users, --input-len and --output-len."
        )
    if not (flags.users or flags.rate or flags.trace):
        raise InputError("Give the load: --users, --rate or --trace.")
    if not flags.trace and not (flags.input_len and flags.output_len):
        raise InputError("Give the size of a request: --input-len and --output-len.")
    if not flags.trace and (flags.seconds or flags.time_unit):
        raise InputError("--seconds and --time-unit go with --trace.")
    if flags.active and (flags.rate or flags.trace):
        raise InputError("--active goes only with --users. With --rate or --trace, the arrivals set the concurrency.")
    if flags.attainment and not ((flags.rate or flags.trace) and (flags.ttft_ms or flags.tpot_ms)):
        raise InputError("--attainment needs --rate or --trace, and --ttft-ms or --tpot-ms.")
    if flags.rate and flags.rate > MOST_REQUESTS_PER_S:
        raise InputError(f"--rate: the limit is {MOST_REQUESTS_PER_S:,} requests a second. Plan for a part of them.")


def _context(stated: int | None, longest: int, wanted: int) -> int:
    """Return the context to serve: the stated one, or else `wanted` rounded up."""
    if stated and stated < longest:
        raise InputError(f"--context {stated:,} is less than a request's {longest:,} tokens.")
    return stated or 1024 * math.ceil(wanted / 1024)


def read(flags: Flags, context: int | None, kv_dtype: str) -> Asked:
    """Return what the flags ask for. Raises InputError."""
    _check(flags)
    notes: list[str] = []
    slo = sizing_options.given(ttft_ms=flags.ttft_ms, tpot_ms=flags.tpot_ms)
    reading = sizing_options.given(seconds=flags.seconds, time_unit=flags.time_unit)
    if flags.trace:
        from inferbook.cli.predict_traffic import read_trace

        traffic = Traffic(**read_trace(flags.trace, reading, notes), cached_len=flags.cached_len, **slo)
        if flags.cached_len and any(arrival[3] for arrival in traffic.arrivals):
            raise InputError("--cached-len: the trace's hash_ids already say what is cached. Leave it out.")
        longest = max(arrival[1] + arrival[2] for arrival in traffic.arrivals)
        load = Load(*traffic.mean_lengths, 1)
        description = f"the {counted(len(traffic.arrivals), 'request')} of {flags.trace}"
        context = _context(context, longest, longest)
        workload = {"kind": "trace", "file": str(flags.trace.resolve())} | reading
    else:
        assert flags.input_len and flags.output_len
        # 100 * 0.07 is just above 7 in floating point
        concurrency = max(1, math.ceil((flags.users or 1) * (flags.active or 1) - 1e-9))
        load = Load(flags.input_len, flags.output_len, concurrency, cached_len=flags.cached_len)
        cached = f" ({load.cached_len:,} cached)" if load.cached_len else ""
        size = f"of {load.input_len:,} prompt{cached} and {load.output_len:,} output tokens"
        context = _context(context, load.context, _measurable_context(load))
        if not flags.rate:
            need = Need(load, context, kv_dtype, flags.ttft_ms, flags.tpot_ms, routed=bool(load.cached_len))
            return Asked(need, f"{counted(concurrency, 'concurrent request')} {size}")
        lengths = sizing_options.given(input_len=load.input_len, output_len=load.output_len, cached_len=load.cached_len)
        traffic = Traffic(rate=flags.rate, sessions=flags.users, **lengths, **slo)
        description = f"{flags.rate:g} requests a second {size}"
        workload = workloads.at_rate(traffic, context)
        if load.cached_len and not flags.users:
            notes.append("This assumes that cached tokens are never evicted. Add --users to simulate eviction.")

    demand = Demand({"": traffic}, {"": flags.attainment or DEFAULT_ATTAINMENT}, context, kv_dtype)
    need = Need(load, context, kv_dtype, flags.ttft_ms, flags.tpot_ms, routed=True)
    return Asked(need, description, demand, workload | workloads.slo_keys(demand.slo("")), notes)


def _measurable_context(load: Load) -> int:
    """A cached prefix is measured as a conversation, which needs some tokens to spare."""
    if not load.cached_len:
        return load.context
    return Conversations(**workloads.shared_prefix(load.input_len, load.cached_len, load.output_len, 1, 1)).context
