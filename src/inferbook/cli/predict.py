"""`inferbook predict`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from typer import Option

from inferbook.cli import options, sizing_options, text, typed
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.sizing_options import ENGINE, WORKLOAD
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, models, pool
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import prediction
from inferbook.sizing.speed.case import Case, Load
from inferbook.texts import counted

_LABELS = {
    "output_tok_s": "Output throughput (tok/s)",
    "ttft_ms": "Mean TTFT (ms)",
    "tpot_ms": "Mean TPOT (ms)",
}
_BATCH_LIMITS = {
    "concurrency": "no request has to queue",
    "max_num_seqs": "limited by --max-num-seqs; the other requests queue",
    "kv_cache": "limited by the KV cache; the other requests queue",
}
_SMALLEST_FRACTION_SHOWN = 0.1

_LENGTHS = ("--input-len", "--output-len")
_SIMULATED = ("--cached-len", "--ttft-ms", "--tpot-ms", "--seed", "--results")
_FLAGS = {  # that each kind of load takes
    "--concurrency": (*_LENGTHS, "--cached-len", "--num-prompts"),
    "--rate": (*_LENGTHS, *_SIMULATED, "--sessions"),
    "--trace": (*_SIMULATED, "--speed", "--seconds", "--time-unit"),
}

_RATE_HELP = "Requests per second, in place of --concurrency. They arrive at random."
_ARRIVALS = "With --rate or --trace"
_TRACE = "With --trace"

InputLen = Annotated[
    int | None, option("--input-len", typed.tokens, "N", "Prompt tokens per request: 8192 or 8k.", WORKLOAD)
]
OutputLen = Annotated[int | None, option("--output-len", typed.tokens, "N", "Output tokens per request.", WORKLOAD)]
CachedLen = Annotated[
    int | None,
    option("--cached-len", typed.tokens_or_zero, "N", "Prompt tokens that an earlier request also had.", WORKLOAD),
]
Concurrency = Annotated[
    int | None, option("--concurrency", typed.count, "N", "Requests in flight, over all replicas.", WORKLOAD)
]
Rate = Annotated[float | None, option("--rate", typed.request_rate, "R", _RATE_HELP, WORKLOAD)]
TraceFile = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A trace of requests to replay, in place of a rate and lengths.", rich_help_panel=WORKLOAD
    ),
]
Sessions = Annotated[
    int | None,
    option("--sessions", typed.count, "N", "Conversations whose prefixes share the KV cache.", _ARRIVALS),
]
Ttft = Annotated[
    float | None, option("--ttft-ms", typed.milliseconds, "MS", "The limit on each request's TTFT.", _ARRIVALS)
]
Tpot = Annotated[
    float | None, option("--tpot-ms", typed.milliseconds, "MS", "The limit on each request's TPOT.", _ARRIVALS)
]
Seed = Annotated[
    int | None, option("--seed", typed.count_or_zero, "N", "The arrivals' random seed. [default: 0]", _ARRIVALS)
]
Results = Annotated[
    Path | None,
    Option(metavar="DIR", help="Stored runs to calibrate with. [default: results/local]", rich_help_panel=_ARRIVALS),
]
Speed = Annotated[float | None, option("--speed", typed.measure("x"), "X", "Replay it X times as fast.", _TRACE)]
Seconds = Annotated[
    float | None, option("--seconds", typed.measure("s"), "S", "Replay only the first S seconds.", _TRACE)
]
TimeUnit = Annotated[
    str | None,
    Option(
        metavar="UNIT", help="The unit of its times, if it states none: s, ms, us, ns or days.", rich_help_panel=_TRACE
    ),
]
Requests = Annotated[
    int | None,
    option("--num-prompts", typed.count, "N", "Requests in the benchmark. [default: a steady load]", WORKLOAD),
]
MaxNumSeqs = Annotated[
    int | None, option("--max-num-seqs", typed.count, "N", "The largest batch. [default: vLLM's]", ENGINE)
]
Acceptance = Annotated[
    float | None, option("--acceptance", typed.share, "RATE", "Each draft token's acceptance rate: 70%.", ENGINE)
]
PowerCap = Annotated[
    float | None,
    option("--power-cap-w", typed.measure("w"), "W", "Each GPU's power cap. [default: none]", ENGINE),
]


def predict(
    name: sizing_options.ModelName,
    quantization: Annotated[str, sizing_options.QUANTIZATION],
    input_len: InputLen = None,
    output_len: OutputLen = None,
    cached_len: CachedLen = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    trace: TraceFile = None,
    requests: Requests = None,
    sessions: Sessions = None,
    ttft_ms: Ttft = None,
    tpot_ms: Tpot = None,
    seed: Seed = None,
    results: Results = None,
    speed: Speed = None,
    seconds: Seconds = None,
    time_unit: TimeUnit = None,
    gpu: sizing_options.GpuName = sizing_options.DEFAULT_GPU,
    gpus: sizing_options.FilledGpus = None,
    weights_gib: sizing_options.WeightsGib = None,
    tp: sizing_options.Tp = None,
    pp: sizing_options.Pp = None,
    replicas: sizing_options.Replicas = None,
    ep: sizing_options.Ep = False,
    kv_dtype: sizing_options.KvDtype = None,
    max_num_seqs: MaxNumSeqs = None,
    batch_tokens: sizing_options.BatchTokens = None,
    memory_utilization: sizing_options.MemoryUtilization = None,
    mtp_tokens: sizing_options.MtpTokens = None,
    acceptance: Acceptance = None,
    power_cap_w: PowerCap = None,
    json: options.Json = False,
) -> None:
    """Predict throughput, time to first token (TTFT) and time per output token (TPOT) on GPUs you do not have yet."""
    workload: dict[str, object] = {"--concurrency": concurrency, "--rate": rate, "--trace": trace}
    workload |= {"--input-len": input_len, "--output-len": output_len, "--cached-len": cached_len}
    workload |= {"--num-prompts": requests, "--sessions": sessions, "--ttft-ms": ttft_ms, "--tpot-ms": tpot_ms}
    workload |= {"--seed": seed, "--results": results, "--speed": speed, "--seconds": seconds, "--time-unit": time_unit}
    _check_flags(sizing_options.given(**workload))
    settings = sizing_options.given(
        tp=tp,
        pp=pp,
        dp=replicas,
        ep=ep,
        kv_dtype=kv_dtype,
        mtp_tokens=mtp_tokens,
        max_num_batched_tokens=batch_tokens,
        gpu_memory_utilization=memory_utilization,
    )
    case = Case(
        model=models.find(name, quantization),
        card=cards.find(gpu),
        format=pool.parse_format(quantization),
        serving=Serving(**sizing_options.fill_gpus(settings, gpus)),
        load=Load(input_len or 1, output_len or 1, concurrency or 1, requests, 0 if trace else cached_len or 0),
        max_num_seqs=max_num_seqs,
        acceptance=acceptance,
        weights_gib=weights_gib,
        power_cap_w=power_cap_w,
    )
    if concurrency:
        found = prediction.predict(case)
        if json:
            options.print_json(with_new_names(found.as_json()))
        else:
            _show(found)
        return

    from inferbook.cli import predict_traffic  # a closed loop does not pay for reading traces and stored runs

    notes: list[str] = []
    traffic = sizing_options.given(cached_len=cached_len, sessions=sessions, ttft_ms=ttft_ms, tpot_ms=tpot_ms)
    if trace:
        reading = sizing_options.given(speed=speed, seconds=seconds, time_unit=time_unit)
        traffic |= predict_traffic.read_trace(trace, reading, notes)
    else:
        traffic |= {"rate": rate, "input_len": input_len, "output_len": output_len}
    simulated = predict_traffic.forecast(case, traffic, seed or 0, results, notes)
    if json:
        options.print_json(with_new_names(simulated.as_json()))
    else:
        print(f"{_subject(case)} {predict_traffic.finding(simulated)} (predicted).")
        text.table([*predict_traffic.lines(simulated), ("Parallelism", _parallelism(case.serving))])
        text.notes([*predict_traffic.near_limit(simulated), *simulated.warnings()])


def _check_flags(given: Collection[str]) -> None:
    """Refuse flags that the kind of load lacks or would ignore."""
    kinds = [flag for flag in _FLAGS if flag in given]
    if len(kinds) != 1:
        raise InputError("Give the load with exactly one of --concurrency, --rate and --trace.")
    kind = kinds[0]
    for flag in given:
        if flag != kind and flag not in _FLAGS[kind]:
            takers = " or ".join(other for other, flags in _FLAGS.items() if flag in flags)
            raise InputError(f"{flag} goes with {takers}, not with {kind}.")
    for flag in _LENGTHS:
        if flag in _FLAGS[kind] and flag not in given:
            raise InputError(f"{kind} needs {flag}.")
    if "--sessions" in given and "--cached-len" not in given:
        raise InputError("--sessions needs --cached-len, the tokens that a session sends again in each request.")


def _subject(case: Case) -> str:
    capped = f" at {case.watts:g} W" if case.power_cap_w else ""
    return f"{case.model.title} in {case.format} on {case.serving.gpus} x {case.card.title}{capped}"


def _parallelism(serving: Serving) -> str:
    sizes = f"TP {serving.tp}, PP {serving.pp}, {counted(serving.dp, 'replica')}"
    return f"{sizes}, expert parallelism" if serving.ep else sizes


def _show(found: prediction.Prediction) -> None:
    case = found.case
    serving = case.serving

    figures = {label: found.figure(name) for name, label in _LABELS.items()}
    throughput, kind = found.figure("output_tok_s"), "output"
    if case.load.output_len == 1:
        figures = {"Prefill throughput (tok/s)": found.input_tok_s, **figures}
        throughput, kind = found.input_tok_s, "prompt"
    assert throughput
    served = f"{text.rounded(throughput.value)} {kind} tok/s at concurrency {case.load.concurrency:,}"
    print(f"{_subject(case)} serves {served} (predicted).")

    lines = []
    for label, figure in figures.items():
        if figure:
            interval = f"{text.rounded(figure.low)} to {text.rounded(figure.high)}"
            lines.append((label, f"{text.rounded(figure.value)} (80% interval: {interval})"))

    largest_first = sorted(found.speeds.time_shares._asdict().items(), key=lambda part: part[1], reverse=True)
    spent = [
        f"{prediction.SPENT_ON[part]} {fraction:.0%}"
        for part, fraction in largest_first
        if fraction >= _SMALLEST_FRACTION_SHOWN
    ]
    lines.append(("Where the time goes", ", ".join(spent)))

    batch_label = "Batch size of each replica" if serving.dp > 1 else "Batch size"
    lines.append((batch_label, f"{found.speeds.batch:,.0f} ({_BATCH_LIMITS[found.speeds.batch_limit]})"))

    lines.append(("Parallelism", _parallelism(serving)))
    text.table(lines)
    text.notes(found.warnings())
