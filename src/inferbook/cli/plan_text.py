"""A plan for a terminal, or as JSON."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from inferbook.analysis.planning import shortlist
from inferbook.analysis.planning.options import Option
from inferbook.analysis.planning.ranking import Choice, Need, Rejected
from inferbook.cli import text
from inferbook.sizing.cost import cost_per_million_tokens
from inferbook.sizing.speed.prediction import flat

_SHOWN = 10


def _option(o: Option) -> dict[str, Any]:
    build = {"model": o.build.model.id, "weights": o.build.format, "checkpoint": o.build.checkpoint}
    return build | {"gpu": o.offer.card.id, "gpus": o.layout.gpus, "layout": str(o.layout)}


def _choice(c: Choice, need: Need) -> dict[str, Any]:
    launch, monthly, figures = shortlist.launch(c, need), c.option.monthly_cost, flat(c.figures)
    per_million = monthly and cost_per_million_tokens(monthly, figures["output_tok_s"] or 0)
    return {
        **_option(c.option),
        **{"monthly_cost": monthly, "cost_per_million_tokens": per_million, "evidence": c.evidence, **figures},
        **{"warnings": c.warnings, "command": launch.command(), "env": dict(launch.env), "servers": c.option.servers},
    }


def as_json(ranked: Sequence[Choice], rejected: Sequence[Rejected], need: Need) -> dict[str, Any]:
    return {
        "concurrency": need.load.concurrency,
        "ranked": [_choice(choice, need) for choice in ranked],
        "rejected": [_option(r.option) | {"reason": r.reason, "evidence": r.evidence} for r in rejected],
    }


def _label(o: Option) -> str:
    return f"{o.build.model.title} {o.build.format} on {o.offer.card.id}"


def _show_rejected(rejected: Sequence[Rejected]) -> None:
    groups = defaultdict[str, dict[str, list[str]]](dict)
    for r in rejected:
        reason = r.reason + f" ({r.evidence})" * (r.evidence != "predicted")
        groups[_label(r.option)].setdefault(reason, []).append(str(r.option.layout))
    for label, reasons in groups.items():
        print(f"Rejected for {label} (predicted, unless marked):")
        text.notes(f"{', '.join(layouts)}: {reason}" for reason, layouts in reasons.items())
        print()


def show(ranked: Sequence[Choice], rejected: Sequence[Rejected], need: Need, note: str) -> None:
    _show_rejected(rejected)
    load = need.load
    shape = f"{load.concurrency:,} requests at once, of {load.input_len:,} tokens in and {load.output_len:,} out"
    if not ranked:
        print(f"Nothing serves {shape}. Allow more cards, narrower weights or --kv-dtype fp8, or ease a target.")
        return
    print(f"For {shape}:")
    lines: list[Sequence[object]] = [("#", "WHAT", "LAYOUT", "A MONTH", "TOK/S", "TTFT MS", "TPOT MS", "EVIDENCE")]
    for n, c in enumerate(ranked[:_SHOWN], 1):
        cost = f"{c.option.monthly_cost:,.0f}" if c.option.monthly_cost else "-"
        figures = (text.rounded(figure.value) if figure else "-" for figure in c.figures.values())
        lines.append((n, _label(c.option), c.option.layout, cost, *figures, c.evidence))
    text.table(lines)
    best, launch = ranked[0], shortlist.launch(ranked[0], need)
    notes = [f"{len(ranked) - _SHOWN} more meet the targets; --json lists them."] * (len(ranked) > _SHOWN)
    if (speed := best.figures["output_tok_s"]) and best.evidence == "predicted":
        notes.append(f"The first gives {text.rounded(speed.low)} to {text.rounded(speed.high)} tok/s (80% interval).")
    if (servers := best.option.servers) > 1:
        notes.append(f"Start {servers} such servers behind a proxy, each with its own port and CUDA_VISIBLE_DEVICES.")
    text.notes([*notes, *filter(None, [note]), *(f"The first: {warning}" for warning in best.warnings)])
    print("\n" + shlex.join([*(f"{name}={value}" for name, value in launch.env.items()), *launch.command()]))
