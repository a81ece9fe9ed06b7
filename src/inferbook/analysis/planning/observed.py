"""The results table as evidence for a plan: this project's own runs, and imported ones that say enough."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from inferbook import project
from inferbook.analysis import evidence, measured, problems, validity
from inferbook.analysis.accuracy import Records
from inferbook.analysis.metrics import METRICS
from inferbook.analysis.planning.options import Build, Option
from inferbook.sizing import cards, catalogue
from inferbook.sizing.cards import Card
from inferbook.sizing.serving import parse_dtype
from inferbook.sizing.speed.case import Load
from inferbook.spec.layout import Layout
from inferbook.store import published
from inferbook.store.folder import Store
from inferbook.store.observation import Observation
from inferbook.store.records import Run


@dataclass(frozen=True)
class Server:
    """What served a run, in a plan's terms."""

    model: str
    format: str | None
    card: Card
    layout: Layout
    kv_dtype: str | None

    def is_like(self, option: Option, kv_dtype: str) -> bool:
        """Return whether it had this option's checkpoint, GPU and KV cache type, in whatever parallelism."""
        return self.card.id == option.offer.card.id and self.kv_dtype in (None, kv_dtype) and self._serves(option.build)

    def is_of(self, option: Option, kv_dtype: str) -> bool:
        """Return whether it was this option, or one of its replicas."""
        one_replica = option.layout if option.layout.ep else replace(option.layout, dp=1)
        return self.layout in (option.server_layout, one_replica) and self.is_like(option, kv_dtype)

    def _serves(self, build: Build) -> bool:
        name = catalogue.plain(self.model)
        if name == catalogue.plain(build.stored_name):
            return True
        return self.format == build.format and name in map(catalogue.plain, build.model.names)


@dataclass(frozen=True)
class Observed:
    """The mean over the repeats of one deployment under one load, in the speed model's terms. Latencies are medians."""

    evidence: str
    server: Server
    max_num_seqs: int | None
    load: Load
    failure: str | None
    output_tok_s: float | None
    ttft_ms: float | None
    tpot_ms: float | None


@dataclass(frozen=True)
class Known:
    """What a plan learns from stored runs and published figures. The newest and most trusted come first."""

    runs: Sequence[Observed]
    garbage: Sequence[tuple[Server, bool]]  # for each sanity check, whether the server failed it
    accuracy: Records

    def answers_garbage(self, option: Option, kv_dtype: str) -> bool:
        """Return whether the newest check failed: of this option, or else of the same in another parallelism."""
        own = [failed for server, failed in self.garbage if server.is_of(option, kv_dtype)]
        alike = [failed for server, failed in self.garbage if server.is_like(option, kv_dtype)]
        return (own or alike or [False])[0]


NOTHING_KNOWN = Known([], [], Records([]))


def collect(stores: Sequence[Store], quality_table: Path, tolerance: float) -> Known:
    """Return what these folders and a table of published accuracies tell a plan.

    `tolerance` is the loss of accuracy that passes, as a fraction.
    """
    runs = evidence.newest(evidence.stored_runs(stores))
    observations = evidence.as_stored(runs[::-1], measured.sources(runs))
    graded = list(observations)
    if quality_table.is_file():
        lines = [one for _, one in published.read_table(quality_table, METRICS)]
        graded += evidence.in_our_terms(lines)
    return _known(observations, _imports_of_vllm(stores), Records(graded, tolerance))


def of_observations(observations: Sequence[Observation], tolerance: float) -> Known:
    """Return what a results table that is already loaded tells a plan."""
    imports = [one for one in observations if one.dataset == "imports" and one.engine == "vllm"]
    return _known([one for one in observations if one.stored], imports, Records(observations, tolerance))


def _known(stored: Sequence[Observation], imports: Sequence[Observation], accuracy: Records) -> Known:
    gpus = cards.known()
    by_key = defaultdict(list)
    garbage = []
    for one in sorted(stored, key=lambda one: _stored(one).stored_at, reverse=True):
        run, server = _stored(one), _server(one, gpus)
        if server and one.workload:
            by_key[run.key, one.source].append(one)
        if server and run.sanity:
            garbage.append((server, validity.answers_garbage(run)))
    series = [*by_key.values(), *([one] for one in imports if one.status == "ok" and not one.warnings)]
    found = [_observed(repeats, gpus) for repeats in series]
    return Known([one for one in found if one], garbage, accuracy)


def of_project(results: Path | None, tolerance: float) -> Known:
    """Return what the folder `results` and the project's tracked results tell. Outside a project, ours stand in."""
    root = project.find() or project.TEMPLATE
    folders = [results, root / project.SHIPPED]
    return collect([Store(folder) for folder in folders if folder], root / project.PUBLISHED / "quality.csv", tolerance)


def _imports_of_vllm(stores: Sequence[Store]) -> list[Observation]:
    """A plan is for vLLM. An import that names no engine counts only if vLLM's own client made it."""
    by_other_clients = {run.id for store in stores for run in store.imports() if run.client}
    return [
        one
        for one in evidence.imported(stores)
        if one.engine == "vllm" or (one.engine is None and one.run_id not in by_other_clients)
    ]


def _stored(one: Observation) -> Run:
    assert one.stored
    return one.stored.run


def _server(one: Observation, gpus: Mapping[str, Card]) -> Server | None:
    """None for a server of a kind that no plan proposes, or of which too little is known."""
    card = gpus.get(one.gpu or "")
    if not (card and one.checkpoint and one.parallelism) or one.engine not in (None, "vllm"):
        return None
    layout = Layout.parse(one.parallelism)
    if one.speculative not in (None, "none") or layout.routed or one.random_weights:
        return None
    try:
        kv_dtype = parse_dtype(one.kv_dtype or "auto")
    except ValueError:  # a KV cache type that sizing does not know
        return None
    quantization = None if one.stored else one.quantization  # our own runs count for their very checkpoint alone
    return Server(one.checkpoint, quantization, card, layout, None if kv_dtype == "auto" else kv_dtype)


def _observed(repeats: Sequence[Observation], gpus: Mapping[str, Card]) -> Observed | None:
    """None for runs that the speed model cannot stand in for, or whose figures cannot be trusted."""
    first = repeats[0]
    server = _server(first, gpus)
    if not (server and first.input_len and first.output_len and first.concurrency):
        return None
    closed_loop = first.workload_kind in (None, "random") and not first.rate
    full_power = (first.power_cap_w or server.card.power_w) >= server.card.power_w
    found = problems.find(repeats)
    if not (closed_loop and full_power) or any(warning.disqualifies for _, warning in found.warnings):
        return None
    requests = first.requests or round(first.values["completed_requests"])
    return Observed(
        evidence=first.evidence,
        server=server,
        max_num_seqs=first.max_num_seqs or None,
        load=Load(first.input_len, first.output_len, min(first.concurrency, requests), requests),
        failure=found.failures[0].cause if found.failures else None,
        output_tok_s=_mean(repeats, "output_tok_s"),
        ttft_ms=_mean(repeats, "ttft_ms"),
        tpot_ms=_mean(repeats, "tpot_ms"),
    )


def _mean(repeats: Sequence[Observation], metric: str) -> float | None:
    values = [one.values[metric] for one in repeats if one.values.get(metric)]
    return fmean(values) if values else None
