"""Judge an imported run as our own are judged, as far as its file allows."""

import math
import re
from dataclasses import asdict, dataclass

from inferbook.analysis import verdict
from inferbook.analysis.validity import RunWarning
from inferbook.spec.layout import Layout
from inferbook.spec.settings import quantization_name
from inferbook.spec.workload import PREFILL
from inferbook.store.imported import Imported
from inferbook.store.observation import Observation, parallelism_columns
from inferbook.store.records import Percentiles, thin

_UNKNOWN = (
    *("key", "experiment", "configuration", "workload", "repeat", "cause", "remedy", "steady_tok_s", "power_w"),
    *("j_per_token", "cached_share", "too_long", "goodput"),
)
_RECOUNT_TOLERANCE = 0.02  # text that is tokenized again gives a slightly different count
_ENGINE_NAMES = {
    "vllm": r"vllm",
    "sglang": r"sglang",
    "llama.cpp": r"llama[._ -]?(cpp|server)",
    "tensorrt-llm": r"tensorrt[_ -]?llm|trt[_ -]?llm",
}
_SPECULATIVE_FLAG = re.compile(r"spec(?!ial)|draft|\bmtp|eagle|nextn", re.IGNORECASE)


@dataclass(frozen=True)
class Judged:
    """An imported run, with what its totals show."""

    run: Imported
    completed: int
    failed: int  # as far as the file shows
    output_tok_s: float | None
    reason: str | None
    unchecked: list[str]

    @property
    def status(self) -> verdict.Status:
        """As for a measured run."""
        return verdict.status_of(self.completed, self.failed)

    @property
    def input_tok_s(self) -> float | None:
        """Prompt tokens a second. The total includes those of failed requests, so a run with any has none."""
        return self.run.input_tokens / self.run.duration_s if self.status == "ok" and self.run.input_tokens else None


def judge(run: Imported) -> Judged:
    """Return what an imported run's totals show, counting only whole outputs."""
    requests = run.facts.requests
    short, whole_tokens, why_short = _wrong_length(run)
    errored = max(run.errored or 0, (requests or 0) - run.succeeded)
    completed = run.succeeded - short if run.output_tokens or run.is_prefill else 0

    unchecked = []
    if run.errored is None and requests is None:
        unchecked.append("failed requests")
    if why_short is None and not run.is_prefill:
        unchecked.append("answer lengths")

    reasons = []
    if errored:
        reasons.append(f"Requests that failed: {errored}.")
    if short:
        reasons.append(str(why_short))
    if not completed and not reasons:
        reasons.append("No request gave a token.")

    output_tok_s = run.output_tok_s * whole_tokens / run.output_tokens if completed and run.output_tokens else None
    failed = errored + run.succeeded - completed
    return Judged(run, completed, failed, output_tok_s, " ".join(reasons) or None, unchecked)


def _wrong_length(run: Imported) -> tuple[int, int, str | None]:
    """How many answers were cut short, the tokens of the others, and the words for it; no words if unknown."""
    wanted, lengths = run.facts.output_len, run.answer_lengths
    if run.lengths == "varied" or run.is_prefill:
        return 0, run.output_tokens, None
    if lengths and (wanted or run.one_prompt_length):
        wanted = wanted or max(lengths)  # prompts of one length ask for answers of one length
        wrong = run.succeeded - lengths.get(wanted, 0)
        return wrong, wanted * lengths.get(wanted, 0), f"Outputs that were not {wanted:,} tokens long: {wrong}."
    if not wanted:
        return 0, run.output_tokens, None
    missing = max(0, wanted * run.succeeded - run.output_tokens)
    if run.lengths == "recounted" and missing <= _RECOUNT_TOLERANCE * wanted * run.succeeded:
        return 0, run.output_tokens, None
    least = math.ceil(missing / wanted)
    return least, run.output_tokens, f"Outputs cut short: at least {least}, as {missing:,} tokens are missing."


def warnings(run: Imported) -> list[RunWarning]:
    """Return the reasons to distrust an imported run's figures."""
    found = _disagreement(run)
    if run.unfinished:
        text = f"Requests that the client's time limit ended, and whose tokens are not counted: {run.unfinished:,}."
        found.append(RunWarning("unfinished requests", text, "lowers speed"))
    return found


def _disagreement(run: Imported) -> list[RunWarning]:
    # Printed figures are rounded to two places.
    tolerance = 0.01 * (run.output_tokens + run.output_tok_s + run.duration_s)
    if not run.implied_tok_s or abs(run.output_tok_s * run.duration_s - run.output_tokens) <= tolerance:
        return []
    difference = run.output_tok_s / run.implied_tok_s - 1
    text = (
        f"The stated throughput of {run.output_tok_s:,.2f} tok/s is {abs(difference):.1%} "
        f"{'above' if difference > 0 else 'below'} the tokens over the duration, {run.implied_tok_s:,.2f} tok/s."
    )
    return [RunWarning("totals disagree", text, "may inflate speed" if difference > 0 else "lowers speed")]


def _engine(run: Imported) -> tuple[str | None, str | None, bool]:
    """Return the engine, its version, and whether only the file's name tells of the engine."""
    stated = (run.facts.engine or "").strip()
    if not stated:
        # Scripts put vllm into the name of whatever its client measured, so that word says nothing.
        named = [name for name, pattern in _ENGINE_NAMES.items() if re.search(pattern, run.file, re.IGNORECASE)]
        others = [name for name in named if name != "vllm"]
        return (others[0], None, True) if others else (None, None, False)
    for name, pattern in _ENGINE_NAMES.items():
        match = re.fullmatch(rf"(?:{pattern})(?:[ =@:/_-]*v?(?P<version>b?\d.*))?", stated, re.IGNORECASE)
        if match:
            return name, match["version"] or run.facts.engine_version, False
    return stated, run.facts.engine_version, False


def _speculative(run: Imported) -> str | None:
    flags = re.sub(r"\S+=(None|null|0|False)\b", "", run.facts.flags or "")
    speculated = run.acceptance_length or _SPECULATIVE_FLAG.search(flags)
    return run.facts.speculative or ("unknown method" if speculated else None)


def latency(judged: Judged, name: str) -> Percentiles:
    """Return a latency's percentiles in ms. They leave failed requests out, so a run with any has none."""
    stated: Percentiles = getattr(judged.run, name)
    n = judged.run.output_tokens if name == "chunk_gap_ms" else judged.completed
    kept = {f"p{p}": getattr(stated, f"p{p}") for p in (50, 90, 99) if judged.status == "ok" and not thin(n, p)}
    return Percentiles(**kept)


def observe(run: Imported) -> Observation:
    """Return an imported run as an observation."""
    facts, judged = run.facts, judge(run)
    layout = Layout.parse(facts.layout) if facts.layout else None
    if layout is None and facts.gpus == 1:
        layout = Layout()
    engine, engine_version, by_file_name = _engine(run)
    found, one_length = warnings(run), run.lengths != "varied"
    unchecked = f"The file has too little data to check {' or '.join(judged.unchecked)}." if judged.unchecked else None
    return Observation(
        evidence="published",
        source=facts.source,
        run_id=run.id,
        model=facts.model,
        checkpoint=facts.model,
        quantization=quantization_name(facts.weights),
        **parallelism_columns(layout),
        speculative=_speculative(run),
        kv_dtype=facts.kv_dtype,
        engine=engine,
        engine_version=engine_version,
        gpu=facts.gpu,
        gpus=layout.gpus if layout else facts.gpus,
        variant=facts.flags,
        workload=PREFILL if run.is_prefill else "imported",
        input_len=facts.input_len if one_length else None,
        output_len=facts.output_len if one_length else None,
        concurrency=facts.concurrency,
        requests=facts.requests,
        rate=facts.request_rate,
        status=judged.status,
        warnings=", ".join(warning.name for warning in found),
        inferred="engine" if by_file_name else None,
        deployment=run.id,
        dataset="imports",
        section=run.file,
        note=" ".join(filter(None, [judged.reason, *(warning.text for warning in found), unchecked])) or None,
        values=_values(judged),
    )


def _values(judged: Judged) -> dict[str, float]:
    run, whole = judged.run, judged.status == "ok"
    values = {
        "output_tok_s": judged.output_tok_s,
        "input_tok_s": judged.input_tok_s,
        "ttft_ms_mean": run.mean_ttft_ms if whole else None,
        "tpot_ms_mean": run.mean_tpot_ms if whole else None,
        "failed_fraction": judged.failed / (judged.failed + judged.completed) if judged.completed else 1,
        "completed_requests": judged.completed,
        "mean_input_tokens": run.input_tokens / run.succeeded if run.succeeded else None,
        "mean_output_tokens": run.output_tokens / run.succeeded if run.succeeded else None,
        "duration_s": run.duration_s,
        "acceptance_length": run.acceptance_length,
    }
    for metric, stored_as in (("ttft_ms", "ttft_ms"), ("tpot_ms", "tpot_ms"), ("itl_ms", "chunk_gap_ms")):
        percentiles = latency(judged, stored_as)
        values |= {metric: percentiles.p50, f"{metric}_p90": percentiles.p90, f"{metric}_p99": percentiles.p99}
    return {metric: value for metric, value in values.items() if value is not None}


def describe(run: Imported) -> dict[str, object]:
    """Return an imported run as the command line's JSON gives it: the keys of a measured run, and more."""
    judged = judge(run)
    found = [asdict(warning) for warning in warnings(run)]
    return dict.fromkeys(_UNKNOWN) | {
        "id": run.id,
        "evidence": run.evidence,
        "status": judged.status,
        "reason": judged.reason,
        "warnings": found,
        "doubts": found,
        "completed": judged.completed,
        "failed": judged.failed,
        "tok_s": judged.input_tok_s if run.is_prefill else judged.output_tok_s,
        "input_tok_s": judged.input_tok_s,
        "output_tok_s": judged.output_tok_s,
        **{name: latency(judged, name).model_dump() for name in verdict.LATENCIES},
        "itl_ms": latency(judged, "chunk_gap_ms").model_dump(),
        "acceptance_length": run.acceptance_length,
        "file": run.file,
        "unchecked": judged.unchecked,
        **run.facts.model_dump(),
        "speculative": _speculative(run),
        "client": run.client,
        "quantization": run.facts.weights,
        "parallelism": run.facts.layout,
    }
