"""What the calculator's script needs to know about each model: KV cache sizes, and the times of engine steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from inferbook.analysis import cases
from inferbook.analysis.results import Results
from inferbook.errors import InputError
from inferbook.sizing import capacity, cost, models, pool
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed import step, waves, work
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.constants import Constants
from inferbook.spec.layout import Layout
from inferbook.store.scrub import anonymous

# The ways to place one replica, as `plan` tries them.
REPLICAS = (
    Layout(),
    *(Layout(tp=size) for size in (2, 4, 8)),
    *(Layout(pp=size) for size in (2, 4, 8)),
    *(Layout(dp=size, ep=True) for size in (2, 4, 8)),
)
_KV_DTYPES = ("bf16", "fp8")
# The script interpolates linearly between these points.
_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)  # of a step that only decodes
_MIXED_BATCHES = (0, 32, 256, 1024)  # of a step that also prefills a chunk of prompt tokens
_CHUNKS = (1, 8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
_CACHE_BATCHES, _LENGTHS = (1, 3, 6, 12, 1024), (1, 1024, 2048, 8192, 2**20)  # for attention, which has few bends


def calculator_data(results: Results, card: Card) -> dict[str, Any]:
    """Return the script's data for the experiments' models on this GPU. Step times are in microseconds."""
    fit, defaults = fits.load(), Serving(card=card)
    return {
        "hoursPerMonth": cost.HOURS_PER_MONTH,
        "grid": {
            "batches": _BATCHES,
            "mixedBatches": _MIXED_BATCHES,
            "chunks": _CHUNKS,
            "cacheBatches": _CACHE_BATCHES,
            "lengths": _LENGTHS,
        },
        "engine": {
            "batchTokens": defaults.batch_tokens,
            "sequences": defaults.sequences,
            "bunch": waves.STEADY_BUNCH,
            "stepsBehind": waves.MOST_STEPS_BEHIND,
            "pipelineStall": fit.constants.pipeline_stall,
            "outsideSeconds": [waves.outside_s(length, fit.constants) for length in _LENGTHS],
        },
        "replicas": {str(one): {"gpus": one.gpus, "tp": one.tp, "pp": one.pp, "dp": one.dp} for one in REPLICAS},
        # A local checkpoint's id is its path.
        "models": {
            anonymous(model.id): {"title": title} | _model(model, quantizations, card, fit.constants)
            for title, model, quantizations in _models(results)
        },
    }


def _models(results: Results) -> Iterator[tuple[str, Model, list[Format]]]:
    """Each model that can be sized, with its title and the quantizations of the experiments and the catalogue."""
    by_title, catalogue = defaultdict(list), models.known()
    for experiment in results.experiments:
        for configuration in experiment.configurations:
            if experiment.family and not configuration.settings.power_cap_w:
                by_title[configuration.title].append(configuration)
    for title, configurations in sorted(by_title.items(), key=lambda item: item[0].lower()):
        for configuration in reversed(configurations):
            with suppress(InputError):
                model = cases.model_of(configuration)
                # The experiment names one checkpoint, which must not stand for the other quantizations.
                model = catalogue.get(model.id, model)
                used = {*(one.settings.weights for one in configurations), *model.checkpoints}
                pool.weights(model, "bf16")  # refuses a model whose parameters cannot be counted
                yield title, model, [name for name in pool.FORMATS if name in used] or ["bf16"]
                break


def _model(model: Model, quantizations: Sequence[Format], card: Card, constants: Constants) -> dict[str, Any]:
    servings = dict(_servings(model, card))
    checkpoints = {name: model.quantized(name) for name in quantizations}
    unsplit = {name: serving for name, serving in servings.items() if serving.pp == 1}  # a stage's steps are one GPU's
    found: dict[str, Any] = {}
    for name, checkpoint in checkpoints.items():
        weights = pool.weights(checkpoint, name)
        pools = {replica: pool.predict(checkpoint, serving, card, weights) for replica, serving in servings.items()}
        found[name] = {
            "kvDtype": capacity.kv_dtype(checkpoint, servings["1gpu"]),
            "pools": {
                replica: [int(gib * 2**30) for gib in (left.gib, left.low_gib, left.high_gib)]
                for replica, left in pools.items()
            },
            "steps": {
                replica: _steps(Case(checkpoint, card, name, serving, Load(1, 1, 1)), constants)
                for replica, serving in unsplit.items()
                if pools[replica].high_gib or replica == "1gpu"
            },
        }
    footprints: dict[str, Any] = defaultdict(dict)
    attention: dict[int, Any] = defaultdict(dict)
    for (replica, plain), dtype in product(servings.items(), _KV_DTYPES):
        serving = replace(plain, kv_dtype=dtype)
        running = replace(serving, prefix_caching=False, max_num_batched_tokens=1)  # as in Case.resident
        footprints[replica][dtype] = {"reserved": _footprint(model, serving), "running": _footprint(model, running)}
        if serving.gpus == serving.tp:
            case = Case(model, card, quantizations[0], serving, Load(1, 1, 1))
            attention[serving.tp][dtype] = _attention(case, constants)
    return {
        "launchMicroseconds": work.layer_counts(model).launches * constants.launch_us,
        "longest": model.architecture.max_context,
        "prefixCaching": servings["1gpu"].caches_prefixes(model.architecture),
        "quantizations": found,
        "footprints": footprints,
        "attention": attention,
    }


def _servings(model: Model, card: Card) -> Iterator[tuple[str, Serving]]:
    """vLLM's defaults for each kind of replica that the model allows."""
    for layout in REPLICAS:
        serving = Serving(tp=layout.tp, pp=layout.pp, dp=layout.dp, ep=layout.ep, card=card)
        with suppress(InputError):
            serving.check(model.architecture)
            if model.has_experts or not layout.ep:
                yield str(layout), serving


def _footprint(model: Model, serving: Serving) -> list[object]:
    """A block's bytes, and for each kind of layer group: its count, a page's tokens, most tokens kept, fixed pages."""
    footprint = capacity.footprint(model, serving, 1)
    groups = Counter(page.rule(serving) for page in footprint.pages)
    return [footprint.block_bytes, *([count, *rule] for rule, count in groups.items())]


def _microseconds(case: Case, constants: Constants, steps: Sequence[tuple[int, int, step.Mix]]) -> Any:
    """An array with the time of each step, given as its decoding requests, its prompt tokens and their attention."""
    constants = replace(constants, launch_us=0)  # launching kernels overlaps the whole step, so the script adds it last
    demands = [step.passes(case, batch, chunk, mix=mix)[0][1] for batch, chunk, mix in steps]
    return 1e6 * sum(step.seconds(step.Demand(*np.array(demands, dtype=float).T), constants))


def _steps(case: Case, constants: Constants) -> dict[str, object]:
    """The steps without their attention, which does not depend on the quantization."""
    mix = step.Mix([], [], case.serving.dp)
    sizes = [*product(_BATCHES, [0]), *product(_MIXED_BATCHES, _CHUNKS)]
    times = _microseconds(case, constants, [(batch, chunk, mix) for batch, chunk in sizes]).round().astype(int)
    decode, mixed = np.split(times, [len(_BATCHES)])
    return {"decode": decode.tolist(), "mixed": mixed.reshape(len(_MIXED_BATCHES), -1).tolist()}


def _attention(case: Case, constants: Constants) -> dict[str, object]:
    """What attention adds to a step by the length of the context: for a decoding batch, and for a whole chunk."""
    model, serving, chunk = case.model, case.serving, case.serving.batch_tokens
    mixes = [step.Mix([], [], 1)]
    for length in _LENGTHS:
        mixes.append(step.Mix(work.attention(model, serving, length), work.attention(model, serving, length, True), 1))
    sizes = [(0, chunk), *product(_CACHE_BATCHES, [0])]
    times = _microseconds(case, constants, [(*size, mix) for size, mix in product(sizes, mixes)])
    times = times.reshape(len(sizes), -1)
    prefill, *decode = (times[:, 1:] - times[:, :1]).round().astype(int).tolist()
    return {"prefill": prefill, "decode": decode}
