"""Measure one configuration: start its server, run its workloads, store everything, stop the server."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from inferbook.errors import InputError
from inferbook.measure import client, faults, metrics, requests
from inferbook.measure.engine import Engine
from inferbook.measure.machine import Host
from inferbook.measure.server import Server, ServerFailed
from inferbook.spec.configuration import Launch
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.records import Capacity, Identity, Run, Start, Summary
from inferbook.store.scrub import anonymous, without_host


@dataclass(frozen=True)
class Task:
    """One run that is to be made."""

    workload: str
    repeat: int
    identity: Identity


@dataclass(frozen=True)
class Session:
    store: Store
    host: Host
    engine: Engine
    client_engine: Engine
    launch: Launch
    gpus: int
    tokenizer: Path
    experiment: str
    configuration: str
    say: Callable[[str], None]
    tick: Callable[[], None]

    def measure(self, tasks: Sequence[Task]) -> Iterator[Run]:
        """Yield each run once it is stored. A server that dies fails one run, and is started again for the rest."""
        pending = list(tasks)
        env = {**self.host.gpu_env(self.gpus), **self.launch.env}
        while pending:
            with (
                tempfile.TemporaryDirectory(prefix="inferbook-") as folder,
                closing(client.Client(self.client_engine, Path(folder))) as load,
                Server(self.engine, self.launch, env, Path(folder, "server.log")) as server,
            ):
                start = self._start(server, self.engine.settings | env)
                try:
                    yield from self._serve(server, load, start, pending)
                finally:
                    with suppress(OSError):
                        self.store.complete_log(start, without_host(server.output()))

    def _start(self, server: Server, env: dict[str, str]) -> Start:
        self.say(f"  starting vLLM; its log is {server.log}")
        began, error, capacity = time.monotonic(), None, Capacity()
        try:
            server.wait_until_ready(self.tick)
            capacity = metrics.capacity(server.metrics(), server.output())
        except ServerFailed as failure:
            if server.exit_code == 2 and ": error: " in str(failure):
                complaint = str(failure).rpartition(": error: ")[2]
                raise InputError(f"{self.configuration}: vLLM refuses its flags: {complaint}") from None
            error = anonymous(str(failure))
        seconds = round(time.monotonic() - began, 1)
        start = Start(
            machine=self.host.machine, command=server.command, env=env, seconds=seconds, capacity=capacity, error=error
        )
        self.store.add_start(start, without_host(server.output()))
        return start

    def _serve(self, server: Server, load: client.Client, start: Start, pending: list[Task]) -> Iterator[Run]:
        warm: set[str] = set()
        alive = True
        while pending and alive:
            task = pending.pop(0)
            if start.error:
                yield self._fail(task, start, start.error)
                continue
            try:
                if task.workload not in warm:
                    self._warm_up(server, load, task.identity.workload)
                    warm.add(task.workload)
                run, alive = self._run(server, load, start, task)
            except ServerFailed as failure:
                run, alive = self._fail(task, start, str(failure)), False
            yield run

    def _warm_up(self, server: Server, load: client.Client, workload: Workload) -> None:
        self._load(server, load, self._arguments(server, workload.warm_up(), client.seed(workload, "warm-up")))
        server.require_completion()

    def _run(self, server: Server, load: client.Client, start: Start, task: Task) -> tuple[Run, bool]:
        """The stored run, and whether the server survived it."""
        workload = task.identity.workload
        arguments = self._arguments(server, workload, client.seed(workload, task.repeat))
        before = server.metrics()
        outcome = self._load(server, load, arguments)
        counters = {"before": metrics.as_table(before), "after": metrics.as_table(server.metrics())}
        details: dict[str, object] = {"command": ["vllm", "bench", "serve", *arguments], "metrics": counters}
        table, summary, error, alive = [], None, None, True
        if outcome.result is None:
            error = f"The load client failed: {faults.deciding_line(outcome.log)}"
        else:
            table, details["client"] = requests.table(outcome.result), requests.totals(outcome.result)
            summary = requests.summarise(table, workload, outcome.result["duration"])
            error = next((f"First error: {request.error}" for request in table if request.error), None)
        if summary is None or summary.completed < workload.requests:
            try:
                server.require_completion()
            except ServerFailed as failure:
                error, alive = str(failure), False
        run = self._record(task, start, summary, error)
        self.store.add_run(run, table, details, without_host(outcome.log) if error else "")
        return run, alive

    def _arguments(self, server: Server, workload: Workload, seed: int) -> list[str]:
        trusting = ["--trust-remote-code"] if self.launch.flags.get("trust-remote-code") is True else []
        return client.arguments(workload, seed, server.model, self.tokenizer, server.url) + trusting

    def _load(self, server: Server, load: client.Client, arguments: list[str]) -> client.Outcome:
        return load.run(arguments, lambda done: server.watch(done, self.tick))

    def _fail(self, task: Task, start: Start, error: str) -> Run:
        run = self._record(task, start, None, error)
        self.store.add_run(run)
        return run

    def _record(self, task: Task, start: Start, summary: Summary | None, error: str | None) -> Run:
        return Run(
            key=task.identity.key,
            identity=task.identity,
            repeat=task.repeat,
            start=start.id,
            experiment=self.experiment,
            configuration=self.configuration,
            workload=task.workload,
            summary=summary,
            error=error and anonymous(error),
        )
