"""The capacity model: how many concurrent requests fit, and how that compares with what vLLM has logged."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from inferbook.analysis import cases, labels, measured
from inferbook.analysis.results import Results
from inferbook.errors import InputError
from inferbook.sizing import answer, capacity, cards, extra_flags, layouts, models, overhead, pool, rules
from inferbook.sizing.serving import DEFAULT, Serving, parse_dtype, parse_version, version_text
from inferbook.spec.configuration import Configuration
from inferbook.store.observation import Observation, StoredRun

_STARTS, _MEMORY = "kv-startups", "kv-pools"  # the published tables that check the model
_MEMORY_GPU = "rtx-pro-6000-server"  # for the lines of kv-pools.csv that name no GPU; the editions have equal memory
_SAME_SIZE_GIB = 0.25  # one checkpoint loads a little larger when it is split
_SPLIT_COUNTS = ["gpus", "replicas", "tp", "requests", "requests_after_failure", "per_gpu_rule"]
_SPLIT_SIZES = ["lost_fraction", "weights_gib", "rule_budget_gib", "rule_request_gib"]

Row = dict[str, object]


def by_gpus(
    results: Results,
    gpu: str,
    gpu_counts: Sequence[int],
    contexts: Sequence[int],
    max_num_batched_tokens: int | None = None,
) -> pd.DataFrame:
    """Return the whole concurrent `requests` of each `context` that so many `gpus` hold, for each `model`.

    A model has the `quantization` of its headline configuration, or else of its first. All else is vLLM's default, as
    in `inferbook capacity`: `kv_dtype` and `prefix_caching` say what that comes to. The GPUs are split into the
    `replicas` of `tp` GPUs that hold the most. `weights_gib`, `kv_cache_gib` (with `_low` and `_high`) and one
    request's `request_gib` are for each GPU. `has_windows` says whether the model has sliding windows.

    `per_gpu_rule`, `textbook_rule` and `proportional_rule` are the count by the rules of thumb. The last starts from
    the tokens that vLLM logs at the configuration's `served_context`. The figures are NA where the model is not in the
    catalogue or takes less context.
    """
    defaults = Serving(card=cards.find(gpu), max_num_batched_tokens=max_num_batched_tokens)
    rows = []
    for configuration in _leading(results):
        settings = configuration.settings
        names: Row = {"model": settings.model, "title": configuration.title, "quantization": settings.weights}
        sized = _model_and_weights(configuration)
        for context, gpus in product(contexts, gpu_counts):
            row = names | {"gpus": gpus, "context": context}
            if sized and not sized[0].architecture.exceeds_context(context):
                row |= _fullest_split(*sized, defaults, gpus, context, settings.context)
            rows.append(row)
    texts = ["model", "title", "quantization", "kv_dtype"]
    counts = ["gpus", "context", "requests", "replicas", "tp", "served_context"]
    by_rules = ["per_gpu_rule", "proportional_rule", "textbook_rule"]
    sizes = ["weights_gib", "kv_cache_gib", "kv_cache_gib_low", "kv_cache_gib_high", "request_gib"]
    table = _frame(rows, texts, counts, [*by_rules, *sizes], ["prefix_caching", "has_windows"])
    return table.assign(engine_version=version_text(DEFAULT), evidence="predicted")


def _leading(results: Results) -> list[Configuration]:
    """One configuration for each model: its headline one, or else its first."""
    candidates = [
        configuration
        for experiment in results.experiments
        for configuration in experiment.configurations
        if experiment.family and not configuration.settings.power_cap_w
    ]
    by_title: dict[str, Configuration] = {}
    for configuration in sorted(candidates, key=lambda one: not one.headline):
        by_title.setdefault(configuration.title, configuration)
    return list(by_title.values())


def _model_and_weights(configuration: Configuration) -> tuple[models.Model, pool.Weights] | None:
    """The model as `inferbook capacity MODEL --quantization` finds it, which is the catalogue's checkpoint."""
    try:
        quantization = pool.parse_format(configuration.settings.weights)
        model = replace(cases.model_of(configuration), checkpoint=None).quantized(quantization)
        Serving().check(model.architecture)
        return model, pool.weights(model, quantization)
    except (InputError, ValueError):
        return None


def _fullest_split(
    model: models.Model, weights: pool.Weights, defaults: Serving, gpus: int, context: int, served_context: int
) -> Row:
    assert defaults.card
    options = layouts.options(model, weights, defaults.card, gpus, context, defaults)
    best = max(options, key=lambda option: option.sessions)
    serving, memory = replace(defaults, tp=best.tp, dp=best.copies), best.pool
    return {
        "requests": best.sessions,
        "replicas": best.copies,
        "tp": best.tp,
        "kv_dtype": capacity.kv_dtype(model, serving),
        "prefix_caching": serving.caches_prefixes(model.architecture),
        "has_windows": model.architecture.has_windows,
        "served_context": served_context,
        "per_gpu_rule": best.rule_sessions,
        "proportional_rule": rules.proportional_sessions(model, serving, context, memory.gib, served_context),
        "textbook_rule": rules.textbook_sessions(model, serving, context, memory.gib),
        "weights_gib": memory.weights_gib,
        "kv_cache_gib": memory.gib,
        "kv_cache_gib_low": memory.low_gib,
        "kv_cache_gib_high": memory.high_gib,
        "request_gib": capacity.footprint(model, serving, context).gib,
    }


def splits(
    model: str, quantization: str, gpu: str, gpu_counts: Sequence[int], context: int, kv_dtype: str = "auto"
) -> pd.DataFrame:
    """Return each way to divide so many `gpus` evenly into `replicas` with tensor parallelism over `tp` GPUs.

    `requests` are the whole concurrent requests of `context` tokens that fit. A failed GPU takes out `lost_fraction` of
    them, and leaves `requests_after_failure`. `per_gpu_rule` is the count by the users-per-GPU rule, which allows
    `rule_budget_gib` on each GPU, and charges `weights_gib` for a replica and `rule_request_gib` for a request.
    """
    found = models.find(model, pool.parse_format(quantization))
    weights = pool.weights(found, pool.parse_format(quantization))
    serving = Serving(kv_dtype=kv_dtype, card=cards.find(gpu))
    names: Row = {"model": model, "title": found.title, "kv_dtype": capacity.kv_dtype(found, serving)}
    rows = [names | row for row in _splits(found, weights, serving, gpu_counts, context)]
    return _frame(rows, [*names, "label"], _SPLIT_COUNTS, _SPLIT_SIZES).assign(evidence="predicted")


def _splits(
    model: models.Model, weights: pool.Weights, serving: Serving, gpu_counts: Sequence[int], context: int
) -> Iterator[Row]:
    assert serving.card
    for gpus in gpu_counts:
        for option in layouts.options(model, weights, serving.card, gpus, context, serving):
            yield {
                "label": str(option),
                "gpus": gpus,
                "replicas": option.copies,
                "tp": option.tp,
                "requests": option.sessions,
                "requests_after_failure": option.sessions_after_failure,
                "per_gpu_rule": option.rule_sessions,
                "lost_fraction": option.share_lost,
                "weights_gib": weights.gib,
                "rule_budget_gib": rules.card_budget_gib(serving.card),
                "rule_request_gib": rules.conversation_gib(model, replace(serving, tp=option.tp), context),
            }


def published_starts(results: Results) -> pd.DataFrame:
    """Return each server start of kv-startups.csv, with the `max_concurrency` that it logged at its `context`.

    `predicted` and `textbook_rule` are that count, given the `kv_cache_gib` per GPU that the log states. A line whose
    model or settings are not understood is left out.
    """
    rows = []
    for one in results.observations:
        if one.dataset != _STARTS or not one.context or not {"kv_cache_gib", "max_concurrency"} <= one.values.keys():
            continue
        with suppress(InputError, ValueError):
            given = (models.find(one.model or ""), _stated_serving(one), one.context, one.values["kv_cache_gib"])
            counts = {"predicted": capacity.sessions(*given), "textbook_rule": rules.textbook_sessions(*given)}
            rows.append(vars(one) | dict(one.values) | counts)
    texts = ["evidence", "source", "link", "model", "title", "engine_version", "kv_dtype", "inferred", "note"]
    figures = ["kv_cache_gib", "max_concurrency", "predicted", "textbook_rule"]
    return _frame(rows, texts, ["tp", "dcp", "draft_tokens", "context"], figures)


@dataclass(frozen=True)
class _Memory:
    """A line of kv-pools.csv as the model's input."""

    line: Observation
    model: models.Model
    serving: Serving
    card: cards.Card
    weights: pool.Weights

    @property
    def overhead_gib(self) -> float:
        """What the source's figures leave unexplained on each GPU, with our size of the weights if it gives none."""
        weights_gib = self.line.values.get("weights_gib", self.predict(overhead.FITTED).weights_gib)
        return overhead.budget_gib(self.serving, self.card) - weights_gib - self.line.values["kv_cache_gib"]

    def predict(self, constants: overhead.Constants) -> pool.Pool:
        """Return the KV cache memory that these constants predict."""
        return pool.predict(self.model, self.serving, self.card, self.weights, constants)


def _memories(results: Results) -> list[_Memory]:
    found = []
    for one in results.observations:
        if one.dataset != _MEMORY or "kv_cache_gib" not in one.values:
            continue
        with suppress(InputError, ValueError):
            model, card = models.find(one.model or ""), cards.find(one.gpu or _MEMORY_GPU)
            serving = replace(_stated_serving(one), ep=bool(one.ep), card=card)
            quantization = pool.parse_format(one.quantization or "")
            weights = pool.weights(model, quantization)
            # The catalogue took some sizes from these very logs, and a line must not be told its own answer.
            logged_gib = one.values.get("weights_gib", 0) * serving.tp * serving.pp
            if abs(logged_gib - weights.gib) < _SAME_SIZE_GIB:
                weights = pool.estimate(model, quantization)
            memory = _Memory(one, model, serving, card, weights)
            memory.predict(overhead.FITTED)  # refuses settings that the model cannot have
            found.append(memory)
    return found


def _fit(memories: Sequence[_Memory]) -> overhead.Constants:
    return overhead.fit([(overhead.terms(one.model, one.serving), one.overhead_gib) for one in memories])


def overhead_constants(results: Results) -> overhead.Constants:
    """Return the overhead's two constants in GiB, fitted to all of kv-pools.csv."""
    return _fit(_memories(results))


def published_memory(results: Results) -> pd.DataFrame:
    """Return each `kv_cache_gib` of kv-pools.csv, beside what is `predicted` from the GPU and the weights alone.

    A prediction, with its `predicted_low` and `predicted_high`, uses nothing from the line's own source: the overhead
    is fitted to the other sources, and a size of the weights that the catalogue has from it is estimated instead.
    `overhead_gib` is the memory that the source's figures leave unexplained, and `predicted_overhead_gib` is ours.
    All are GiB on each GPU. A line whose model or settings are not understood is left out.
    """
    memories = _memories(results)
    rows = []
    for memory in memories:
        one = memory.line
        ours = memory.predict(_fit([other for other in memories if other.line.source != one.source]))
        figures = {
            "kv_cache_gib": one.values["kv_cache_gib"],
            "predicted": ours.gib,
            "predicted_low": ours.low_gib,
            "predicted_high": ours.high_gib,
            "overhead_gib": memory.overhead_gib,
            "predicted_overhead_gib": ours.overhead_gib,
        }
        rows.append(vars(one) | {"gpu": memory.card.id, "label": labels.label(one)} | figures)
    texts = ["evidence", "source", "link", "model", "title", "label", "quantization", "gpu", "engine_version"]
    sizes = ["kv_cache_gib", "predicted", "predicted_low", "predicted_high", "overhead_gib", "predicted_overhead_gib"]
    return _frame(rows, [*texts, "inferred", "note"], ["tp"], ["gpu_memory_utilization", *sizes])


def _stated_serving(one: Observation) -> Serving:
    return Serving(
        tp=one.tp or 1,
        pp=one.pp or 1,
        dcp=one.dcp or 1,
        kv_dtype=parse_dtype(one.kv_dtype or "auto"),
        prefix_caching=one.prefix_caching,
        mtp_tokens=one.draft_tokens or 0,
        max_num_batched_tokens=one.max_num_batched_tokens,
        max_num_seqs=one.max_num_seqs,
        gpu_memory_utilization=one.gpu_memory_utilization,
        version=parse_version(one.engine_version) if one.engine_version else DEFAULT,
    )


def measured_starts(results: Results) -> pd.DataFrame:
    """Return the measured deployments with the `max_concurrency` that one replica logged, and two predictions of it.

    `given_memory` starts from the KV cache memory that the server had, and `from_weights` from the GPU and the weights
    alone. Either may be NA. A deployment whose model or settings are not understood is left out.
    """
    rows = []
    for one in results.observations:
        if one.stored and one.engine == "vllm" and "max_concurrency" in one.values:
            with suppress(InputError, ValueError):
                logged = {"deployment": one.deployment, "max_concurrency": one.values["max_concurrency"]}
                rows.append(logged | _per_replica(one.stored))
    table = _frame(rows, ["deployment"], [], ["max_concurrency", "given_memory", "from_weights"])
    table = table.dropna(subset=["given_memory", "from_weights"], how="all")
    return results.deployments.reset_index().merge(table, on="deployment")


def _per_replica(stored: StoredRun) -> Row:
    identity, configuration, setup = stored.run.identity, stored.configuration, measured.setup_of(stored)
    if not configuration or not setup:
        return {}
    model, card = cases.model_of(configuration), cards.by_nvml_name(identity.hardware.name)
    serving = cases.serving(setup, identity.flags, parse_version(identity.engine.version))
    serving = replace(serving, cpu=identity.hardware.kind == "cpu", card=card)
    fixed_gib = extra_flags.fixed_kv_cache_gib(identity.flags)
    memory_gib = fixed_gib or stored.start.capacity.pool_gib
    row: Row = {}
    if memory_gib:
        row["given_memory"] = capacity.sessions(model, serving, setup.context, memory_gib) / serving.dp
    if card and not fixed_gib:
        weights = cases.weights_of(model, configuration)
        predicted = answer.from_card(model, cases.as_served(model, serving), setup.context, card, weights)
        row["from_weights"] = predicted.sessions() / serving.dp
    return row


def _frame(
    rows: Sequence[Mapping[str, object]],
    texts: Sequence[str],
    counts: Sequence[str],
    figures: Sequence[str],
    flags: Sequence[str] = (),
) -> pd.DataFrame:
    """Return these columns of the rows, with the same types whether or not there are any rows."""
    dtypes = dict.fromkeys(texts, "str") | dict.fromkeys(counts, "Int64") | dict.fromkeys(figures, "float64")
    dtypes |= dict.fromkeys(flags, "boolean")
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
