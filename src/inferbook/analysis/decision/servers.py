"""The best configuration of each server for the traffic, and how much more traffic it takes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from inferbook.analysis.accuracy import Records
from inferbook.analysis.planning import options, simulated
from inferbook.analysis.planning.observed import Known
from inferbook.analysis.planning.options import Build, Option
from inferbook.analysis.planning.ranking import Rejected
from inferbook.analysis.planning.simulated import BRIEF, Demand, Result, Setup
from inferbook.errors import InputError
from inferbook.sizing import cards, pool
from inferbook.sizing.simulation import Traffic
from inferbook.sizing.speed import fit as fits
from inferbook.spec.decision import Offer, Question, Server
from inferbook.spec.layout import Layout
from inferbook.store.observation import Observation

MOST_HEADROOM = 16
_PRECISION = 1.1  # the ratio between the multiples that met and missed, at which the search ends
_HOPELESS = 0.3  # a shortfall in a brief simulation that a full one does not make up
_LEAST_CONTEXT = 8192


@dataclass(frozen=True)
class Sizing:
    """A server's best configuration. `headroom` is the multiple of the traffic up to which it meets the SLOs."""

    setup: Setup
    outcome: Result
    headroom: float
    met_if_slower: bool  # at the slow end of the speed model's 80% interval
    met_if_faster: bool
    records: Records

    @property
    def nearness(self) -> tuple[float, float]:
        """Larger for the server that comes nearer to meeting the SLOs."""
        return self.headroom, -self.outcome.pressure

    @property
    def warnings(self) -> list[str]:
        """Reasons to trust its figures less."""
        return self.setup.warnings(self.outcome)

    @property
    def accuracy_kept(self) -> float | None:
        """Its accuracy over BF16's, or None if that is not on record."""
        record = self.records.find(self.setup.served)
        if self.setup.served.unquantized:
            return 1.0
        return record.kept if record else None

    @property
    def accuracy_is_unclear(self) -> bool:
        """Whether it was graded on too few items to tell if it is worse than BF16."""
        record = self.records.find(self.setup.served)
        return record is not None and record.verdict == "unclear"

    @property
    def accuracy_cell(self) -> str:
        """The accuracy that it keeps, in a few words."""
        return self.records.brief(self.setup.served)

    @property
    def accuracy_statement(self) -> str:
        """The same in sentences."""
        return self.records.statement(self.setup.served)

    @property
    def accuracy_source(self) -> Observation | None:
        """The figure behind those sentences."""
        record = self.records.find(self.setup.served)
        return record.origin if record and not self.setup.served.unquantized else None


def memory_gib(offer: Offer) -> float:
    """Return the memory of all an option's GPUs."""
    return offer.gpus * cards.find(offer.gpu).memory_gib if isinstance(offer, Server) else 0


@contextmanager
def _about(question: Question, *key: str | int) -> Iterator[None]:
    """Give an error the place in the file that caused it."""
    try:
        yield
    except InputError as error:
        question.source.fail(key, str(error).replace("--quantization", "`quantizations`"))


def _builds(question: Question) -> list[Build]:
    formats = []
    for name in question.quantizations:
        try:
            formats.append(pool.parse_format(name))
        except ValueError as problem:
            question.source.fail(("quantizations",), f"'{name}' {problem}")
    found: dict[str, Build] = {}
    for index, name in enumerate(question.models):
        with _about(question, "models", index):
            found |= {build.checkpoint: build for build in options.builds(name, formats) if build.checkpoint}
    if not found:
        question.source.fail(("quantizations",), "the catalogue has no such checkpoint of these models. Add another.")
    return list(found.values())


def _demand(question: Question, build: Build) -> Demand:
    """The lengths are means, so unless the file says otherwise a server must accept twice the longest."""
    loads = {}
    for name, load in question.traffic.items():
        stated = load.model_dump(include={"input_len", "output_len", "ttft_ms", "tpot_ms"})
        loads[name] = Traffic(rate=load.requests_per_s, cached_len=load.cached_len or 0, sessions=load.users, **stated)
    longest = max(load.input_len + load.output_len for load in question.traffic.values())
    roomy = max(_LEAST_CONTEXT, 1024 * math.ceil(2 * longest / 1024))
    context = question.context or max(longest, min(roomy, build.model.architecture.max_context or roomy))
    attainments = {name: load.attainment or 0 for name, load in question.traffic.items()}
    return Demand(loads, attainments, context, question.kv_dtype)


def _layouts(gpus: int, split: str) -> list[Layout]:
    """Return as many replicas as fit, each on one GPU or `split` over a power of two."""
    return [Layout(dp=gpus // size, **{split: size}) for size in (1, 2, 4, 8, 16) if size <= gpus]  # type: ignore[arg-type]


def size_all(question: Question, known: Known) -> dict[str, tuple[Sizing | None, str | None]]:
    """Return each server's sizing, if any model starts on it, and why it misses the SLOs, if it does."""
    builds, fit = _builds(question), fits.load()
    hardware = {}
    for name, offer in question.options.items():
        if isinstance(offer, Server):
            with _about(question, "options", name, "gpu"):
                hardware[name] = cards.find(offer.gpu), offer.gpus

    sized: dict[tuple[str, int], tuple[Sizing | None, str | None]] = {}
    for card, gpus in hardware.values():
        if (card.id, gpus) in sized:  # another quote for the same server
            continue
        for split in ("tp", "pp"):  # pipeline parallelism only where nothing else starts
            candidates = [
                Option(build, options.Offer(card, None), layout) for build in builds for layout in _layouts(gpus, split)
            ]
            prepared = [simulated.prepare(one, _demand(question, one.build), known, fit) for one in candidates]
            setups = [one for one in prepared if isinstance(one, Setup)]
            if setups:
                sizing = _size(setups, known.accuracy)
                sized[card.id, gpus] = sizing, sizing.outcome.miss
                break
            sized.setdefault((card.id, gpus), (None, _why_none([one for one in prepared if isinstance(one, Rejected)])))
    return {name: sized[card.id, gpus] for name, (card, gpus) in hardware.items()}


def _why_none(rejected: Sequence[Rejected]) -> str:
    """Give the reason of the smallest checkpoint on the most GPUs, which came nearest to starting."""

    def weights_gib(item: Rejected) -> float:
        build, layout = item.option.build, item.option.layout
        return pool.weights(build.model, build.format).gib / layout.tp

    nearest = min(rejected, key=lambda item: (item.cause != "memory", weights_gib(item)))
    build = nearest.option.build
    return f"no model starts on it; for {build.model.title} {build.format.upper()}, {nearest.reason}"


def _size(setups: Sequence[Setup], records: Records) -> Sizing:
    setup, outcome, rivals = _first_that_meets(setups, records)
    headroom = _headroom(setup, 1, outcome.met)
    for rival in rivals:  # the lowest latency need not be the most capacity
        beyond = max(headroom, 1 / MOST_HEADROOM) * _PRECISION
        if beyond < MOST_HEADROOM and rival.serve(beyond, requests=BRIEF).met and rival.serve(beyond).met:
            setup, outcome, headroom = rival, rival.serve(), _headroom(rival, beyond, True)
    slow, fast = setup.deployment.speed_interval
    if_slower = outcome.met and setup.serve(speed=slow).met
    if_faster = outcome.met or setup.serve(speed=fast).met
    return Sizing(setup, outcome, headroom, if_slower, if_faster, records)


def _first_that_meets(setups: Sequence[Setup], records: Records) -> tuple[Setup, Result, list[Setup]]:
    """Return the setup of the lowest latency that meets the SLOs, or else comes nearest, with its result.

    Those whose accuracy is no worse than BF16's come first. The list has the others that may have more headroom.
    """
    briefly = sorted(((one, one.serve(requests=BRIEF)) for one in setups), key=lambda pair: pair[1].pressure)
    hopeful = [one for one, result in briefly if result.shortfall < _HOPELESS]
    hopeful.sort(key=lambda one: records.preference(one.served))
    for index, setup in enumerate(hopeful):
        outcome = setup.serve()
        if outcome.met:
            preference = records.preference(setup.served)
            return setup, outcome, [one for one in hopeful[index + 1 :] if records.preference(one.served) == preference]
    nearest = briefly[0][0]
    return nearest, nearest.serve(), []


def _headroom(setup: Setup, tried: float, met: bool) -> float:
    """Return the largest multiple of the traffic that was seen to meet the SLOs, or 0. `tried` is `met` or not."""
    low, high = (tried, math.inf) if met else (0, tried)
    while not low or high / low > _PRECISION:
        if low >= MOST_HEADROOM or high <= 1 / MOST_HEADROOM:
            break
        multiple = math.sqrt(low * high) if low else high / 2
        if high == math.inf:
            multiple = min(2 * low, MOST_HEADROOM)
        if setup.serve(multiple).met:
            low = multiple
        else:
            high = multiple
    return low
