"""`inferbook capacity`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from inferbook.cli import options, sizing_options, text, typed
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.sizing_options import ENGINE, KV_CACHE, PARALLELISM
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.project import read_text
from inferbook.sizing import answer, cards, models, serving, startup_log
from inferbook.sizing.answer import Answer
from inferbook.sizing.architecture import State
from inferbook.sizing.capacity import footprint
from inferbook.sizing.serving import Serving
from inferbook.texts import counted

_WAYS = "--kv-cache-gib, --log, or --gpu with --quantization"

CacheGib = Annotated[
    float | None,
    option("--kv-cache-gib", typed.gib, "GIB", "KV cache memory per GPU, if known.", KV_CACHE, alias="--kv-pool-gib"),
]
Log = Annotated[
    Path | None,
    Option(metavar="FILE", help="Read the KV cache size and settings from vLLM's log.", rich_help_panel=KV_CACHE),
]
Dcp = Annotated[int | None, option("--dcp", typed.gpus, "N", "Decode context parallel size.", PARALLELISM)]
StateDtype = Annotated[
    str | None, option("--state-dtype", serving.parse_dtype, "TYPE", "bf16 or fp32, for Mamba states.", KV_CACHE)
]
BlockSize = Annotated[
    int | None, option("--block-size", typed.count, "N", "Tokens per block. [default: vLLM's]", KV_CACHE)
]
Cpu = Annotated[bool, Option("--cpu", help="Predict for vLLM's CPU backend.", rich_help_panel=ENGINE)]


def capacity(
    name: sizing_options.ModelName,
    context: Annotated[int | None, sizing_options.CONTEXT] = None,
    gpu: Annotated[str | None, sizing_options.GPU] = None,
    gpus: sizing_options.FilledGpus = None,
    quantization: sizing_options.Quantization = None,
    weights_gib: sizing_options.WeightsGib = None,
    cache_gib: CacheGib = None,
    log: Log = None,
    kv_dtype: sizing_options.KvDtype = None,
    state_dtype: StateDtype = None,
    block_size: BlockSize = None,
    prefix_caching: sizing_options.PrefixCaching = None,
    tp: sizing_options.Tp = None,
    pp: sizing_options.Pp = None,
    replicas: sizing_options.Replicas = None,
    dcp: Dcp = None,
    ep: sizing_options.Ep = False,
    mtp_tokens: sizing_options.MtpTokens = None,
    batch_tokens: sizing_options.BatchTokens = None,
    max_num_seqs: sizing_options.Sequences = None,
    memory_utilization: sizing_options.MemoryUtilization = None,
    version: sizing_options.Version = None,
    cpu: Cpu = False,
    json: options.Json = False,
) -> None:
    """Count the concurrent requests of one length that fit in vLLM's KV cache.

    The KV cache memory is predicted from --gpu and --quantization, given by --kv-cache-gib, or read from --log.
    """
    ways = [way for way in (cache_gib, log, quantization or weights_gib) if way]
    if len(ways) > 1:
        raise InputError(f"Give the KV cache memory in one way only: {_WAYS}.")
    model = models.find(name, quantization)
    card = None if gpu is None else cards.find(gpu)
    settings = sizing_options.given(
        tp=tp,
        pp=pp,
        dp=replicas,
        dcp=dcp,
        ep=ep or None,
        cpu=cpu or None,
        card=card,
        version=version,
        kv_dtype=kv_dtype,
        state_dtype=state_dtype,
        prefix_caching=prefix_caching,
        mtp_tokens=mtp_tokens,
        max_num_batched_tokens=batch_tokens,
        max_num_seqs=max_num_seqs,
        block_size=block_size,
        gpu_memory_utilization=memory_utilization,
    )
    settings = sizing_options.fill_gpus(settings, gpus)
    if log:
        logged = read_text(log, limit_mb=200, remedy="Keep the part in which the server starts.")
        found = answer.from_log(model, startup_log.read(logged), context, settings)
    elif not context:
        raise InputError("Give --context, the tokens per request (prompt plus output): 32768 or 32k.")
    elif cache_gib:
        found = Answer(model, Serving(**settings), context, cache_gib, "given")
    elif card:
        weights = sizing_options.weights(model, quantization, weights_gib)
        found = answer.from_card(model, Serving(**settings), context, card, weights)
    else:
        raise InputError(f"The size of the KV cache is unknown. Give {_WAYS}.")
    if json:
        options.print_json(with_new_names(found.as_json()))
    else:
        _show(found)


def _show(found: Answer) -> None:
    facts = found.as_json()
    settings = found.serving
    requests = f"{facts['sessions']:,.2f} concurrent requests of {found.context:,} tokens"
    print(f"{found.model.title}: the KV cache holds {requests} (predicted)")

    origin = {"log": "read from the log", "given": "as given"}.get(found.pool_from, found.pool_from)
    request = f"{facts['session_gib']:.3f} GiB per GPU"
    if found.model.architecture.caches(State):
        request += (
            f" (a 1-token request takes {footprint(found.model, settings, 1).gib:.3f} GiB, mostly recurrent state)"
        )
    lines = [
        ("KV cache memory", f"{found.pool_gib:.2f} GiB per GPU ({origin})"),
        ("One request takes", request),
    ]
    if found.predicted and found.weights:
        count = f"{facts['sessions_low']:,.1f} to {facts['sessions_high']:,.1f} requests"
        memory = f"{found.predicted.low_gib:.1f} to {found.predicted.high_gib:.1f} GiB per GPU"
        lines.append(("Likely range", f"{count}, with a KV cache of {memory}"))
        lines.append(("Weights", sizing_options.weights_text(found.weights)))
        overhead = f"{found.predicted.overhead_gib:.1f} GiB per GPU, with --max-num-seqs {facts['max_num_seqs']}"
        lines.append(("vLLM's overhead", f"{overhead} and a warm compile cache"))
    if found.model.checkpoint or found.model.scheme:
        lines.append(("Checkpoint", sizing_options.checkpoint_text(found.model)))

    parallelism = f"TP {settings.tp}, PP {settings.pp}, {counted(settings.dp, 'replica')}"
    if settings.dp > 1:
        parallelism += f", each holding {facts['sessions_per_copy']:,.2f} requests"
    lines.append(("Parallelism", parallelism))

    engine = [
        f"{facts['kv_dtype']} KV cache",
        "prefix caching on" if facts["prefix_caching"] else "prefix caching off",
        f"up to {settings.batch_tokens:,} tokens per step",
    ]
    if settings.mtp_tokens:
        engine.append(counted(settings.mtp_tokens, "draft token"))
    lines.append((f"vLLM {facts['vllm_version']}", ", ".join(engine)))
    text.table(lines)
    text.notes(facts["notes"])
