"""`inferbook predict` and `inferbook refit`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inferbook import project
from inferbook.cli import options, served, text, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, models, pool
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import fit, points, prediction
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.waves import FIGURES

_LABELS = {
    "output_tok_s": "Output, all users (tok/s)",
    "ttft_ms": "Time to first token (ms)",
    "tpot_ms": "Time per token (ms)",
}
_BATCH = {
    "concurrency": "all that arrive",
    "max_num_seqs": "--max-num-seqs; the others queue",
    "kv_cache": "all that the KV cache holds; the others queue",
}


def _show(found: prediction.Prediction) -> None:
    case, s = found.case, found.case.serving
    layout = f"tp {s.tp}, pp {s.pp}, dp {s.dp}{', ep' * s.ep}"
    print(f"{case.model.title}, {case.format}, on {s.gpus} x {case.card.title}; {layout} (predicted)")
    figures = ((_LABELS[name], found.figure(name)) for name in FIGURES)
    lines = [(label, "{} (80%: {} to {})".format(*map(text.rounded, x))) for label, x in figures if x]
    shares = sorted(found.speeds.time_shares._asdict().items(), key=lambda part: -part[1])
    lines.append(("Limited by", ", ".join(f"{prediction.SPENT_ON[k]} {x:.0%}" for k, x in shares if x >= 0.1)))
    batch = "Batch" + " of the busiest copy" * (s.dp > 1)
    text.table([*lines, (batch, f"{found.speeds.batch:,.0f}: {_BATCH[found.speeds.batch_limit]}")])
    text.notes(found.warnings())


def predict(
    name: served.ModelName,
    weights: Annotated[str, option("--weights", pool.parse_format, "FORMAT", ", ".join(pool.FORMATS) + ".")],
    input_len: served.InputLen,
    output_len: served.OutputLen,
    concurrency: Annotated[int, option("--concurrency", typed.count, "N", "Requests in flight, over all copies.")],
    requests: Annotated[int | None, option("--num-prompts", typed.count, "N", "[default: a steady load]")] = None,
    gpu: served.CardName = served.DEFAULT_CARD,
    gpus: served.FilledGpus = None,
    tp: served.Tp = None,
    pp: served.Pp = None,
    dp: served.Dp = None,
    ep: served.Ep = False,
    weights_gib: Annotated[float | None, option("--weights-gib", typed.gib, "GIB", "If you know it.")] = None,
    kv_dtype: served.KvDtype = None,
    max_num_seqs: Annotated[int | None, option("--max-num-seqs", typed.count, "N", "[default: vLLM's]")] = None,
    batch: served.Batch = None,
    memory_share: served.MemoryShare = None,
    mtp_tokens: served.MtpTokens = None,
    acceptance: Annotated[float | None, option("--acceptance", typed.share, "SHARE", "Of each draft token.")] = None,
    json: options.Json = False,
) -> None:
    """Output speed and latency of a model on cards that you do not have yet."""
    settings = served.given(tp=tp, pp=pp, dp=dp, ep=ep, kv_dtype=kv_dtype, mtp_tokens=mtp_tokens)
    settings |= served.given(max_num_batched_tokens=batch, gpu_memory_utilization=memory_share)
    deployment = models.find(name), cards.find(gpu), pool.parse_format(weights), Serving(**served.fill(settings, gpus))
    load = Load(input_len, output_len, concurrency, requests)
    found = prediction.predict(Case(*deployment, load, max_num_seqs, acceptance, weights_gib))
    if json:
        options.print_json(found.as_json())
    else:
        _show(found)


def refit(
    table: Annotated[Path | None, Argument(help="[default: results/published/speeds.csv]")] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help=f"[default: the project's {fit.NAME}]")] = None,
    json: options.Json = False,
) -> None:
    """Fit the speed model to a table of points, and give its error on models left out."""
    from inferbook.sizing.speed import fitting
    from inferbook.store.files import write_file

    if (output := output or fit.own_file()).exists() and output.name != fit.NAME:
        raise InputError(f"--output: {output} exists. Only a file named {fit.NAME} is replaced.")
    found = points.read(table or (project.find() or project.TEMPLATE) / project.PUBLISHED / points.TABLE)
    print(f"Fitting {len(found)} points, and again without each model", file=sys.stderr)
    made = fitting.refit(found)
    write_file(output, made.as_text().encode())
    errors = {
        name: {"median": points.error(some, 0.5), "p90": points.error(some, 0.9), "coverage": points.coverage(some)}
        for name, some in fitting.judged(found, made.without).items()
    }
    if json:
        options.print_json(errors)
        return
    lines = [(_LABELS[name], *(f"{x:.1%}" for x in error.values())) for name, error in errors.items()]
    text.table([("ON MODELS LEFT OUT", "MEDIAN ERROR", "90TH PERCENTILE", "INSIDE THE INTERVAL"), *lines])
    print(f"Wrote {output}")
