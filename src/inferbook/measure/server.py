"""One `vllm serve`: start it, wait for a real completion, and watch it while it works."""

import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx

from inferbook.measure import faults, metrics
from inferbook.measure.engine import Engine
from inferbook.measure.stall import Stall, stall_limit_s
from inferbook.processes import Process
from inferbook.spec.configuration import Launch


class ServerFailed(Exception):
    """The server died or hung, through the fault of its configuration."""


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server(Process):
    def __init__(self, engine: Engine, launch: Launch, env: Mapping[str, str], log: Path) -> None:
        port = _free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.model = launch.served_name
        self.command = launch.command(port=port)
        self.last_metrics: list[metrics.Sample] = []
        self._survived = 0  # the log up to here cannot hold the cause of a failure
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=10)
        super().__init__(launch.command(str(engine.vllm), port), {**engine.environ(), **env}, log)

    def stop(self) -> None:
        self._http.close()
        super().stop()

    def wait_until_ready(self, tick: Callable[[], None]) -> None:
        stalled = Stall(self.activity)
        while not self._listens():
            self._check(stalled, "while starting")
            tick()
            time.sleep(0.1)
        # A server can be healthy and die of its first request.
        self.require_completion()
        self._survived = len(self.output())

    def require_completion(self) -> None:
        request = {"model": self.model, "prompt": "Hello", "max_tokens": 2, "ignore_eos": True}
        try:
            reply = self._http.post("/v1/completions", json=request, timeout=stall_limit_s())
            if reply.raise_for_status().json()["usage"]["completion_tokens"]:
                return
            cause = "no token came back"
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            cause = type(error).__name__
        if cause == "ReadTimeout":
            raise self._failure(f"hung: no answer for {stall_limit_s():g} s")
        time.sleep(1)  # for the engine's last words
        raise self._failure("died" if self.exit_code is not None else f"could not complete a request ({cause})")

    def watch(self, done: Callable[[], bool], tick: Callable[[], None]) -> None:
        """Wait for a client to finish. It finishes by itself when the server dies, but not when the server hangs."""
        stalled = Stall(lambda: metrics.work_done(self.metrics()))
        while not done():
            if stalled:
                raise self._failure(f"hung: no token for {stalled.limit_s:g} s")
            tick()
            time.sleep(0.02)

    def metrics(self) -> list[metrics.Sample]:
        try:
            self.last_metrics = metrics.parse(self._http.get("/metrics").raise_for_status().text)
        except (httpx.HTTPError, ValueError):
            return []
        return self.last_metrics

    def _listens(self) -> bool:
        try:
            self._http.get("/health", timeout=2)
        except httpx.HTTPError:
            return False
        return True

    def _check(self, stalled: Stall, when: str) -> None:
        if self.exit_code is not None:
            raise self._failure(f"exited with code {self.exit_code} {when}")
        if stalled:
            raise self._failure(f"hung {when}: no progress for {stalled.limit_s:g} s")

    def _failure(self, what: str) -> Exception:
        log = self.output()[self._survived :]
        return faults.recognise(log) or ServerFailed(f"The server {what}: {faults.deciding_line(log)}")
