"""Put one workload on a running server, and collect all that was seen meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inferbook.errors import EnvironmentFault
from inferbook.measure import client, faults, metrics, requests, telemetry
from inferbook.measure.nvml import Card
from inferbook.measure.server import Server, ServerFailed
from inferbook.measure.telemetry import Sampler
from inferbook.spec.workload import Workload
from inferbook.store.records import Counters, Identity, Reading, Request, Summary, Telemetry


@dataclass
class Trial:
    """What one run brought, before it is stored."""

    summary: Summary | None = None
    requests: Sequence[Request] = ()
    readings: Sequence[Reading] = ()
    counters: Counters | None = None
    client_cpu: float | None = None
    telemetry: Telemetry | None = None
    details: dict[str, object] = field(default_factory=dict)
    log: str = ""
    error: str | None = None
    survived: bool = True


@dataclass
class Rig:
    """A server, its cards, and the client that loads it."""

    server: Server
    sender: client.Client
    cards: Sequence[Card]
    tokenizer: Path
    trust_remote_code: bool
    tick: Callable[[], None]
    _warm: set[Workload] = field(default_factory=set)

    def run(self, identity: Identity, repeat: int) -> Trial:
        workload, trial = identity.workload, Trial()
        try:
            if workload not in self._warm:
                self._load(self._arguments(workload.warm_up(), client.seed(workload, "warm-up")))
                self.server.require_completion()
                self._warm.add(workload)
            self._measure(trial, identity, self._arguments(workload, client.seed(workload, repeat)))
            if trial.summary is None or trial.summary.completed < workload.requests:
                self.server.require_completion()
        except ServerFailed as failure:
            trial.error, trial.survived = str(failure), False
        return trial

    def _measure(self, trial: Trial, identity: Identity, arguments: list[str]) -> None:
        before = self.server.metrics()
        try:
            with Sampler(self.cards, self.sender.cpu_s) as sampler:
                outcome = self._load(arguments)
        finally:
            after = self.server.metrics()
            # A server that died or hung no longer answers, but its last figures may show why.
            trial.counters = metrics.growth(before, after or self.server.last_metrics)
        _require_cap(sampler.readings, identity.hardware.power_cap_w)
        tables = {"before": metrics.as_table(before), "after": metrics.as_table(after)}
        trial.details = {"command": ["vllm", "bench", "serve", *arguments], "metrics": tables}
        if outcome.result is None:
            trial.error = f"The load client failed: {faults.deciding_line(outcome.log)}"
        else:
            self._read(trial, outcome.result, identity.workload, sampler)
        trial.log = outcome.log if trial.error else ""

    def _read(self, trial: Trial, result: dict[str, Any], workload: Workload, sampler: Sampler) -> None:
        began_s, duration_s = min(result["start_times"]), result["duration"]
        trial.requests, trial.details["client"] = requests.table(result), requests.totals(result)
        trial.summary = requests.summarise(trial.requests, workload, duration_s)
        trial.error = next((f"First error: {request.error}" for request in trial.requests if request.error), None)
        if (share := telemetry.rate(sampler.client_cpu_s, began_s, began_s + duration_s)) is not None:
            trial.client_cpu = round(share, 3)
        if self.cards:
            trial.readings = [r.model_copy(update={"time_s": round(r.time_s - began_s, 4)}) for r in sampler.readings]
            trial.telemetry = telemetry.summarise(trial.readings, len(self.cards), duration_s)

    def _arguments(self, workload: Workload, seed: int) -> list[str]:
        server = self.server
        arguments = client.arguments(workload, seed, server.model, self.tokenizer, server.url, self.sender.folder)
        return arguments + ["--trust-remote-code"] * self.trust_remote_code

    def _load(self, arguments: list[str]) -> client.Outcome:
        return self.sender.run(arguments, lambda done: self.server.watch(done, self.tick))


def _require_cap(readings: Sequence[Reading], cap_w: int | None) -> None:
    """A run is filed under the lowest cap among its cards, so that must have held from beginning to end."""
    seen = {(reading.gpu, reading.cap_w) for reading in readings if reading.cap_w}
    steady = len(seen) == len({gpu for gpu, _ in seen})
    if seen and not (steady and min(watts for _, watts in seen) == cap_w):
        read = ", ".join(map(str, sorted({watts for _, watts in seen})))
        raise EnvironmentFault("power cap", f"The cap changed from {cap_w} W: cards read {read} W. Find what sets it.")
