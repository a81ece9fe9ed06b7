"""`inferbook parallelism` and `inferbook stack`."""

from typing import Annotated, Any

from typer import Argument

from inferbook.cli import options, sizing_options, text, typed
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.sizing_options import HARDWARE, WORKLOAD
from inferbook.cli.typed import option
from inferbook.sizing import capacity, cards, layouts, links, models, rules
from inferbook.sizing.models import Model
from inferbook.sizing.serving import Serving
from inferbook.texts import counted

StepTokens = Annotated[
    int, option("--step-tokens", typed.tokens, "N", "Tokens per engine step, for the all-reduce time.", WORKLOAD)
]
MigSlices = Annotated[
    int | None, option("--mig-slices", typed.count, "N", "Cut the GPU into N MIG slices, one per model.", HARDWARE)
]


def parallelism(
    name: sizing_options.ModelName,
    context: sizing_options.Context,
    gpus: sizing_options.Gpus,
    gpu: sizing_options.GpuName = sizing_options.DEFAULT_GPU,
    quantization: sizing_options.Quantization = None,
    weights_gib: sizing_options.WeightsGib = None,
    kv_dtype: sizing_options.KvDtype = None,
    prefix_caching: sizing_options.PrefixCaching = None,
    mtp_tokens: sizing_options.MtpTokens = None,
    batch_tokens: sizing_options.BatchTokens = None,
    max_num_seqs: sizing_options.Sequences = None,
    memory_utilization: sizing_options.MemoryUtilization = None,
    version: sizing_options.Version = None,
    step_tokens: StepTokens = 64,
    json: options.Json = False,
) -> None:
    """Compare replicas with tensor parallelism (TP): capacity, the effect of a failed GPU, and all-reduce time."""
    model = models.find(name, quantization)
    card = cards.find(gpu)
    settings = sizing_options.given(
        kv_dtype=kv_dtype,
        prefix_caching=prefix_caching,
        mtp_tokens=mtp_tokens,
        version=version,
        max_num_batched_tokens=batch_tokens,
        max_num_seqs=max_num_seqs,
        gpu_memory_utilization=memory_utilization,
    )
    weights = sizing_options.weights(model, quantization, weights_gib)
    splits = layouts.options(model, weights, card, gpus, context, Serving(**settings))
    if json:
        options.print_json([_split_json(model, split, step_tokens) for split in splits])
        return

    best = max(splits, key=lambda split: split.sessions)
    held = f"at most {counted(best.sessions, 'concurrent request')} of {context:,} tokens, as {best}"
    if not best.sessions:
        held = f"no request of {context:,} tokens, whatever the parallelism"
    print(f"{model.title} on {gpus} x {card.title}: the KV cache holds {held} (predicted).")
    link_names = " / ".join(link.title for link in links.LINKS)
    lines: list[tuple[object, ...]] = [
        (
            "PARALLELISM",
            "KV CACHE PER GPU (GiB)",
            "REQUESTS",
            "AFTER A GPU FAILS",
            "REQUESTS BY RULE OF THUMB",
            f"ALL-REDUCE (ms) ON {link_names}",
        )
    ]
    for split in splits:
        memory = f"{split.pool.gib:.1f} ({split.pool.low_gib:.1f} to {split.pool.high_gib:.1f})"
        times = "none"
        if split.tp > 1:
            times = " / ".join(f"{time:.2f}" for time in _all_reduce_ms(model, split, step_tokens).values())
        lines.append((split, memory, split.sessions, split.sessions_after_failure, split.rule_sessions, times))
    text.table(lines)
    checkpoint = f" The checkpoint is {sizing_options.checkpoint_text(model)}." if model.checkpoint else ""
    text.notes(
        [
            "The table counts requests that fit in memory. For throughput and latency, use `inferbook predict`.",
            "TPn is tensor parallelism over n GPUs. A failed GPU stops its whole replica.",
            f"The weights take {sizing_options.weights_text(weights)}.{checkpoint}",
            f"The KV cache is in {capacity.kv_dtype(model, Serving(**settings, card=card))}.",
            f"The rule of thumb takes {rules.RULE_SHARE:.0%} of each GPU's memory minus {rules.RULE_RESERVE_GIB} GiB, "
            "subtracts the weights, and divides by one request's KV cache.",
            f"All-reduce times are for one step of {step_tokens:,} tokens, at each link's rated bandwidth.",
        ]
    )


def _all_reduce_ms(model: Model, split: layouts.Option, step_tokens: int) -> dict[str, float]:
    return {link.title: links.exchange_ms(model.architecture, link, split.tp, step_tokens) for link in links.LINKS}


def _split_json(model: Model, split: layouts.Option, step_tokens: int) -> dict[str, Any]:
    return with_new_names(
        {
            "copies": split.copies,
            "tp": split.tp,
            "kv_pool_gib": split.pool.gib,
            "sessions": split.sessions,
            "rule_sessions": split.rule_sessions,
            "share_lost": split.share_lost,
            "sessions_after_failure": split.sessions_after_failure,
            "exchange_ms": _all_reduce_ms(model, split, step_tokens),
            "evidence": "predicted",
        }
    )


def stack(
    names: Annotated[list[str], Argument(metavar="MODEL...", help="The model of each vLLM server; a name may repeat.")],
    context: sizing_options.Context,
    quantization: sizing_options.Quantization,
    gpu: sizing_options.GpuName = sizing_options.DEFAULT_GPU,
    slices: MigSlices = None,
    kv_dtype: sizing_options.KvDtype = None,
    prefix_caching: sizing_options.PrefixCaching = None,
    memory_utilization: sizing_options.MemoryUtilization = None,
    version: sizing_options.Version = None,
    json: options.Json = False,
) -> None:
    """Fit several models on one GPU, sharing its memory or in MIG slices."""
    card = cards.find(gpu)
    settings = sizing_options.given(kv_dtype=kv_dtype, prefix_caching=prefix_caching, version=version)
    serving = Serving(**settings, gpu_memory_utilization=memory_utilization, card=card)
    named = [models.find(name, quantization) for name in names]
    sized = [(model, sizing_options.weights(model, quantization, None)) for model in named]
    if slices:
        tenants = layouts.mig(sized, card, slices, context, serving)
        hardware = f"One {card.title} in {counted(slices, 'MIG slice')}"
    else:
        tenants = layouts.stack(sized, card, context, serving)
        hardware = f"One {card.title}"
    if json:
        options.print_json([_tenant_json(tenant) for tenant in tenants])
        return

    serving_any = sum(tenant.sessions > 0 for tenant in tenants)
    fitting = f"{serving_any} of {counted(len(tenants), 'model')}"
    print(f"{hardware} fits {fitting}, with KV cache for requests of {context:,} tokens (predicted).")
    lines: list[tuple[object, ...]] = [
        (
            "MODEL",
            "WEIGHTS (GiB)",
            "KV CACHE (GiB)",
            "KV TYPE",
            "CONCURRENT REQUESTS",
            "SET --gpu-memory-utilization TO",
        )
    ]
    for tenant in tenants:
        flag = f"{tenant.gpu_memory_utilization:.3f}" if tenant.pool_gib else "(does not fit)"
        sizes = f"{tenant.weights_gib:.1f}", f"{tenant.pool_gib:.1f}"
        lines.append((tenant.model.title, *sizes, capacity.kv_dtype(tenant.model, serving), tenant.sessions, flag))
    text.table(lines)


def _tenant_json(tenant: layouts.Tenant) -> dict[str, Any]:
    return with_new_names(
        {
            "model": tenant.model.id,
            "weights_gib": tenant.weights_gib,
            "kv_pool_gib": tenant.pool_gib,
            "sessions": tenant.sessions,
            "gpu_memory_utilization": tenant.gpu_memory_utilization if tenant.pool_gib else None,
            "evidence": "predicted",
        }
    )
