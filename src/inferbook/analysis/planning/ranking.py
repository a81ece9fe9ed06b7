"""Judge each option against a need, and rank those that meet it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from inferbook.analysis.planning.observed import Observed
from inferbook.analysis.planning.options import Option
from inferbook.errors import InputError
from inferbook.sizing import capacity
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case, DoesNotFit, Load
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.sizing.speed.waves import FIGURES, speeds
from inferbook.spec.settings import Settings

_TARGETS = {"ttft_ms": "the first token takes", "tpot_ms": "a token takes"}


@dataclass(frozen=True)
class Need:
    load: Load
    context: int  # the longest request that the server must accept
    kv_dtype: str = "auto"
    ttft_ms: float | None = None
    tpot_ms: float | None = None


@dataclass(frozen=True)
class Choice:
    option: Option
    kv_dtype: str
    max_num_seqs: int
    evidence: str
    figures: dict[str, Interval | None]
    warnings: list[str]


@dataclass(frozen=True)
class Rejected:
    option: Option
    reason: str
    evidence: str = "predicted"


def _case(option: Option, need: Need) -> Case:
    """With the settings that an experiment file gives by default, since the plan's command is made as theirs are."""
    build, x, usual = option.build, option.layout, Settings()
    serving = Serving(tp=x.tp, pp=x.pp, dp=x.dp, ep=x.ep, kv_dtype=need.kv_dtype)
    serving = replace(serving, prefix_caching=usual.prefix_caching, gpu_memory_utilization=usual.gpu_memory_utilization)
    return Case(build.model, option.offer.card, build.format, serving, need.load, need.load.concurrency)


def _lack_of_room(case: Case, need: Need) -> str | None:
    """A buyer cannot count on the top of the pool's range, so this takes the middle."""
    if not case.left.gib:
        return f"the weights take {case.left.weights_gib:.0f} of each card's {case.card.memory_gib:.0f} GiB"
    if not capacity.whole_sessions(case.model, case.serving, need.context, case.left.gib):
        return f"the KV cache cannot hold one request of {need.context:,} tokens"
    held = case.serving.dp * math.floor(case.resident(need.load.context, case.left.gib))
    return (
        f"the KV cache holds {held:,} of {need.load.concurrency:,} requests" if held < need.load.concurrency else None
    )


def _is_same_load(run: Observed, load: Load) -> bool:
    queued = (run.max_num_seqs or math.inf) * run.layout.dp < load.concurrency
    return replace(run.load, requests=None) == load and not queued


def _distance(run: Observed, case: Case) -> float:
    a, b, copies = run.load, case.load, case.serving.dp / run.layout.dp
    ratios = a.input_len / b.input_len, a.output_len / b.output_len, copies * a.concurrency / b.concurrency
    return sum(abs(math.log(ratio)) for ratio in ratios)


def _predicted(case: Case, runs: Sequence[Observed], fit: fits.Fit) -> tuple[dict[str, Interval | None], list[str]]:
    """Where the deployment was run under another load, the model's error there is taken out."""
    found = predict(case, fit)
    figures, warnings = {name: found.figure(name) for name in FIGURES}, list(found.warnings())
    warnings += dict.fromkeys(f"A run of it under another load failed: {run.failure}." for run in runs if run.failure)
    decoding = (run for run in runs if not run.failure and run.load.output_len > 1)
    if near := min(decoding, key=lambda run: _distance(run, case), default=None):
        serving = replace(case.serving, dp=near.layout.dp)
        try:
            there = speeds(
                replace(case, serving=serving, load=near.load, max_num_seqs=near.max_num_seqs), fit.constants
            )
        except DoesNotFit:
            return figures, warnings
        for name in ("output_tok_s", "tpot_ms"):  # a run's first tokens mostly wait for the burst that opens it
            if (figure := figures[name]) and (seen := getattr(near, name)):
                figures[name] = Interval(*(x * seen / getattr(there, name) for x in figure))
        shape = f"{near.load.input_len:,} in, {near.load.output_len:,} out, {near.load.concurrency:,} at once"
        shape += f" on {near.layout}"
        warnings.append(f"Its speed and time per token are scaled to a {near.evidence} run ({shape}).")
    return figures, warnings


def judge(option: Option, need: Need, observed: Sequence[Observed], fit: fits.Fit) -> Choice | Rejected:
    build = option.build
    if not build.checkpoint:
        return Rejected(option, "no such checkpoint is in the catalogue; name it by its Hugging Face id")
    if need.context > (longest := build.model.architecture.max_context) > 0:
        return Rejected(option, f"the model takes only {longest:,} tokens of context")
    try:
        case = _case(option, need)
    except InputError as error:
        return Rejected(option, str(error).rstrip("."))
    kv_dtype = capacity.kv_dtype(build.model, case.serving)
    runs = [run for run in observed if run.is_of(option, kv_dtype)]
    same = next((run for run in runs if run.layout == option.layout and _is_same_load(run, need.load)), None)
    if same and same.failure:
        return Rejected(option, f"a run under this load failed: {same.failure}", same.evidence)
    if same and same.ttft_ms and (same.tpot_ms or need.load.output_len == 1):
        figures = {name: (x := getattr(same, name)) and Interval(x, x, x) for name in FIGURES}
        choice = Choice(option, kv_dtype, same.max_num_seqs or need.load.concurrency, same.evidence, figures, [])
    elif reason := _lack_of_room(case, need):
        return Rejected(option, reason)
    else:
        # A hybrid model does not start with room for fewer sequences than it is told to run.
        sequences = min(need.load.concurrency, math.floor(case.resident(need.load.context, case.left.gib)))
        figures, warnings = _predicted(replace(case, max_num_seqs=sequences), runs, fit)
        choice = Choice(option, kv_dtype, sequences, "predicted", figures, warnings)
    for name, words in _TARGETS.items():
        if (target := getattr(need, name)) and (figure := choice.figures[name]) and figure.high > target:
            if figure.value > target:
                return Rejected(option, f"{words} {figure.value:,.1f} ms, over {target:,g}", choice.evidence)
            choice.warnings.append(f"It may miss a target: {words} up to {figure.high:,.1f} ms.")
    return choice


def rank(options: Sequence[Option], need: Need, observed: Sequence[Observed]) -> tuple[list[Choice], list[Rejected]]:
    """Cheapest first, and at one price the fastest."""

    def place(choice: Choice) -> tuple[float, float]:
        speed = choice.figures["output_tok_s"]
        return choice.option.monthly_cost or choice.option.layout.gpus, -speed.value if speed else 0

    fit = fits.load()
    judged = [judge(option, need, observed, fit) for option in options]
    return sorted((x for x in judged if isinstance(x, Choice)), key=place), [
        x for x in judged if isinstance(x, Rejected)
    ]
