"""From steps to a whole run. Requests pass in waves as large as the batch, and prefill interrupts decoding.

A `Schedule` counts the steps of a run and holds no fitted constant, so a fit makes each point's only once.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from inferbook.sizing.speed.case import Case
from inferbook.sizing.speed.constants import Constants
from inferbook.sizing.speed.step import Demand, Step, passes, seconds

FIGURES = ("output_tok_s", "ttft_ms", "tpot_ms")
BatchLimit = Literal["concurrency", "max_num_seqs", "kv_cache"]

# A run's first requests arrive all at once, and later ones drift apart: after DRIFT_WAVES waves, half of the way
# to bunches of the batch to the power STEADY_BUNCH. These were chosen by comparing with the published TTFTs.
DRIFT_WAVES, STEADY_BUNCH = 30, 0.3
MOST_STEPS_BEHIND = 1.3  # a bunch ends as it began, a step at a time, so its followers come spread out
_TOKENIZING_US = 2  # for each prompt token


@dataclass(frozen=True)
class Speeds:
    """The output throughput and mean latencies of a run. An output of one token has no TPOT."""

    output_tok_s: float
    ttft_ms: float
    tpot_ms: float | None
    batch: float  # of one replica
    batch_limit: BatchLimit
    time_shares: Step  # fractions of the whole run


class Counts(NamedTuple):
    """How often something happens: for each output token of the run, and within the mean TTFT and TPOT."""

    run: float
    ttft: float
    tpot: float


@dataclass(frozen=True)
class Schedule:
    """The passes through the model that make up a run, and the times that requests spend outside the engine."""

    passes: list[tuple[Demand, Counts]]
    outside: Counts
    batch: float
    batch_limit: BatchLimit


class _Wave(NamedTuple):
    size: float
    decoding: float  # requests, in a mean step
    mixed_steps: float  # those that also prefill
    plain_steps: float
    own_steps: float  # that one prompt takes
    follower_mixed: float  # steps until the first token of a request that follows another
    follower_plain: float
    decode_mixed: float  # steps from a request's first token to its last
    decode_plain: float

    def opening_steps(self, count: float) -> float:
        """The mixed steps until their first token, summed over the first `count` requests that arrive at once."""
        return count * (self.own_steps + (self.mixed_steps - self.own_steps) * count / self.size / 2)


def _wave(case: Case, size: float, bunch: float, last: bool) -> _Wave:
    """Count a wave's steps. The wave before decodes during its prefill; the last must also decode alone."""
    prompt_steps = case.load.prefilled / case.serving.batch_tokens
    own_steps = math.ceil(prompt_steps)
    decode_steps = (case.load.output_len - 1) / case.tokens_per_step
    bunch = min(size, max(bunch, size / (1 + decode_steps)))  # with few steps, many prompts arrive in each
    bunch_steps = max(own_steps, bunch * prompt_steps)
    mixed_steps = bunch_steps * size / bunch

    behind_others = min(MOST_STEPS_BEHIND, (bunch_steps - own_steps) / 2)
    follower_mixed = max(own_steps + behind_others, mixed_steps - decode_steps)
    in_progress = min(1, max(0, size - 1), decode_steps)  # the step that is running when a request arrives
    steps = mixed_steps + decode_steps if last else max(mixed_steps, follower_mixed + in_progress + decode_steps)
    interrupted = min(decode_steps, (mixed_steps - own_steps) / 2 if last else mixed_steps - follower_mixed)
    return _Wave(
        size=size,
        decoding=size * decode_steps / (steps - own_steps) if decode_steps else 0,
        mixed_steps=mixed_steps,
        plain_steps=steps - mixed_steps,
        own_steps=own_steps,
        follower_mixed=follower_mixed,
        follower_plain=min(in_progress, steps - mixed_steps),
        decode_mixed=interrupted,
        decode_plain=decode_steps - interrupted,
    )


def schedule(case: Case) -> Schedule:
    """Count the steps of a whole run, by following one batch of one replica. The replicas are evenly loaded."""
    load = case.load
    in_flight = min(load.concurrency, load.total)
    limits: dict[BatchLimit, float] = {
        "concurrency": max(1, in_flight / case.serving.dp),
        "max_num_seqs": case.serving.sequences,
        "kv_cache": case.cache_limit,
    }
    limit = min(limits, key=lambda name: limits[name])
    stages = min(case.serving.pp, limits[limit])  # each works on a batch of its own
    batch = limits[limit] / stages
    opening = limits["concurrency"] / stages  # these are sent at once, and each of the others when one ends
    requests = load.total * opening / in_flight

    full_waves = math.ceil(requests / batch - 1e-6) - 1
    bunch = math.pow(batch, STEADY_BUNCH + (1 - STEADY_BUNCH) / (1 + full_waves / DRIFT_WAVES))
    wave = _wave(case, batch, bunch, last=False)
    last = _wave(case, requests - full_waves * batch, bunch, last=True)

    opening_waves = min(full_waves, opening // batch)
    rest = opening - opening_waves * batch  # the opening requests that do not fill a wave
    rest_in_last = rest if opening_waves == full_waves else 0
    followers = max(0, requests - opening)
    followers_in_last = min(followers, last.size - rest_in_last)
    # The whole waves that requests wait through in the queue, summed over the requests.
    queued = opening_waves * (batch * (opening_waves - 1) / 2 + rest) + followers * (opening / batch - 1)

    opening_steps = opening_waves * wave.opening_steps(batch) + wave.opening_steps(rest - rest_in_last)
    output_tokens, gaps = load.total * load.output_len, requests * max(1, load.output_len - 1)
    found = []
    for one, times, first_steps, following, waited in (
        (wave, full_waves, opening_steps, followers - followers_in_last, queued),
        (last, 1, last.opening_steps(rest_in_last), followers_in_last, 0),
    ):
        mixed = Counts(
            run=times * one.mixed_steps / output_tokens,
            ttft=(first_steps + following * one.follower_mixed + waited * one.mixed_steps) / requests,
            tpot=times * one.size * one.decode_mixed / gaps,
        )
        plain = Counts(
            run=times * one.plain_steps / output_tokens,
            ttft=(following * one.follower_plain + waited * one.plain_steps) / requests,
            tpot=times * one.size * one.decode_plain / gaps,
        )
        for counts, prompt_tokens in ((mixed, one.size * load.prefilled / one.mixed_steps), (plain, 0)):
            if counts.run:
                for repeats, demand in passes(case, one.decoding, prompt_tokens, stages):
                    found.append((demand, Counts(*(repeats * count for count in counts))))
    outside = Counts(run=(full_waves + 1) / output_tokens, ttft=1 + queued / requests, tpot=0)
    return Schedule(found, outside, limits[limit], limit)


def outside_s(input_len: float, constants: Constants) -> float:
    """Return the seconds that a request spends outside the engine's steps: in HTTP, the tokenizer and the client."""
    return constants.request_ms / 1e3 + input_len * _TOKENIZING_US / 1e6


def speeds(case: Case, constants: Constants) -> Speeds:
    """Return the throughput and mean latencies of a whole run."""
    planned = schedule(case)
    timed = [(seconds(demand, constants), counts) for demand, counts in planned.passes]
    timed.append((Step(0, 0, 0, 0, outside_s(case.load.input_len, constants)), planned.outside))
    per_token = [sum(step[part] * counts.run for step, counts in timed) for part in range(len(Step._fields))]
    tpot_s = sum(sum(step) * counts.tpot for step, counts in timed)
    return Speeds(
        output_tok_s=1 / sum(per_token),
        ttft_ms=1000 * sum(sum(step) * counts.ttft for step, counts in timed),
        tpot_ms=1000 * tpot_s if case.load.output_len > 1 else None,
        batch=planned.batch,
        batch_limit=planned.batch_limit,
        time_shares=Step(*(part / sum(per_token) for part in per_token)),
    )
