"""A whole answer to "how many sessions?": the figure, where its pool came from, and what to beware of."""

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
    model: Model
    serving: Serving
    context: int
    pool_gib: float
    pool_from: str  # "given", "log" or "predicted"
    predicted: pool.Pool | None = None
    weights: pool.Weights | None = None
    remarks: tuple[str, ...] = ()

    def sessions(self, pool_gib: float | None = None) -> float:
        return capacity.sessions(
            self.model, self.serving, self.context, self.pool_gib if pool_gib is None else pool_gib
        )

    def _notes(self) -> Iterator[str]:
        yield from self.remarks
        if not self.pool_gib:
            yield "No memory is left for the cache. Use more GPUs for each copy, or narrower weights."
        elif self.sessions() < self.serving.dp:
            yield "A copy holds less than one session, so vLLM will refuse to start with this context."
        if self.pool_gib and self.model.architecture.has_windows:
            yield (
                "vLLM charges each session's windows for a whole batch, so more sessions than this can stay in memory. "
                "A smaller --max-num-batched-tokens raises the figure."
            )
        if self.context > (longest := self.model.architecture.max_context) > 0:
            yield f"The model's config allows only {longest:,} tokens of context."
        if self.serving.version > NEWEST:
            yield f"The rules are those of vLLM {version_text(NEWEST)}, the newest that was read."
        if self.predicted and self.serving.version >= (0, 34):
            yield "From 0.34 vLLM sizes the pool after warm-up. The prediction was checked on earlier releases only."

    def as_json(self) -> dict[str, Any]:
        s, one = self.serving, capacity.footprint(self.model, self.serving, self.context)
        answer = {
            "sessions": self.sessions(),
            "sessions_per_copy": self.sessions() / s.dp,
            "session_gib": one.gib,
            "context": self.context,
            "kv_pool_gib": self.pool_gib,
            "kv_pool_from": self.pool_from,
        }
        if p := self.predicted:
            answer |= {"sessions_low": self.sessions(p.low_gib), "sessions_high": self.sessions(p.high_gib)}
            answer |= {"kv_pool_gib_low": p.low_gib, "kv_pool_gib_high": p.high_gib, "weights_gib": p.weights_gib}
        return answer | {
            **{"tp": s.tp, "pp": s.pp, "dp": s.dp, "kv_dtype": capacity.kv_dtype(self.model, s)},
            "prefix_caching": s.caches_prefixes(self.model.architecture),
            "max_num_batched_tokens": s.batch_tokens,
            "vllm_version": version_text(s.version),
            "evidence": "predicted",
            "notes": list(self._notes()),
        }


def from_card(model: Model, serving: Serving, context: int, card: Card, weights: pool.Weights) -> Answer:
    serving = replace(serving, card=card)
    serving.check(model.architecture)
    left = pool.predict(model, serving, card, weights)
    return Answer(model, serving, context, left.gib, "predicted", left, weights)


def _serving(settings: Mapping[str, Any]) -> Serving:
    types: dict[str, Any] = {}
    for key in ("kv_dtype", "state_dtype"):
        try:
            types[key] = parse_dtype(settings.get(key, "auto"))
        except ValueError as problem:
            raise InputError(f"The log's {key} '{settings[key]}' {problem}") from None
    return Serving(**{**settings, **types})


def _logged_pool_gib(model: Model, log: StartupLog, s: Serving) -> float:
    """An excerpt may lack the pool's own line."""
    if log.pool_gib is not None:
        return max(0, log.pool_gib)
    if log.blocks:
        return log.blocks * capacity.footprint(model, s, 1).block_bytes / 2**30
    if log.max_concurrency and log.context:
        return log.max_concurrency * capacity.footprint(model, s, log.context).gib
    cause = (
        f"That start failed: {log.failure}." if log.failure else "Give the log of a vLLM server from its first line."
    )
    raise InputError(f"The log states no size of the KV cache. {cause}")


def from_log(model: Model, log: StartupLog, context: int | None, given: Mapping[str, Any]) -> Answer:
    """`given` holds fields of Serving. They fill what the log leaves out, and replace what it says."""
    serving, as_started = _serving({**log.settings, **given}), _serving({**given, **log.settings})
    if (serving.tp, serving.pp) != (as_started.tp, as_started.pp):
        raise InputError(f"The log's pool holds only for its own split: tp {as_started.tp}, pp {as_started.pp}.")
    pool_gib, remarks = _logged_pool_gib(model, log, as_started), []
    if not (context := context or log.context):
        raise InputError("The log states no context length. Give --context.")
    if log.failure:
        remarks.append(f"That start failed: {log.failure}.")
    if log.speculation and not log.speculation.endswith(("mtp", "ngram", "suffix")):
        remarks.append(f"The cache of the {log.speculation} draft model is not counted, so fewer sessions fit.")
    if log.max_concurrency and log.context and log.pool_gib is not None:
        ours = capacity.sessions(model, replace(as_started, dp=1), log.context, pool_gib)
        remarks.append(f"At {log.context:,} tokens the log says {log.max_concurrency:.2f} a copy, and we {ours:.2f}.")
        if abs(ours - log.max_concurrency) > 0.01 * ours + 0.005:
            remarks.append("They differ: check the model, and whether a GPU that the log omits has a smaller pool.")
    return Answer(model, serving, context, pool_gib, "log", remarks=tuple(remarks))
