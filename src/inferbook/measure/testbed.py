"""Put one load on a running server, and collect all that was seen meanwhile."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from inferbook.clients.protocol import Client, Job, Load, Outcome, Result
from inferbook.engines.metrics import growth
from inferbook.errors import EnvironmentFault
from inferbook.hardware import telemetry
from inferbook.hardware.contention import Contention
from inferbook.hardware.nvml import Card
from inferbook.hardware.telemetry import Sampler
from inferbook.measure import requests
from inferbook.measure.endpoint import Endpoint, ServerFailed, Tick
from inferbook.measure.timeline import Timeline
from inferbook.runtime import faults
from inferbook.spec.traffic import Poisson
from inferbook.spec.workload import Workload
from inferbook.store.records import (
    Counters,
    Item,
    Moment,
    Offered,
    Reading,
    Request,
    Scores,
    Summary,
    Telemetry,
    TopTokens,
)


@dataclass
class Measurement:
    """What one load brought, before it is stored as a run. `store.records.Run` explains the fields."""

    summary: Summary | None = None
    offered: Offered | None = None
    met: int | None = None
    requests: Sequence[Request] = ()
    output_lens: Sequence[int | None] = ()  # that the requests asked for
    waits_s: Sequence[float] = ()  # of each request in the client, where it was due at a time
    readings: Sequence[Reading] = ()
    timeline: Sequence[Moment] = ()
    scores: Scores | None = None
    items: Sequence[Item] = ()
    top_tokens: Sequence[TopTokens] = ()
    outputs: Sequence[Mapping[str, object]] = ()  # of a quality workload with `keep_outputs`
    counters: Counters | None = None
    client_cpu: float | None = None
    host_load: float | None = None
    early_chunks: int | None = None
    telemetry: Telemetry | None = None
    details: dict[str, object] = field(default_factory=dict)
    log: str = ""  # the client's, kept only after an error
    error: str | None = None
    server_survived: bool = True


@dataclass
class Testbed:
    """A running server, its GPUs, and the client that loads it."""

    server: Endpoint
    client: Client
    gpus: Sequence[Card]  # none on a CPU, and none for a server that inferbook did not start
    power_cap_w: int | None  # the cap that its runs are filed under
    tick: Tick

    def warm_up(self, workload: Workload, seed: int) -> Measurement:
        """Send a load without measuring it. What is returned only says whether the server survived."""
        try:
            self._send(self.client.job(workload, seed))
            self.server.require_completion(self.tick)
        except ServerFailed as failure:
            return Measurement(error=str(failure), server_survived=False)
        return Measurement()

    def measure(self, load: Load, seed: int, with_timeline: bool = False) -> Measurement:
        """Send a load, and return what was seen. `with_timeline` also scrapes the server's metrics throughout."""
        measurement = Measurement()
        job = self.client.job(load, seed)
        try:
            self._measure(measurement, load, job, Timeline(self.server.metrics) if with_timeline else None)
            if measurement.summary is None or measurement.summary.completed < len(job.output_lens):
                self.server.require_completion(self.tick)
        except ServerFailed as failure:
            measurement.error = str(failure)
            measurement.server_survived = False
        return measurement

    def _measure(self, measurement: Measurement, load: Load, job: Job, timeline: Timeline | None) -> None:
        """Fills in `measurement` as it goes, so that what was seen before a failure is kept."""
        with observing(measurement, self.server, self.gpus, self.power_cap_w, self.client.cpu_s) as sampler:
            outcome = self._send(job, timeline)
        measurement.details = {"command": job.command, **measurement.details}
        result = outcome.result
        if result is None:
            measurement.error = f"The load client failed: {faults.deciding_line(outcome.log)}"
        else:
            try:
                _add_requests(measurement, result, load, job)
                add_readings(measurement, sampler, len(self.gpus), min(result["start_times"]), result["duration"])
            except (ValueError, TypeError):
                remedy = "Check the `usage` that the server sends."
                measurement.error = f"The load client's result has impossible figures. {remedy}"
            if timeline:
                measurement.timeline = timeline.moments(min(result["start_times"]), result["duration"])
        if measurement.error:
            measurement.log = outcome.log

    def _send(self, job: Job, timeline: Timeline | None = None) -> Outcome:
        def tick() -> None:
            self.tick()
            if timeline:
                timeline.tick()

        outcome = self.client.run(
            job, lambda done: self.server.watch(done, tick, self.client.progress, job.longest_pause_s)
        )
        if timeline:
            timeline.scrape()
        return outcome


@contextmanager
def observing(
    measurement: Measurement,
    server: Endpoint,
    gpus: Sequence[Card],
    power_cap_w: int | None,
    client_cpu_s: Callable[[], float | None],
) -> Iterator[Sampler]:
    """Sample the GPUs during a load, and add the server's counters and the host's load to the measurement."""
    before = server.metrics()
    contention = Contention() if server.started_here else None
    try:
        with Sampler(gpus, client_cpu_s) as sampler:
            yield sampler
        measurement.host_load = contention.fraction() if contention else None
    finally:
        after = server.metrics()
        # A server that died or hung no longer answers, but its last figures may show why.
        measurement.counters = growth(before, after or server.last_metrics)
    _require_steady_cap(sampler.readings, power_cap_w)
    samples = {"before": before.samples if before else {}, "after": after.samples if after else {}}
    measurement.details["metrics"] = samples


def add_readings(measurement: Measurement, sampler: Sampler, gpus: int, began_s: float, duration_s: float) -> None:
    """Add what was sampled from `began_s` on, which is on the clock of time.perf_counter."""
    client_cpu = telemetry.rate(sampler.client_cpu_s, began_s, began_s + duration_s)
    if client_cpu is not None:
        measurement.client_cpu = round(client_cpu, 3)
    if gpus:
        measurement.readings = [
            reading.model_copy(update={"time_s": round(reading.time_s - began_s, 4)}) for reading in sampler.readings
        ]
        measurement.telemetry = telemetry.summarise(measurement.readings, gpus, duration_s)


def _add_requests(measurement: Measurement, result: Result, load: Load, job: Job) -> None:
    table = requests.table(result)
    measurement.requests = table
    measurement.output_lens = job.output_lens
    if isinstance(load, Poisson):
        measurement.waits_s = result.get("queue_times", ())
    measurement.details["client"] = requests.totals(result)
    closed_loop = load if isinstance(load, Workload) else None
    measurement.summary = requests.summarise(table, job.output_lens, result["duration"], closed_loop)
    measurement.early_chunks = requests.early_chunks(result) or None
    measurement.error = next((f"First error: {request.error}" for request in table if request.error), None)


def _require_steady_cap(readings: Sequence[Reading], cap_w: int | None) -> None:
    """A run is filed under the lowest cap among its GPUs, so that must have held from beginning to end."""
    seen = {(reading.gpu, reading.cap_w) for reading in readings if reading.cap_w}
    if not seen:
        return
    one_cap_each = len(seen) == len({gpu for gpu, _ in seen})
    caps_w = sorted({watts for _, watts in seen})
    if not one_cap_each or caps_w[0] != cap_w:
        read = ", ".join(map(str, caps_w))
        raise EnvironmentFault("power cap", f"The power cap changed from {cap_w} W to {read} W. Stop whatever sets it.")
