"""Measure one configuration on this machine: start its server, run its workloads, store everything, stop the server."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from inferbook.clients.protocol import Target
from inferbook.clients.tokenizer import Tokenizer
from inferbook.engines import metrics, ports
from inferbook.engines.protocol import Engine, Launch
from inferbook.engines.vllm.engine import Vllm
from inferbook.errors import InputError
from inferbook.hardware import occupancy, power_caps, telemetry
from inferbook.hardware.machine import Host
from inferbook.hardware.nvml import Card
from inferbook.measure import chat, sanity
from inferbook.measure.endpoint import ServerFailed, Tick
from inferbook.measure.recorder import PendingRun, Recorder, require_space
from inferbook.measure.server import LocalServer
from inferbook.measure.testbed import Measurement
from inferbook.measure.workloads import WorkloadRunner, open_clients
from inferbook.runtime.processes import scratch
from inferbook.spec.configuration import Configuration
from inferbook.spec.experiment import Experiment
from inferbook.spec.spelling import readable
from inferbook.spec.traffic import chat_of
from inferbook.store.folder import Store
from inferbook.store.records import Capacity, Run, Sanity, Setup, Start, Started
from inferbook.store.scrub import anonymous, without_host

_IDLE_S = 10  # the longest that the idle power is read for


@dataclass(frozen=True)
class LocalBenchmark:
    """One configuration, with its engine installed and its checkpoints downloaded."""

    store: Store
    host: Host
    engine: Engine
    client_vllm: Vllm  # the installation that `vllm bench` comes from
    experiment: Experiment
    configuration: Configuration
    on_cpu: bool
    launch: Launch
    tokenizer: Tokenizer
    tiny: bool  # whether the model is too small for the sanity check
    host_gib: float  # the host memory that the model will hold
    say: Callable[[str], None]
    tick: Tick
    confirm_failure: Callable[[], None]  # raises if the failure is not the configuration's

    def measure(self, pending: list[PendingRun]) -> Generator[Run, None, None]:
        """Yield each run once it is stored, and take it off the list.

        A server that dies fails one run, and is started again for the rest. Where each repeat has its own start, this
        ends after one repeat, so that other configurations can have their turn.
        """
        cap_w = self.configuration.settings.power_cap_w
        with self.host.cards(self.configuration.layout.gpus) as gpus:
            occupancy.wait_until_free(gpus, self.say)  # before the cap, which would slow the GPUs' other user down
            with power_caps.capped(gpus, cap_w) if cap_w else nullcontext():
                while pending:
                    first = pending[0]
                    yield from self._on_one_start(gpus, pending)
                    if self._needs_new_start(first, pending):
                        return

    def _needs_new_start(self, done: PendingRun, pending: Sequence[PendingRun]) -> bool:
        return self.experiment.restart and bool(pending) and pending[0].repeat != done.repeat

    def _on_one_start(self, gpus: Sequence[Card], pending: list[PendingRun]) -> Iterator[Run]:
        occupancy.wait_until_free(gpus, self.say)
        layout = self.configuration.layout
        model = self.launch.served_name
        processes = self.engine.processes(self.launch, layout, [gpu.index for gpu in gpus], ports.ports_for(layout))
        url = processes[-1].url
        target = Target(url, model, self.tokenizer, self.launch.trust_remote_code, keeps_alive=self.engine.keeps_alive)
        with (
            scratch() as folder,
            open_clients(pending, target, folder, self.client_vllm) as clients,
            LocalServer(self.engine, model, processes, folder, self.host_gib) as server,
        ):
            start, answers = self._start(server, gpus)
            context = self.configuration.settings_on(self.on_cpu).context
            recorder = self._recorder(server, start, answers)
            runner = WorkloadRunner(server, clients, gpus, self.experiment, self.store, folder, context, self.tick)
            caches = self.configuration.settings_on(self.on_cpu).prefix_caching
            public_log = None  # the log before the server got any of the user's text
            try:
                while pending:
                    current = pending[0]
                    if caches and runner.would_resend(current):
                        self.say("  its prefix cache may hold the next run's conversations, so it is started again")
                        return
                    if public_log is None and chat_of(current.identity.workload):
                        public_log = server.output()
                    measurement = Measurement(error=start.error) if start.error else runner.measure(current)
                    if measurement.error:
                        self.confirm_failure()
                        if public_log is not None and not measurement.server_survived:
                            measurement.error = chat.failure_without_text(measurement.error)
                    run = recorder.add(current, measurement, folder)
                    pending.pop(0)
                    yield run
                    if start.error:
                        continue  # a start that failed fails all its runs, and is not tried again
                    if not measurement.server_survived or self._needs_new_start(current, pending):
                        return
            finally:
                with suppress(OSError):
                    self.store.complete_log(start, without_host(chat.log_without_text(server.output(), public_log)))

    def _recorder(self, server: LocalServer, start: Start, answers: Sanity | None) -> Recorder:
        missing_program = None
        if self.engine.read_log(server.output()).lacked_compiler:
            missing_program = self.engine.missing_program() or "unknown"
        setup = Setup.of(self.configuration, self.on_cpu)
        names = self.experiment.name, self.configuration.name
        return Recorder(self.store, start, *names, setup, missing_program, answers)

    def _start(self, server: LocalServer, gpus: Sequence[Card]) -> tuple[Start, Sanity | None]:
        """Start and check the server. Store and return the record of that, whether or not it succeeded."""
        began = time.monotonic()
        self.say(f"  starting {self.engine.title}; its log is {server.logs[0]}")
        error = self._failure_to_start(server)
        seconds = time.monotonic() - began
        logged = self.engine.read_log(server.output())
        capacity = Capacity()
        idle_w = answers = None
        if not error:
            capacity = metrics.capacity(server.metrics(), logged.capacity)
            idle_w = telemetry.idle_w(gpus, min(_IDLE_S, seconds / 10))
            try:
                answers = self._sanity_check(server)
            except ServerFailed as failure:
                error = anonymous(str(failure))
        first, *further = (Started(command=list(process.command), env=process.env) for process in server.processes)
        start = Start(
            machine=self.host.machine,
            command=first.command,
            env=first.env,
            further=further or None,
            seconds=round(seconds, 1),
            capacity=capacity,
            compile_cache=logged.compile_cache,
            backends=logged.kernels,
            idle_w=idle_w,
            error=error,
        )
        self.store.add_start(start, without_host(server.output()))
        return start, answers

    def _sanity_check(self, server: LocalServer) -> Sanity | None:
        if self.launch.random_weights or self.tiny:
            return None
        check = sanity.SanityCheck(server, self.tokenizer.has_chat_format, self.tick)
        context = self.configuration.settings_on(self.on_cpu).context
        return check.run(context, sanity.LONG_TOKENS_ON_CPU if self.on_cpu else sanity.LONG_TOKENS)

    def _failure_to_start(self, server: LocalServer) -> str | None:
        try:
            server.start(self.tick)
        except ServerFailed as failure:
            complaint = self.engine.refused_flags(server.exit_code, str(failure))
            if complaint:
                refusal = f"{readable(self.configuration.name)}: {self.engine.title} refuses its flags: {complaint}"
                raise InputError(refusal) from None
            require_space(server.logs[0].parent)
            return anonymous(str(failure))
        return None
