"""One deployment: start it, wait for a real completion, and watch it while it works."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import httpx

from inferbook.measure import faults, metrics, tools
from inferbook.measure.engine import Engine
from inferbook.measure.fleet import Member
from inferbook.measure.stall import Stall, stall_limit_s
from inferbook.processes import Command, Process


class ServerFailed(Exception):
    """The server died or hung, through the fault of its configuration."""


class Server:
    def __init__(self, engine: Engine, model: str, members: Sequence[Member], folder: Path) -> None:
        self.model, self.members, self.url, self._engine = model, members, members[-1].url, engine
        self.logs = [folder / f"{m.name if len(members) > 1 else 'server'}.log" for m in members]
        self.last_metrics: list[metrics.Sample] = []
        self._running: list[Process] = []
        self._survived: list[int] = []  # each log up to here cannot hold the cause of a failure
        self._stack = ExitStack()
        self._http = self._stack.enter_context(httpx.Client(trust_env=False, timeout=10))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def exit_code(self) -> int | None:
        return next((code for process in self._running if (code := process.exit_code) is not None), None)

    def output(self) -> str:
        heads = [f"==== {member.name} ====\n" * (len(self.members) > 1) for member in self.members]
        return "".join(head + process.output() for head, process in zip(heads, self._running, strict=False))

    def start(self, tick: Callable[[], None]) -> None:
        """The router comes last: it gives up on servers that take long to start."""
        for group in ([m for m in self.members if m.role], [m for m in self.members if not m.role]):
            for member in group:
                self._spawn(member)
            stalled = Stall(lambda: [process.activity() for process in self._running])
            while not all(self._listens(member) for member in group):
                self._check(stalled, "while starting")
                tick()
                time.sleep(0.1)
        # A server can be healthy and die of its first request.
        self.require_completion()
        self._survived = [len(process.output()) for process in self._running]

    def _spawn(self, member: Member) -> None:
        env = self._engine.environ() | dict(member.env)
        if member.role in ("prefill", "decode") and self._engine.id.build != "own":
            env["PYTHONPATH"] = tools.NIXL.packages
        command: Command = [self._engine.vllm if member.role else tools.ROUTER.program, *member.command[1:]]
        self._running.append(self._stack.enter_context(Process(command, env, self.logs[len(self._running)])))

    def require_completion(self) -> None:
        """From every server: the router sends requests to each in turn."""
        for _ in (member for member in self.members if member.role):
            if cause := self._complete():
                if cause == "ReadTimeout":
                    raise self._failure(f"hung: no answer for {stall_limit_s():g} s")
                time.sleep(1)  # for the engine's last words
                raise self._failure("died" if self.exit_code is not None else f"could not complete a request ({cause})")

    def _complete(self) -> str | None:
        request = {"model": self.model, "prompt": "Hello", "max_tokens": 2, "ignore_eos": True}
        try:
            reply = self._http.post(f"{self.url}/v1/completions", json=request, timeout=stall_limit_s())
            return None if reply.raise_for_status().json()["usage"]["completion_tokens"] else "no token came back"
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            return type(error).__name__

    def watch(self, done: Callable[[], bool], tick: Callable[[], None], quiet_s: float = 0) -> None:
        """Wait for a client to finish. It finishes by itself when the server dies, but not when the server hangs.

        `quiet_s` is the longest pause in the load itself.
        """
        stalled = Stall(lambda: metrics.work_done(self.metrics()), quiet_s)
        while not done():
            if stalled:
                raise self._failure(f"hung: no token for {stalled.limit_s:g} s")
            tick()
            time.sleep(0.02)

    def metrics(self) -> list[metrics.Sample]:
        """Of all servers, or none if one does not answer."""
        found = []
        try:
            for member in (member for member in self.members if member.role):
                text = self._http.get(f"{member.url}/metrics").raise_for_status().text
                found += metrics.parse(text, {"server": member.name} if len(self.members) > 1 else {})
        except (httpx.HTTPError, ValueError):
            return []
        self.last_metrics = found
        return found

    def _listens(self, member: Member) -> bool:
        try:
            return self._http.get(f"{member.url}/health", timeout=2).is_success or bool(member.role)
        except httpx.HTTPError:
            return False

    def _check(self, stalled: Stall, when: str) -> None:
        if self.exit_code is not None:
            raise self._failure(f"exited with code {self.exit_code} {when}")
        if stalled:
            raise self._failure(f"hung {when}: no progress for {stalled.limit_s:g} s")

    def _failure(self, what: str) -> Exception:
        logs = [
            (p, p.output()[n:]) for p, n in zip(self._running, self._survived or [0] * len(self.logs), strict=False)
        ]
        log = "".join([text for process, text in logs if process.exit_code is not None] or [text for _, text in logs])
        return faults.recognise(log) or ServerFailed(f"The server {what}: {faults.deciding_line(log)}")
