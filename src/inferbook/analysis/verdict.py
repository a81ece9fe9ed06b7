"""Judge one run."""

from typing import Literal

from inferbook.store.records import Run

Status = Literal["ok", "degraded", "failed"]


def completed(run: Run) -> int:
    return run.summary.completed if run.summary else 0


def failed(run: Run) -> int:
    return run.identity.workload.requests - completed(run)


def status(run: Run) -> Status:
    return "failed" if not completed(run) else "degraded" if failed(run) else "ok"


def reason(run: Run) -> str | None:
    if status(run) == "ok":
        return None
    truncated = run.summary and run.summary.truncated and f"{run.summary.truncated} answers had the wrong length."
    return " ".join(text for text in (truncated, run.error) if text) or "The client returned too few requests."


def output_tok_s(run: Run) -> float | None:
    return run.summary.output_tokens / run.summary.duration_s if run.summary and completed(run) else None


def input_tok_s(run: Run) -> float | None:
    return run.summary.input_tokens / run.summary.duration_s if run.summary and completed(run) else None


def tok_s(run: Run) -> float | None:
    """The workload's own speed: prompt tokens for prefill, generated tokens otherwise."""
    return input_tok_s(run) if run.identity.workload.is_prefill else output_tok_s(run)


def describe(run: Run) -> dict[str, object]:
    """A run as the command line's JSON gives it."""
    return {
        "id": run.id,
        "key": run.key,
        "evidence": run.evidence,
        "experiment": run.experiment,
        "configuration": run.configuration,
        "workload": run.workload,
        "repeat": run.repeat,
        "status": status(run),
        "reason": reason(run),
        "completed": completed(run),
        "failed": failed(run),
        "input_tok_s": input_tok_s(run),
        "output_tok_s": output_tok_s(run),
    }
