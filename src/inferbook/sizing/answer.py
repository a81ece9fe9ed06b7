"""The result of `capacity`: how many requests fit, where the KV cache memory's size came from, and the caveats."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from inferbook.errors import InputError
from inferbook.sizing import capacity, pool
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Model
from inferbook.sizing.serving import NEWEST, Serving, parse_dtype, version_text
from inferbook.sizing.startup_log import StartupLog


@dataclass(frozen=True)
class Answer:
    """The capacity of one deployment for requests of `context` tokens, given `pool_gib` of KV cache per GPU."""

    model: Model
    serving: Serving
    context: int
    pool_gib: float
    pool_from: str  # "given", "log" or "predicted"
    predicted: pool.Pool | None = None
    weights: pool.Weights | None = None
    remarks: tuple[str, ...] = ()

    def sessions(self, pool_gib: float | None = None) -> float:
        """Return the concurrent requests over all replicas, in this KV cache memory or else in `pool_gib` per GPU."""
        if pool_gib is None:
            pool_gib = self.pool_gib
        return capacity.sessions(self.model, self.serving, self.context, pool_gib)

    def _fit_notes(self) -> Iterator[str]:
        """A prediction rules a start out only if the top of its range does too."""
        least_gib = most_gib = self.pool_gib
        if self.predicted:
            least_gib, most_gib = self.predicted.low_gib, self.predicted.high_gib
        if not most_gib:
            yield "No memory is left for the KV cache. Use more GPUs for each replica, or a smaller quantization."
        elif self.sessions(most_gib) < self.serving.dp:
            yield "A replica holds less than one request, so vLLM will refuse to start with this context."
        elif self.sessions(least_gib) < self.serving.dp:
            yield "vLLM may refuse to start with this context: the likely range begins below one request per replica."

    def _table_notes(self) -> Iterator[str]:
        if not self.weights:
            return
        if not self.weights.table_gib:
            on_gpus = self.serving.version < pool.TABLE_IN_HOST_MEMORY
            if on_gpus and self.model.keys.values.get("ple_layer_ids") and self.weights.evidence == "predicted":
                yield "This release keeps the model's n-gram table on the GPUs. It is not counted: give --weights-gib."
            return
        table = f"the model's n-gram table of {self.weights.table_gib:.1f} GiB"
        if not pool.table_on_gpus_gib(self.serving, self.weights):
            yield f"This assumes that {table} is in host memory, as it is by default in this release."
            return
        yield (
            f"This assumes that {table} is on the GPUs, as it is before vLLM "
            f"{version_text(pool.TABLE_IN_HOST_MEMORY)}. If your build offloads it (VLLM_PLE_CPU_OFFLOAD=1), give "
            f"--weights-gib {self.weights.gib:.1f} in place of --quantization."
        )
        yield (
            "It also assumes a warm compile cache. In one published log, such a model with a cold cache had tens of "
            "GiB less KV cache memory than predicted, and the cause is not known."
        )

    def _notes(self) -> Iterator[str]:
        architecture = self.model.architecture
        yield from self.remarks
        yield from self._fit_notes()
        yield from self._table_notes()
        if self.predicted and self.serving.dp > 1 and not self.serving.ep and self.model.has_experts:
            yield (
                "These replicas are separate servers, each with all the experts. "
                "vLLM's --data-parallel-size spreads the experts instead: for that, add --ep."
            )
        if self.pool_gib and architecture.has_windows:
            yield (
                "This model has sliding windows. vLLM counts a whole batch of tokens for each request's window, so "
                "more requests than this can stay in memory. A smaller --max-num-batched-tokens raises the figure."
            )
        if architecture.exceeds_context(self.context):
            yield f"The model's config allows only {architecture.max_context:,} tokens of context."
        if self.serving.version > NEWEST:
            yield f"This uses the rules of vLLM {version_text(NEWEST)}, the newest release that inferbook knows."
        if self.predicted and self.serving.version >= (0, 34):
            yield "From 0.34, vLLM sizes the KV cache after warm-up. Only earlier releases were checked."

    def as_json(self) -> dict[str, Any]:
        """Return the figures, the settings and the notes of `capacity --json`."""
        serving = self.serving
        figures = {
            "sessions": self.sessions(),
            "sessions_per_copy": self.sessions() / serving.dp,
            "session_gib": capacity.footprint(self.model, serving, self.context).gib,
            "context": self.context,
            "kv_pool_gib": self.pool_gib,
            "kv_pool_from": self.pool_from,
        }
        if self.predicted:
            figures |= {
                "sessions_low": self.sessions(self.predicted.low_gib),
                "sessions_high": self.sessions(self.predicted.high_gib),
                "kv_pool_gib_low": self.predicted.low_gib,
                "kv_pool_gib_high": self.predicted.high_gib,
                "weights_gib": self.predicted.weights_gib,
                "overhead_gib": self.predicted.overhead_gib,
                "max_num_seqs": serving.sequences,
            }
        return figures | {
            "checkpoint": self.model.checkpoint,
            "scheme": self.model.scheme,
            "tp": serving.tp,
            "pp": serving.pp,
            "dp": serving.dp,
            "kv_dtype": capacity.kv_dtype(self.model, serving),
            "prefix_caching": serving.caches_prefixes(self.model.architecture),
            "max_num_batched_tokens": serving.batch_tokens,
            "vllm_version": version_text(serving.version),
            "evidence": "predicted",
            "notes": list(self._notes()),
        }


def from_card(model: Model, serving: Serving, context: int, card: Card, weights: pool.Weights) -> Answer:
    """Return the capacity of the KV cache memory that these weights are predicted to leave on this GPU."""
    serving = replace(serving, card=card)
    serving.check(model.architecture)
    predicted = pool.predict(model, serving, card, weights)
    return Answer(model, serving, context, predicted.gib, "predicted", predicted, weights)


def _serving(settings: Mapping[str, Any]) -> Serving:
    types: dict[str, Any] = {}
    for key in ("kv_dtype", "state_dtype"):
        try:
            types[key] = parse_dtype(settings.get(key, "auto"))
        except ValueError as problem:
            raise InputError(f"The log's {key} '{settings[key]}' {problem}") from None
    return Serving(**{**settings, **types})


def _logged_pool_gib(model: Model, log: StartupLog, serving: Serving) -> float:
    """Return the KV cache memory per GPU. An excerpt may lack that line, and then other figures imply it."""
    if log.pool_gib is not None:
        return max(0, log.pool_gib)
    if log.blocks:
        return log.blocks * capacity.footprint(model, serving, 1).block_bytes / 2**30
    if log.max_concurrency and log.context:
        return log.max_concurrency * capacity.footprint(model, serving, log.context).gib
    if log.failure:
        raise InputError(f"The log states no size of the KV cache. That start failed: {log.failure}.")
    raise InputError("The log states no size of the KV cache. Give the log of a vLLM server from its first line.")


def from_log(model: Model, log: StartupLog, context: int | None, given: Mapping[str, Any]) -> Answer:
    """Return the capacity of the KV cache memory that a vLLM log states.

    `given` holds fields of Serving. They fill what the log leaves out, and replace what it says.
    """
    serving = _serving({**log.settings, **given})
    as_started = _serving({**given, **log.settings})
    if (serving.tp, serving.pp) != (as_started.tp, as_started.pp):
        raise InputError(
            f"The log's KV cache memory is valid only for its own parallelism: tp {as_started.tp}, pp {as_started.pp}."
        )
    pool_gib = _logged_pool_gib(model, log, as_started)
    context = context or log.context
    if not context:
        raise InputError("The log states no context length. Give --context.")
    return Answer(model, serving, context, pool_gib, "log", remarks=tuple(_remarks(model, log, as_started, pool_gib)))


def _remarks(model: Model, log: StartupLog, as_started: Serving, pool_gib: float) -> Iterator[str]:
    if log.failure:
        yield f"That start failed: {log.failure}."
    if log.speculation and not log.speculation.endswith(("mtp", "ngram", "suffix")):
        yield f"The KV cache of the {log.speculation} draft model is not counted, so fewer requests fit."
    if log.max_concurrency and log.context and log.pool_gib is not None:
        ours = capacity.sessions(model, replace(as_started, dp=1), log.context, pool_gib)
        yield (
            f"At {log.context:,} tokens, the log gives a maximum concurrency of {log.max_concurrency:.2f} per "
            f"replica, and inferbook calculates {ours:.2f}."
        )
        if abs(ours - log.max_concurrency) > 0.01 * ours + 0.005:  # 1%, and the log's rounding
            yield "These differ. Check the model, and whether a GPU that the log omits has less KV cache memory."
