"""The load client, `vllm bench serve`."""

import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from inferbook.errors import EnvironmentFault
from inferbook.measure import faults
from inferbook.measure.engine import SCRIPTS, Engine
from inferbook.processes import Process, open_file_limit
from inferbook.spec.workload import PROMPTS, Workload

Wait = Callable[[Callable[[], bool]], None]
_PROMPTS = "prompts.jsonl"
_SPARE_FILES = 200  # for libraries, logs and the engine's own sockets


def seed(workload: Workload, repeat: int | str) -> int:
    """The same for every configuration, and new for every workload and repeat: a prompt seen before may be cached."""
    shape = (workload.input_len, workload.output_len, workload.requests, workload.concurrency)
    return zlib.crc32(repr((*shape, repeat)).encode())


def require_open_files(workloads: Iterable[Workload]) -> None:
    """Each request in flight is a connection, and a request that finds none fails."""
    needed, limit = max(workload.at_once for workload in workloads) + _SPARE_FILES, open_file_limit()
    if needed > limit:
        remedy = "Raise it: `nofile` in /etc/security/limits.conf, or --ulimit for a container."
        raise EnvironmentFault(
            "limit", f"The load needs {needed:,} open files; `ulimit -Hn` allows {limit:,}. {remedy}"
        )


def arguments(workload: Workload, seed: int, model: str, tokenizer: Path, url: str, folder: Path) -> list[str]:
    random = {
        "dataset-name": "random",
        "random-input-len": workload.input_len,
        "random-output-len": workload.output_len,
    }
    text = {"dataset-name": "custom", "dataset-path": folder / _PROMPTS, "custom-output-len": workload.output_len}
    flags = {
        "base-url": url,
        "backend": "openai",
        "model": model,
        "tokenizer": tokenizer,
        **(random if workload.kind == "random" else text),
        "num-prompts": workload.requests,
        "max-concurrency": workload.concurrency,
        "seed": seed,
        "temperature": 0,
        "ready-check-timeout-sec": 0,  # that check would send the first prompt twice
    }
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))] + ["--ignore-eos"]


def _once_found(process: Process, depth: int) -> Callable[[], psutil.Process | None]:
    """Finds the command's own process (0) or its fork (1). Searching is slow, so it is done until it succeeds."""
    found: list[psutil.Process] = []

    def find() -> psutil.Process | None:
        found.extend(() if found else process.tree()[depth : depth + 1])
        return found[0] if found else None

    return find


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any] | None
    log: str


class Client:
    """Keeps the client's imports warm, as they take longer than many runs. Falls back to the plain command."""

    def __init__(self, engine: Engine, folder: Path, tokenizer: Path) -> None:
        self._engine, self.folder = engine, folder
        self._sender: Callable[[], psutil.Process | None] = lambda: None
        prompts = PROMPTS.read_text(encoding="utf-8").splitlines()
        (folder / _PROMPTS).write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
        self._env = engine.environ() | {"TOKENIZERS_PARALLELISM": "false"}
        script = [SCRIPTS / "warm_client.py", folder, tokenizer]
        self._warm = engine.python and Process([engine.python, *script], self._env, folder / "warm.log")

    def close(self) -> None:
        if self._warm:
            self._warm.stop()

    def cpu_s(self) -> float | None:
        """The processor time of the process that is sending the load, if one is."""
        sender = self._sender()
        return sum(sender.cpu_times()[:2]) if sender else None

    def run(self, arguments: list[str], wait: Wait) -> Outcome:
        result, log = self.folder / "result.json", self.folder / "client.log"
        result.unlink(missing_ok=True)
        arguments = [*arguments, "--disable-tqdm", "--save-result", "--save-detailed", "--result-filename", str(result)]
        code = self._run_warm(arguments, log, wait)
        if code is None:
            with Process([self._engine.vllm, "bench", "serve", *arguments], self._env, log) as plain:
                self._sender = _once_found(plain, 0)
                wait(lambda: plain.exit_code is not None)
            code = plain.exit_code
        text = log.read_text(encoding="utf-8", errors="replace")
        if code and (fault := faults.recognise(text)):
            raise fault
        return Outcome(None if code else json.loads(result.read_bytes()), text)

    def _run_warm(self, arguments: list[str], log: Path, wait: Wait) -> int | None:
        warm, answer, draft = self._warm, self.folder / "exit", self.folder / "job.draft"
        if not warm or warm.exit_code is not None:
            return None
        answer.unlink(missing_ok=True)
        draft.write_text(json.dumps({"arguments": arguments, "log": str(log)}))
        draft.rename(self.folder / "job.json")
        self._sender = _once_found(warm, 1)
        wait(lambda: answer.exists() or warm.exit_code is not None)
        return int(answer.read_text()) if answer.exists() else None
