"""From steps to a whole run. Requests pass in waves as large as the batch, and prompts interrupt the answers."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.step import Step, step

FIGURES = ("output_tok_s", "ttft_ms", "tpot_ms")


@dataclass(frozen=True)
class Speeds:
    """Latencies are means. An answer of one token has no time per token."""

    output_tok_s: float
    ttft_ms: float
    tpot_ms: float | None
    batch: float  # of the busiest copy
    batch_limit: Literal["concurrency", "max_num_seqs", "kv_cache"]
    time_shares: Step


class _Wave(NamedTuple):
    size: float
    spent: Step
    first_s: float  # until its first prompt is read
    prompts_s: float  # until all are
    answer_s: float  # from a request's first token to its last

    def first_tokens_s(self, n: float) -> float:
        """The sum of the times at which its first `n` requests get their first token."""
        return n * (self.first_s + (self.prompts_s - self.first_s) * n / self.size / 2)


def _wave(case: Case, k: Constants, size: float, last: bool) -> _Wave:
    """Answers of the wave before run beside this one's prompts. The last wave has to wait for its own."""
    prompt_tokens, writing = size * case.load.input_len, (case.load.output_len - 1) / case.tokens_per_step
    own = math.ceil(case.load.input_len / case.batch_tokens)
    reading = max(own, prompt_tokens / case.batch_tokens)
    steps = reading + writing if last else max(reading, own + writing)
    answers = size * writing / (steps - own) if writing else 0
    mixed, plain = step(case, k, answers, prompt_tokens / reading), step(case, k, answers, 0)
    spent = Step(*(reading * a + (steps - reading) * b for a, b in zip(mixed, plain, strict=True)))
    interrupted = min(writing, (reading - own) / (2 if last else 1))
    answer_s = interrupted * sum(mixed) + (writing - interrupted) * sum(plain)
    return _Wave(size, spent, own * sum(mixed), reading * sum(mixed), answer_s)


def _busiest(in_flight: int, copies: int, k: Constants) -> float:
    """Requests land on the copies unevenly, and the run ends when the busiest is done."""
    mean = in_flight / (used := min(copies, in_flight))
    return min(in_flight, mean + k.imbalance * math.sqrt(mean * math.log(used)))


def speeds(case: Case, k: Constants) -> Speeds:
    load = case.load
    in_flight = min(load.concurrency, load.total)
    limits: dict[Literal["concurrency", "max_num_seqs", "kv_cache"], float] = {
        "concurrency": _busiest(in_flight, case.serving.dp, k),
        "max_num_seqs": case.sequence_limit,
        "kv_cache": case.cache_limit,
    }
    limit = min(limits, key=lambda name: limits[name])
    lanes = math.pow(min(case.serving.pp, limits[limit]), k.pipeline_overlap)  # batches in work at once
    batch, waiting = limits[limit] / lanes, limits["concurrency"] / lanes
    requests = load.total * waiting / in_flight
    full = math.ceil(requests / batch - 1e-6) - 1
    wave, last = _wave(case, k, batch, last=False), _wave(case, k, requests - full * batch, last=True)
    wave_s, seconds = sum(wave.spent), full * sum(wave.spent) + sum(last.spent)

    def first_tokens_s(n: float) -> float:
        past = min(full, n // batch)
        rest, current = n - past * batch, last if past == full else wave
        before = batch * wave_s * past * (past - 1) / 2 + past * wave.first_tokens_s(batch)
        return before + rest * past * wave_s + current.first_tokens_s(rest)

    # The first requests are sent at once, and each of the others when an earlier one ends.
    followers = max(0, requests - waiting)
    ttft_s = (first_tokens_s(requests) - first_tokens_s(followers) - followers * wave.answer_s) / requests
    answer_s = (full * batch * wave.answer_s + last.size * last.answer_s) / requests
    return Speeds(
        output_tok_s=load.total * load.output_len / seconds,
        ttft_ms=1000 * max(ttft_s, min(wave.first_s, last.first_s)),
        tpot_ms=1000 * answer_s / (load.output_len - 1) if load.output_len > 1 else None,
        batch=limits[limit],
        batch_limit=limit,
        time_shares=Step(*((full * a + b) / seconds for a, b in zip(wave.spent, last.spent, strict=True))),
    )
