"""vLLM's scheduler: continuous batching with chunked prefill, first come first served, and preemption by recompute."""

import heapq
import math
from collections import deque
from collections.abc import Sequence
from itertools import count

from inferbook.sizing.simulation.deployment import Scheduler
from inferbook.sizing.simulation.kv_cache import KvCache
from inferbook.sizing.simulation.steps import Batch
from inferbook.sizing.simulation.traffic import Request

# Steps that only decode are taken at once, until the requests have grown by this fraction or by this many tokens.
_MOST_GROWTH, _LEAST_STRIDE = 0.06, 32


class Replica:
    """One engine's queue, running requests and KV cache. A step is first planned, and then taken."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.cache = KvCache(scheduler)
        self._scheduler = scheduler
        self._order = count()  # breaks ties in the heaps
        self._coming: list[tuple[float, int, Request]] = []  # by the time at which they reach the scheduler
        self._waiting: deque[Request] = deque()
        self._running: dict[Request, None] = {}  # in the order of admission
        self._prefilling: list[Request] = []
        self._ends: list[tuple[int, int, Request]] = []  # the decoding requests, by their last step
        self._context = 0.0  # their tokens
        self._steps = 0
        self._chunks: list[tuple[Request, int]] = []  # the prompt tokens of the planned step

    def send(self, request: Request) -> None:
        """Let a request arrive at its time."""
        reaches_s = request.arrival_s + self._scheduler.outside_s(request.input_len)
        heapq.heappush(self._coming, (reaches_s, next(self._order), request))

    @property
    def next_arrival_s(self) -> float:
        """When the next request reaches the scheduler. Infinite if none does, or if it would only join a queue."""
        return self._coming[0][0] if self._coming and not self._waiting else math.inf

    def plan(self, now_s: float) -> Batch | None:
        """Choose the next step's batch from the requests that have arrived by `now_s`. None if there is no work."""
        scheduler = self._scheduler
        while self._coming and self._coming[0][0] <= now_s:
            self._waiting.append(heapq.heappop(self._coming)[2])
        preempted = False
        while len(self._running) > 1 and self._growth() > self.cache.free:
            self._preempt()
            preempted = True

        decoding = len(self._ends)
        budget = max(0, scheduler.batch_tokens - decoding * (1 + scheduler.draft_tokens))
        self._chunks = []
        prompt_tokens, positions = 0, 0.0
        while prompt_tokens < budget:
            if len(self._chunks) == len(self._prefilling) and (preempted or not self._admit(now_s)):
                break
            request = self._prefilling[len(self._chunks)]
            tokens = min(budget - prompt_tokens, request.input_len + request.generated - request.computed)
            self._chunks.append((request, tokens))
            prompt_tokens += tokens
            positions += tokens * (request.computed + tokens / 2)
        if not self._running:
            return None
        context = self._context / decoding if decoding else 0
        return Batch(decoding, context, prompt_tokens, positions / prompt_tokens if prompt_tokens else 0)

    def alike_steps(self) -> int:
        """Return how many steps like the planned one can follow each other, if no request arrives."""
        if self._chunks:
            return 1
        steps = min(self._ends[0][0] - self._steps, max(_LEAST_STRIDE, _MOST_GROWTH * self._context / len(self._ends)))
        if steps * self._growth() > self.cache.free:
            steps = self.cache.free / self._growth()
        return max(1, int(steps))

    def take(self, steps: int, end_s: float) -> None:
        """Take the planned step so many times. The last ends at `end_s`."""
        per_step = self._scheduler.tokens_per_step
        self._steps += steps
        grown = steps * per_step * len(self._ends)
        self._context += grown
        self.cache.grow(grown)
        while self._ends and self._ends[0][0] <= self._steps:
            request = heapq.heappop(self._ends)[2]
            self._finish(request, self._stop_decoding(request), end_s)
        for request, tokens in self._chunks:
            request.computed += tokens
            if request.computed < request.input_len + request.generated:
                continue
            self._prefilling.remove(request)
            request.generated += 1
            if request.first_token_s is None:
                request.first_token_s = end_s
            if request.generated >= request.output_len:
                self._finish(request, request.computed, end_s)
                continue
            request.decoding_since = self._steps
            self._context += request.computed
            last_step = self._steps + math.ceil((request.output_len - request.generated) / per_step)
            heapq.heappush(self._ends, (last_step, next(self._order), request))

    def _growth(self) -> float:
        """The blocks that one step's output tokens take."""
        return len(self._ends) * self._scheduler.tokens_per_step * self._scheduler.blocks_per_token

    def _admit(self, now_s: float) -> bool:
        if not self._waiting or len(self._running) >= self._scheduler.max_num_seqs:
            return False
        request = self._waiting[0]
        hit = self.cache.admit(request)
        if hit is None:
            return False
        self._waiting.popleft()
        request.computed = hit
        if request.scheduled_s is None:
            request.scheduled_s, request.cached = max(now_s, request.arrival_s), hit
        self._running[request] = None
        self._prefilling.append(request)
        return True

    def _preempt(self) -> None:
        """Send the newest running request back to the head of the queue."""
        request, _ = self._running.popitem()
        if request.decoding_since is None:
            self._prefilling.remove(request)
            self.cache.release(request, request.input_len + request.generated, request.computed)
        else:
            self._ends = [end for end in self._ends if end[2] is not request]
            heapq.heapify(self._ends)
            length = self._stop_decoding(request)
            request.generated += int(length - request.computed)
            self.cache.release(request, length, length)
        request.preemptions += 1
        self._waiting.appendleft(request)

    def _stop_decoding(self, request: Request) -> float:
        """Return the tokens that the request holds."""
        length = request.computed + (self._steps - (request.decoding_since or 0)) * self._scheduler.tokens_per_step
        request.decoding_since = None
        self._context -= length
        return length

    def _finish(self, request: Request, length: float, now_s: float) -> None:
        request.last_token_s = now_s
        del self._running[request]
        self.cache.release(request, length, length)
        if request.follower:
            request.follower.arrival_s = now_s + request.follower.pause_s
            self.send(request.follower)


def run(replicas: Sequence[Replica], scheduler: Scheduler, speed: float) -> None:
    """Serve all that was sent to replicas that take their steps together. The slowest sets each step's time."""
    now_s = planned_s = 0.0
    while True:
        busy, next_arrival_s = [], math.inf
        for replica in replicas:
            if batch := replica.plan(planned_s):
                busy.append((replica, batch))
            next_arrival_s = min(next_arrival_s, replica.next_arrival_s)
        if not busy:
            if next_arrival_s == math.inf:
                return
            now_s = planned_s = max(now_s, next_arrival_s)
            continue

        if len(busy) == 1:
            replica, batch = busy[0]
            step_s, steps = scheduler.step_s(batch, 1) / speed, replica.alike_steps()
        else:
            step_s = _slowest_s([batch for _, batch in busy], scheduler) / speed
            steps = min(replica.alike_steps() for replica, _ in busy)
        lead_s = step_s if scheduler.schedules_ahead else 0
        if next_arrival_s < now_s + steps * step_s - lead_s:
            steps = max(1, math.ceil((next_arrival_s + lead_s - now_s) / step_s))
        now_s += steps * step_s
        planned_s = now_s - lead_s
        for replica, _ in busy:
            replica.take(steps, now_s)


def _slowest_s(batches: Sequence[Batch], scheduler: Scheduler) -> float:
    sizes = [max(1, batch.decoding + batch.prompt_tokens) for batch in batches]
    largest = max(sizes)
    return scheduler.step_s(batches[sizes.index(largest)], sum(sizes) / largest)
