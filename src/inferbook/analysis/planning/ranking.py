"""Judge each option against a need, and rank those that meet it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from inferbook.analysis.accuracy import Served
from inferbook.analysis.planning.observed import NOTHING_KNOWN, Known, Observed
from inferbook.analysis.planning.options import Option
from inferbook.errors import InputError
from inferbook.sizing import capacity
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case, DoesNotFit, Load
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.sizing.speed.waves import FIGURES, speeds
from inferbook.spec.settings import Settings
from inferbook.spec.spelling import readable

_SLO_FIGURES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT"}

Figures = dict[str, Interval | None]
Cause = Literal["checkpoint", "context", "parallelism", "failure", "memory", "slo"]


@dataclass(frozen=True)
class Need:
    """The load to serve, and the SLO on TTFT and TPOT if there is one."""

    load: Load
    context: int  # the longest request that the server must accept
    kv_dtype: str = "auto"
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    routed: bool = False  # whether it is served with prefix caching, and sticky routing between replicas


@dataclass(frozen=True)
class Choice:
    """An option that meets the need, with the settings to serve it by and its throughput, TTFT and TPOT."""

    option: Option
    kv_dtype: str
    max_num_seqs: int
    evidence: str
    figures: Figures
    warnings: list[str]
    traffic: Mapping[str, Any] | None = None  # percentiles and attainment, under a rate or a trace

    @property
    def served(self) -> Served:
        """The settings on which its accuracy depends."""
        build = self.option.build
        return Served(build.model.id, build.stored_name, build.format, self.kv_dtype, None)


@dataclass(frozen=True)
class Rejected:
    """An option that does not meet the need, and why."""

    option: Option
    cause: Cause
    reason: str
    evidence: str = "predicted"
    distance: float = math.inf  # its latency over the limit, or the requests to hold over those that it holds


def _case(option: Option, need: Need) -> Case:
    """Use the defaults of an experiment file, because the plan's command is built like an experiment's."""
    layout = option.layout
    defaults = Settings()
    serving = Serving(
        tp=layout.tp,
        pp=layout.pp,
        dp=layout.dp,
        ep=layout.ep,
        kv_dtype=need.kv_dtype,
        prefix_caching=need.routed or defaults.prefix_caching,
        max_num_seqs=need.load.concurrency,
        gpu_memory_utilization=defaults.gpu_memory_utilization,
    )
    return Case(option.build.model, option.offer.card, option.build.format, serving, need.load, need.load.concurrency)


def requests_per_replica(case: Case) -> int:
    """A buyer cannot count on the top of the KV cache memory's range, so this takes the middle."""
    return math.floor(case.resident(case.load.context, case.left.gib))


def lack_of_memory(case: Case, need: Need) -> str | None:
    """Return why the load does not fit in memory, or None if it does."""
    if not case.left.high_gib:
        return f"the weights need {case.left.weights_gib:.0f} GiB on each GPU, which has {case.card.memory_gib:.0f} GiB"
    if not capacity.whole_sessions(case.model, case.serving, need.context, case.left.gib):
        possible = capacity.whole_sessions(case.model, case.serving, need.context, case.left.high_gib)
        return f"the KV cache {'may not' if possible else 'cannot'} hold one request of {need.context:,} tokens"
    held = case.serving.dp * requests_per_replica(case)
    if held < need.load.concurrency:
        return f"the KV cache holds {held:,} of {need.load.concurrency:,} requests"
    return None


def _is_same_load(run: Observed, load: Load) -> bool:
    queued = (run.max_num_seqs or math.inf) * run.server.layout.dp < load.concurrency
    return replace(run.load, requests=None) == load and not queued


def _distance(run: Observed, case: Case) -> float:
    """Return how unlike the run's load is to the case's, in lengths and in concurrency per replica."""
    replicas_ratio = case.serving.dp / run.server.layout.dp
    ratios = (
        run.load.input_len / case.load.input_len,
        run.load.output_len / case.load.output_len,
        replicas_ratio * run.load.concurrency / case.load.concurrency,
    )
    return sum(abs(math.log(ratio)) for ratio in ratios)


def _measured(run: Observed) -> Figures:
    figures: Figures = {}
    for name in FIGURES:
        value = getattr(run, name)
        figures[name] = Interval(value, value, value) if value else None
    return figures


def _predicted(case: Case, runs: Sequence[Observed], fit: fits.Fit) -> tuple[Figures, list[str]]:
    """Return figures and warnings. If the deployment was run under another load, the error there is taken out."""
    prediction = predict(case, fit)
    figures = {name: prediction.figure(name) for name in FIGURES}
    warnings = list(prediction.warnings())
    for failure in dict.fromkeys(run.failure for run in runs if run.failure):
        warnings.append(f"A run of it under another load failed: {failure}.")

    usable = [run for run in runs if not run.failure and run.load.output_len > 1]
    if not usable:
        return figures, warnings
    nearest = min(usable, key=lambda run: _distance(run, case))
    serving = replace(case.serving, dp=nearest.server.layout.dp)
    as_run = replace(case, serving=serving, load=nearest.load, max_num_seqs=nearest.max_num_seqs)
    try:
        expected = speeds(as_run, fit.constants)
    except DoesNotFit:
        return figures, warnings
    for name in ("output_tok_s", "tpot_ms"):  # a run's TTFT is mostly the wait for the burst that opens it
        figure, seen = figures[name], getattr(nearest, name)
        if figure and seen:
            figures[name] = Interval(*(value * seen / getattr(expected, name) for value in figure))
    load, parallelism = nearest.load, readable(str(nearest.server.layout))
    warnings.append(
        f"Its throughput and TPOT are scaled to match a {nearest.evidence} run on {parallelism}, with "
        f"{load.input_len:,} prompt and {load.output_len:,} output tokens at concurrency {load.concurrency:,}."
    )
    return figures, warnings


def _against_slo(choice: Choice, need: Need) -> Choice | Rejected:
    """Reject a choice that misses the SLO, and add a warning if only the end of its interval does."""
    for name, label in _SLO_FIGURES.items():
        limit, figure = getattr(need, name), choice.figures[name]
        if not limit or not figure or figure.high <= limit:
            continue
        if figure.value > limit:
            reason = f"{label} is {figure.value:,.1f} ms, above the SLO of {limit:,g} ms"
            return Rejected(choice.option, "slo", reason, choice.evidence, figure.value / limit)
        choice.warnings.append(f"It may miss the SLO: the 80% interval of its {label} reaches {figure.high:,.1f} ms.")
    return choice


def startable(option: Option, need: Need, known: Known) -> Case | Rejected:
    """Return the option as a case, or a reason other than memory why it cannot serve at all."""
    build = option.build
    architecture = build.model.architecture
    if not build.checkpoint:
        reason = f"the catalogue has no {build.format.upper()} checkpoint of {build.model.title}"
        return Rejected(option, "checkpoint", reason)
    if architecture.exceeds_context(need.context):
        return Rejected(option, "context", f"the model has a context of only {architecture.max_context:,} tokens")
    try:
        case = _case(option, need)
    except InputError as error:
        return Rejected(option, "parallelism", str(error).rstrip("."))

    if known.answers_garbage(option, capacity.kv_dtype(build.model, case.serving)):
        return Rejected(
            option, "failure", "a server of this checkpoint and KV cache type produced garbage output", "measured"
        )
    return case


def judge(option: Option, need: Need, known: Known, fit: fits.Fit) -> Choice | Rejected:
    """Return the option's figures, from a run under the same load or else predicted, or why it fails the need."""
    case = startable(option, need, known)
    if isinstance(case, Rejected):
        return case
    kv_dtype = capacity.kv_dtype(option.build.model, case.serving)
    runs = [run for run in known.runs if run.server.is_of(option, kv_dtype)]
    same = next((run for run in runs if run.server.layout == option.layout and _is_same_load(run, need.load)), None)
    if same and same.failure:
        return Rejected(option, "failure", f"a run under this load failed: {same.failure}", same.evidence)
    if same and same.ttft_ms and (same.tpot_ms or need.load.output_len == 1):
        max_num_seqs = same.max_num_seqs or need.load.concurrency
        return _against_slo(Choice(option, kv_dtype, max_num_seqs, same.evidence, _measured(same), []), need)

    lack = lack_of_memory(case, need)
    if lack:
        held = case.serving.dp * requests_per_replica(case)
        return Rejected(option, "memory", lack, distance=need.load.concurrency / held if held else math.inf)
    # A hybrid model does not start with memory for fewer sequences than it is told to run.
    max_num_seqs = min(need.load.concurrency, requests_per_replica(case))
    figures, warnings = _predicted(replace(case, max_num_seqs=max_num_seqs), runs, fit)
    return _against_slo(Choice(option, kv_dtype, max_num_seqs, "predicted", figures, warnings), need)


def _cheapest_then_fastest(choice: Choice) -> tuple[float, float]:
    cost = choice.option.monthly_cost or choice.option.layout.gpus
    throughput = choice.figures["output_tok_s"]
    return cost, -throughput.value if throughput else 0


def rank(options: Sequence[Option], need: Need, known: Known = NOTHING_KNOWN) -> tuple[list[Choice], list[Rejected]]:
    """Return the options that meet the need, and those that do not.

    Those whose accuracy is no worse come first, and within that the cheapest, and at one price the fastest.
    """
    fit = fits.load()
    verdicts = [judge(option, need, known, fit) for option in options]
    choices = [verdict for verdict in verdicts if isinstance(verdict, Choice)]
    rejected = [verdict for verdict in verdicts if isinstance(verdict, Rejected)]
    choices.sort(key=lambda choice: (known.accuracy.preference(choice.served), *_cheapest_then_fastest(choice)))
    return choices, rejected
