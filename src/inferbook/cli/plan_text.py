"""A plan for a terminal, or as JSON."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inferbook.analysis.accuracy import Records
from inferbook.analysis.planning import shortlist
from inferbook.analysis.planning.options import Option
from inferbook.analysis.planning.ranking import Choice, Need, Rejected
from inferbook.cli import sizing_options, text
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.plan_load import Asked
from inferbook.sizing.cost import cost_per_million_tokens
from inferbook.sizing.speed.prediction import flat
from inferbook.texts import counted, money

_MOST_SHOWN = 10
_CAUSES = {
    "memory": "for lack of GPU memory",
    "slo": "for missing the SLO",
    "checkpoint": "for lack of a checkpoint",
    "context": "for too short a context",
    "parallelism": "because the model cannot be split that way",
    "failure": "because a run of them failed",
}
_LEGEND = (
    "tpN and ppN split one replica over N GPUs, by tensor or pipeline parallelism. dpN is N data-parallel replicas in "
    "one vLLM server, replicasN is N separate servers, and ep is expert parallelism."
)


@dataclass(frozen=True)
class PriceOrigin:
    """Where the prices are from. Those that the user gives have no currency sign."""

    note: str = "Costs are in the currency of the prices that you gave."
    currency: str = ""


@dataclass(frozen=True)
class Plan:
    """What was asked, and the answer."""

    asked: Asked
    ranked: Sequence[Choice]
    rejected: Sequence[Rejected]
    records: Records
    prices: PriceOrigin
    unsimulated: int = 0  # candidates that would rank below all of `ranked`


def as_json(plan: Plan) -> dict[str, Any]:
    """Return the plan as `plan --json` prints it."""
    need = plan.asked.need
    return {
        "concurrency": None if plan.asked.demand else need.load.concurrency,
        "ranked": [_choice_json(one, need) | {"accuracy": _accuracy_json(one, plan.records)} for one in plan.ranked],
        "rejected": [
            _option_json(item.option) | {"reason": item.reason, "evidence": item.evidence} for item in plan.rejected
        ],
        "unsimulated": plan.unsimulated,
        "notes": list(plan.asked.notes),
    }


def _option_json(option: Option) -> dict[str, Any]:
    return with_new_names(
        {
            "model": option.build.model.id,
            "weights": option.build.format,
            "checkpoint": option.build.checkpoint,
            "scheme": option.build.model.scheme,
            "gpu": option.offer.card.id,
            "gpus": option.layout.gpus,
            "layout": option.parallelism,
        }
    )


def _choice_json(choice: Choice, need: Need) -> dict[str, Any]:
    launch = shortlist.launch(choice, need)
    figures = flat(choice.figures)
    monthly_cost = choice.option.monthly_cost
    tok_s = figures["output_tok_s"]
    per_million = cost_per_million_tokens(monthly_cost, tok_s) if monthly_cost and tok_s else None
    return {
        **_option_json(choice.option),
        "monthly_cost": monthly_cost,
        "cost_per_million_tokens": per_million,
        "kv_dtype": choice.kv_dtype,
        "evidence": choice.evidence,
        **figures,
        **(choice.traffic or {}),
        "warnings": choice.warnings,
        "command": launch.command(),
        "env": dict(launch.env),
        "servers": choice.option.servers,
    }


def _accuracy_json(choice: Choice, records: Records) -> dict[str, Any] | None:
    record = records.find(choice.served)
    if not record:
        return None
    figures = {name: getattr(record, name) for name in ("accuracy", "base", "kept", "low", "high", "items", "verdict")}
    return figures | {"tasks": record.tasks, "evidence": record.origin.evidence, "source": record.origin.source}


def show(plan: Plan, list_rejected: bool) -> None:
    """Print the answer, then the ranking and what was rejected, and last the command that serves the best choice."""
    ranked, records = plan.ranked, plan.records
    if not ranked:
        print(f"No candidate can serve {plan.asked.description}.", *_remedies(plan.rejected))
        text.notes([*_nearest_miss(plan.rejected), _LEGEND, *plan.asked.notes])
        _show_rejected(plan.rejected, list_rejected)
        return

    best = ranked[0].option
    cost = f", for {money(best.monthly_cost, plan.prices.currency)} a month" if best.monthly_cost else ""
    gpus = counted(best.layout.gpus, "GPU")
    print(f"Use {gpus}: {_label(best)} as {best.parallelism}{cost} ({ranked[0].evidence}).")
    print(f"\nRanked by {_order(plan)}, for {plan.asked.description}:")
    lines: list[Sequence[object]] = [
        ("#", "DEPLOYMENT", "PARALLELISM", "COST PER MONTH", *_figures(ranked[0]), "EVIDENCE", "ACCURACY VS BF16")
    ]
    for place, choice in enumerate(ranked[:_MOST_SHOWN], 1):
        option = choice.option
        cost = money(option.monthly_cost, plan.prices.currency) if option.monthly_cost else "-"
        kept = records.brief(choice.served)
        lines.append(
            (place, _label(option), option.parallelism, cost, *_figures(choice).values(), choice.evidence, kept)
        )
    text.table(lines)
    text.notes([*_notes(plan), *_accuracy_notes(ranked, records)])
    _show_rejected(plan.rejected, list_rejected)

    launch = shortlist.launch(ranked[0], plan.asked.need)
    variables = [f"{name}={value}" for name, value in launch.env.items()]
    print("\nTo serve #1:")
    print(shlex.join(variables + launch.command()))


def _order(plan: Plan) -> str:
    """Name what decides the ranking. Accuracy is left out if it sets no candidate apart."""
    by_accuracy = len({plan.records.preference(choice.served) for choice in plan.ranked}) > 1
    keys = ["accuracy against BF16"] if by_accuracy else []
    keys.append("cost" if plan.ranked[0].option.monthly_cost else "the number of GPUs")
    keys.append("latency" if plan.asked.demand else "throughput")
    return ", then ".join(keys)


def _figures(choice: Choice) -> dict[str, str]:
    """Return a choice's figures under their headings."""
    means = [text.rounded(figure.value) if figure else "-" for figure in choice.figures.values()]
    if not choice.traffic:
        return dict(zip(("OUTPUT TOK/S", "TTFT (ms)", "TPOT (ms)"), means, strict=True))
    cells = {}
    for name in ("ttft", "tpot"):
        values = {at: choice.traffic[f"{name}_ms_p{at}"] for at in (50, 95, 99)}
        cells[f"{name.upper()} p50/p95/p99 (ms)"] = text.percentiles(values) if values[50] else "-"
    attainment = choice.traffic["slo_attainment"]
    return cells if attainment is None else cells | {"SLO ATTAINMENT": f"{attainment:.1%}"}


def _nearest_miss(rejected: Sequence[Rejected]) -> list[str]:
    """Name the candidate that is nearest to the SLO, or else to having enough memory."""
    near = [item for item in rejected if item.cause in ("slo", "memory")]
    if not near:
        return []
    item = min(near, key=lambda item: (item.cause != "slo", item.distance, -item.option.layout.tp))
    return [f"The nearest miss is {_label(item.option)} as {item.option.parallelism}: {item.reason}."]


def _remedies(rejected: Sequence[Rejected]) -> list[str]:
    """Return advice for each cause that rejected something, and for no other."""
    return list(dict.fromkeys(filter(None, map(_remedy, rejected))))


def _remedy(item: Rejected) -> str | None:
    model = item.option.build.model
    match item.cause:
        case "checkpoint":
            listed = f", or choose --quantization {' or '.join(model.checkpoints)}" if model.checkpoints else ""
            return f"A checkpoint is missing: {item.reason}. Name one by its Hugging Face id or folder{listed}."
        case "context":
            return (
                f"{model.title} has a context of only {model.architecture.max_context:,} tokens. Shorten the requests."
            )
        case "memory":
            return "For more KV cache memory, allow more GPUs, a smaller quantization or --kv-dtype fp8."
        case "slo":
            return "To meet the SLO, allow more or faster GPUs, or relax its limits."
        case "failure":
            return "`inferbook runs` shows the stored runs that failed."
    return None


def _label(option: Option) -> str:
    model = option.build.model
    quantization = " ".join(filter(None, [option.build.format, model.scheme]))
    return f"{model.title} {quantization} on {option.offer.card.id}"


def _show_rejected(rejected: Sequence[Rejected], each: bool) -> None:
    if rejected and not each:
        counts = Counter(item.cause for item in rejected).most_common()
        causes = ", ".join(f"{count} {_CAUSES[cause]}" for cause, count in counts)
        if len(counts) == 1:
            causes = f"all {_CAUSES[counts[0][0]]}"
        print(f"\nRejected {counted(len(rejected), 'candidate')}: {causes}. --rejected lists them.")
        return
    groups = defaultdict[str, dict[str, list[str]]](dict)
    for item in rejected:
        reason = item.reason if item.evidence == "predicted" else f"{item.reason} ({item.evidence})"
        groups[_label(item.option)].setdefault(reason, []).append(item.option.parallelism)
    for label, reasons in groups.items():
        print(f"\nRejected for {label} (predicted, unless marked):")
        text.notes(f"{', '.join(layouts)}: {reason}" for reason, layouts in reasons.items())


def _notes(plan: Plan) -> list[str]:
    ranked = plan.ranked
    best = ranked[0]
    notes = [_LEGEND, *plan.asked.notes]
    if plan.unsimulated:
        notes.append(
            f"The simulation skipped {counted(plan.unsimulated, 'lower-ranked candidate')}. Raise --top to add more."
        )
    if len(ranked) > _MOST_SHOWN:
        notes.append(f"These are the best {_MOST_SHOWN} of {len(ranked)} that qualify; --json lists them all.")
    if best.option.monthly_cost:
        notes.append(plan.prices.note)
    checkpoint = sizing_options.checkpoint_text(best.option.build.model)
    notes.append(f"#1: It serves {checkpoint}, with the KV cache in {best.kv_dtype}.")
    throughput = best.figures["output_tok_s"]
    if throughput and best.evidence == "predicted" and not best.traffic:
        interval = f"{text.rounded(throughput.low)} to {text.rounded(throughput.high)} tok/s"
        notes.append(f"#1: The 80% interval of its throughput is {interval}.")
    servers = best.option.servers
    if servers > 1:
        proxy = "sticky router" if best.option.routed else "proxy"
        notes.append(f"#1: Start {servers} servers behind a {proxy}, each with its own port and CUDA_VISIBLE_DEVICES.")
    return notes + [f"#1: {warning}" for warning in best.warnings]


def _accuracy_notes(ranked: Sequence[Choice], records: Records) -> list[str]:
    """Say what the best choice keeps, and why the cheapest is not the best."""
    costs = [choice.option.monthly_cost or choice.option.layout.gpus for choice in ranked]
    notes = []
    for index in dict.fromkeys([0, costs.index(min(costs))]):
        choice = ranked[index]
        record = records.find(choice.served)
        lead = f"#{index + 1}, {_label(choice.option)} as {choice.option.parallelism}, costs less." if index else "#1:"
        source = f" Source: {record.origin.source}." if record and record.verdict else ""
        notes.append(f"{lead} {records.statement(choice.served)}{source}")
    return notes
