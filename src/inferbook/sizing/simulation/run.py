"""Send loads to a deployment, for long enough to see a steady state or a growing queue."""

import math
from collections.abc import Sequence

from inferbook.errors import InputError
from inferbook.sizing import checks
from inferbook.sizing.simulation import outcome, replica, traffic
from inferbook.sizing.simulation.deployment import Deployment, Scheduler
from inferbook.sizing.simulation.outcome import Outcome
from inferbook.sizing.simulation.routing import Router
from inferbook.sizing.simulation.traffic import Request, Traffic
from inferbook.sizing.speed.case import DoesNotFit

REQUESTS = 2000
MOST_REQUESTS = 100_000  # that rates may send beside a trace
_MOST_DOUBLINGS = 4  # of a simulation whose batches are still growing
_LEAST_OF_A_LOAD = 100  # requests, however small its share
_MOST_PRELOADED = 20_000  # sessions
_COUNTED = (0.2, 0.9)  # the part of the time whose arrivals count: the rest warms up, and keeps up the load
_MOST_BACKLOG = 0.02  # the fraction of the arrivals that a stable server may fall behind by

Span = tuple[float, float]  # from and until, in seconds


def simulate(
    deployment: Deployment, loads: Sequence[Traffic], seed: int = 0, speed: float = 1, requests: int = REQUESTS
) -> Outcome:
    """Return what the loads get when the deployment serves them all at once.

    Every step takes its predicted time over `speed`: a calibration, or an end of `deployment.speed_interval`. Rates
    send about so many `requests` together, or more until a steady state is reached; beside a trace, they last as long
    as it does. Raises DoesNotFit if a load has no request that the model and the KV cache can take.
    """
    scheduler = deployment.scheduler
    for load in loads:
        context = load.needed_context
        if context > scheduler.max_context:
            raise DoesNotFit(f"A request has {context:,} tokens, and the context holds only {scheduler.max_context:,}.")
        if not scheduler.holds(context):
            raise DoesNotFit(
                f"{deployment.model.title} in {deployment.format} does not fit: its weights leave no KV cache for a "
                f"request of {context:,} tokens. Split it over more GPUs, or use a smaller quantization."
            )
    return on_scheduler(scheduler, loads, seed, speed, requests)


def on_scheduler(
    scheduler: Scheduler, loads: Sequence[Traffic], seed: int = 0, speed: float = 1, requests: int = REQUESTS
) -> Outcome:
    """As `simulate`, for replicas whose limits and step times are given."""
    checks.positive(speed=speed, requests=requests, loads=len(loads))
    rates = [load.rate for load in loads if load.rate]
    if len(rates) < len(loads):
        return _replay(scheduler, loads, seed, speed)

    seconds = max(requests / sum(rates), min(_LEAST_OF_A_LOAD / min(rates), 4 * requests / sum(rates)))
    for _ in range(_MOST_DOUBLINGS + 1):
        sent = _serve(scheduler, loads, seconds, seed, speed)
        window = _COUNTED[0] * seconds, _COUNTED[1] * seconds
        settled = not _grows(_in_flight(sent), window)
        if settled or _grows(_queued(sent), window):
            break
        seconds *= 2
    counted = [request for request in sent if window[0] <= request.arrival_s < window[1]]
    if not settled:  # an overloaded server is at its limit until it has served them all
        window = _whole_run(sent)
    return _summary(loads, sent, counted, window, stable=settled)


def _replay(scheduler: Scheduler, loads: Sequence[Traffic], seed: int, speed: float) -> Outcome:
    """Traces and conversations count from the first arrival to the last token, as a benchmark does."""
    times = [arrival[0] for load in loads for arrival in load.arrivals]
    seconds, rate = max([1, *times]), sum(load.rate or 0 for load in loads)
    if rate and not times:
        raise InputError("A rate cannot be simulated beside conversations alone. Give them a rate with sessions.")
    if seconds * rate > MOST_REQUESTS:
        raise InputError(f"While the trace lasts, the rates send over {MOST_REQUESTS:,} requests. Shorten the trace.")
    sent = _serve(scheduler, loads, seconds, seed, speed)
    overloaded = bool(times) and _grows(_queued(sent), (0, seconds))  # conversations wait for the server
    return _summary(loads, sent, sent, _whole_run(sent), stable=not overloaded)


def _serve(scheduler: Scheduler, loads: Sequence[Traffic], seconds: float, seed: int, speed: float) -> list[Request]:
    """Return all requests in the order of their arrival, with their times."""
    replicas = [replica.Replica(scheduler) for _ in range(scheduler.replicas)]
    router = Router(len(replicas))
    sent: list[Request] = []
    for number, load in enumerate(loads):
        if load.rate and load.cached_len:  # its sessions began before the simulation
            for session in range(min(load.sessions or 0, _MOST_PRELOADED)):
                name, tokens = load.session_prefix(number, session)
                router.homes[name] = session % len(replicas)
                replicas[session % len(replicas)].cache.preload((name, tokens))
        if load.conversations:
            for client, turns in enumerate(traffic.conversations(load.conversations, number, seed)):
                replicas[client % len(replicas)].send(turns[0])
                sent += turns
        for request in traffic.requests(load, number, seconds, seed):
            context = request.input_len + request.output_len
            if context <= scheduler.max_context and scheduler.holds(context):
                replicas[router.choose(request)].send(request)
            sent.append(request)
    for group in [replicas] if scheduler.lockstep else [[one] for one in replicas]:
        replica.run(group, scheduler, speed)
    return sorted(sent, key=lambda request: request.arrival_s)


def _whole_run(sent: Sequence[Request]) -> Span:
    return sent[0].arrival_s, max((end_s for _, end_s in _in_flight(sent)), default=math.inf)


def _in_flight(requests: Sequence[Request]) -> list[Span]:
    return [(one.arrival_s, one.last_token_s) for one in requests if one.last_token_s is not None]


def _queued(requests: Sequence[Request]) -> list[Span]:
    return [(one.arrival_s, one.scheduled_s) for one in requests if one.scheduled_s is not None]


def _mean_count(spans: Sequence[Span], window: Span) -> float:
    """Return how many of the spans are open at an average moment of the window."""
    begin_s, end_s = window
    overlaps = (min(until, end_s) - max(since, begin_s) for since, until in spans if since < end_s and until > begin_s)
    return sum(overlaps) / (end_s - begin_s)


def _grows(spans: Sequence[Span], window: Span) -> bool:
    """Return whether clearly more of the spans are open in the window's second half than in its first."""
    begin_s, end_s = window
    middle_s = (begin_s + end_s) / 2
    arrivals = sum(begin_s <= span[0] <= end_s for span in spans)
    before, after = _mean_count(spans, (begin_s, middle_s)), _mean_count(spans, (middle_s, end_s))
    return after - before > 1 + _MOST_BACKLOG * arrivals / 2


def _summary(
    loads: Sequence[Traffic], sent: Sequence[Request], counted: Sequence[Request], window: Span, stable: bool
) -> Outcome:
    seconds = window[1] - window[0]
    finished = [one for one in sent if one.last_token_s is not None and window[0] <= one.last_token_s <= window[1]]
    of_loads = []
    for number, load in enumerate(loads):
        own = [request for request in counted if request.load == number]
        # A very rare load may have sent nothing after the warm-up.
        of_loads.append(outcome.of_load(load, own or [request for request in sent if request.load == number]))
    return Outcome(
        loads=of_loads,
        stable=stable,
        output_tok_s=sum(request.output_len for request in finished) / seconds,
        requests_per_s=len(finished) / seconds,
        prefix_hit_rate=outcome.hit_rate(counted),
        preemptions=sum(request.preemptions for request in counted),
        concurrency=_mean_count(_in_flight(sent), window),
        seconds=seconds,
    )
