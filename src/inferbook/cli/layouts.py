"""`inferbook layouts` and `inferbook stack`."""

from typing import Annotated

from typer import Argument

from inferbook.cli import options, served, text, typed
from inferbook.cli.typed import option
from inferbook.sizing import cards, links, models
from inferbook.sizing import layouts as arithmetic
from inferbook.sizing.serving import Serving


def layouts(
    name: served.ModelName,
    gpus: served.Gpus,
    context: served.Context,
    gpu: served.CardName = served.DEFAULT_CARD,
    weights: served.Format = None,
    weights_gib: served.WeightsGib = None,
    kv_dtype: served.KvDtype = None,
    prefix_caching: served.PrefixCaching = None,
    mtp_tokens: served.MtpTokens = None,
    batch: served.Batch = None,
    memory_share: served.MemoryShare = None,
    version: served.Version = None,
    step: Annotated[int, option("--step-tokens", typed.tokens, "N", "In the step whose exchange is timed.")] = 64,
    json: options.Json = False,
) -> None:
    """Copies, pairs or one split copy: sessions, what a failed card takes out, and time between the cards."""
    model, card = models.find(name), cards.find(gpu)
    settings = served.given(kv_dtype=kv_dtype, prefix_caching=prefix_caching, mtp_tokens=mtp_tokens, version=version)
    settings |= served.given(max_num_batched_tokens=batch, gpu_memory_utilization=memory_share)
    size = served.weights(model, weights, weights_gib)
    found = arithmetic.options(model, size, card, gpus, context, Serving(**settings))
    exchange = [
        {link.title: links.exchange_ms(model.architecture, link, o.tp, step) for link in links.LINKS} for o in found
    ]
    if json:
        options.print_json(
            [
                {"copies": o.copies, "tp": o.tp, "kv_pool_gib": o.pool.gib, "sessions": o.sessions}
                | {"rule_sessions": o.rule_sessions, "share_lost": o.share_lost}
                | {"sessions_after_failure": o.sessions_after_failure, "exchange_ms": ms, "evidence": "predicted"}
                for o, ms in zip(found, exchange, strict=True)
            ]
        )
        return
    print(f"{model.title} on {gpus} x {card.title}, sessions of {context:,} tokens (predicted)")
    lines: list[tuple[object, ...]] = [
        ("LAYOUT", "POOL GIB", "SESSIONS", "BY THE RULE", "ONE CARD DOWN", "EXCHANGE MS")
    ]
    for o, ms in zip(found, exchange, strict=True):
        pool = f"{o.pool.gib:.1f} ({o.pool.low_gib:.1f} to {o.pool.high_gib:.1f})"
        times = " / ".join(f"{time:.2f}" for time in ms.values()) if o.tp > 1 else "none"
        lines.append((o, pool, o.sessions, o.rule_sessions, o.sessions_after_failure, times))
    text.table(lines)
    text.notes(
        [
            f"Weights: {served.weights_text(size)}. The rule is the four-card article's users per card.",
            f"Exchange: a step of {step:,} tokens at the rated speed of {' / '.join(exchange[0])}.",
        ]
    )


def stack(
    names: Annotated[list[str], Argument(metavar="MODEL...", help="One for each server; a name may repeat.")],
    context: served.Context,
    weights: served.Format,
    gpu: served.CardName = served.DEFAULT_CARD,
    slices: Annotated[int | None, option("--mig-slices", typed.count, "N", "Give each a MIG slice.")] = None,
    kv_dtype: served.KvDtype = None,
    prefix_caching: served.PrefixCaching = None,
    memory_share: served.MemoryShare = None,
    version: served.Version = None,
    json: options.Json = False,
) -> None:
    """Several models on one card, sharing it or in MIG slices."""
    card = cards.find(gpu)
    settings = served.given(kv_dtype=kv_dtype, prefix_caching=prefix_caching, version=version)
    s = Serving(**settings, gpu_memory_utilization=memory_share)
    sized = [(model, served.weights(model, weights, None)) for model in map(models.find, names)]
    tenants = arithmetic.mig(sized, card, slices, context, s) if slices else arithmetic.stack(sized, card, context, s)
    if json:
        options.print_json(
            [
                {"model": t.model.id, "weights_gib": t.weights_gib, "kv_pool_gib": t.pool_gib, "sessions": t.sessions}
                | {"gpu_memory_utilization": t.gpu_memory_utilization if t.pool_gib else None, "evidence": "predicted"}
                for t in tenants
            ]
        )
        return
    print(f"One {card.title}{f' in {slices} slices' if slices else ''}, sessions of {context:,} tokens (predicted)")
    lines: list[tuple[object, ...]] = [("MODEL", "WEIGHTS GIB", "POOL GIB", "SESSIONS", "--gpu-memory-utilization")]
    for t in tenants:
        flag = f"{t.gpu_memory_utilization:.3f}" if t.pool_gib else "does not fit"
        lines.append((t.model.title, f"{t.weights_gib:.1f}", f"{t.pool_gib:.1f}", t.sessions, flag))
    text.table(lines)
