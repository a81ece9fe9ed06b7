"""One deployment: start it, wait for a real completion, and watch it while it works."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx

from inferbook.measure import faults, tools
from inferbook.measure.endpoint import Endpoint, ServerFailed
from inferbook.measure.engine import Engine
from inferbook.measure.fleet import Member
from inferbook.measure.stall import Stall
from inferbook.processes import Command, Process


class Server(Endpoint):
    def __init__(self, engine: Engine, model: str, members: Sequence[Member], folder: Path) -> None:
        engines = {member.name: member.url for member in members if member.role}
        super().__init__(model, members[-1].url, engines, httpx.Client(trust_env=False, timeout=10))
        self.members, self._engine = members, engine
        self.logs = [folder / f"{m.name if len(members) > 1 else 'server'}.log" for m in members]
        self._running: list[Process] = []
        self._survived: list[int] = []  # each log up to here cannot hold the cause of a failure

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

    def _unanswered(self, cause: str) -> Exception:
        time.sleep(1)  # for the engine's last words
        return super()._unanswered(cause) if self.exit_code is None else self._failure("died")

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
