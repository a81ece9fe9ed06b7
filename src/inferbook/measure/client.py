"""The load client, `vllm bench serve`."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inferbook.measure import faults
from inferbook.measure.engine import SCRIPTS, Engine
from inferbook.measure.process import Process
from inferbook.spec.workload import Workload

Wait = Callable[[Callable[[], bool]], None]


def seed(workload: Workload, repeat: int | str) -> int:
    """The same for every configuration, and new for every workload and repeat: a prompt seen before may be cached."""
    shape = (workload.input_len, workload.output_len, workload.requests, workload.concurrency)
    return zlib.crc32(repr((*shape, repeat)).encode())


def arguments(workload: Workload, seed: int, model: str, tokenizer: Path, url: str) -> list[str]:
    flags = {
        "base-url": url,
        "backend": "openai",
        "model": model,
        "tokenizer": tokenizer,
        "dataset-name": "random",
        "random-input-len": workload.input_len,
        "random-output-len": workload.output_len,
        "num-prompts": workload.requests,
        "max-concurrency": workload.concurrency,
        "seed": seed,
        "temperature": 0,
        "ready-check-timeout-sec": 0,  # that check would send the first prompt twice
    }
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))] + ["--ignore-eos"]


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any] | None
    log: str


class Client:
    """Keeps the client's imports warm, as they take longer than many runs. Falls back to the plain command."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self._env = engine.environ() | {"TOKENIZERS_PARALLELISM": "false"}
        script = SCRIPTS / "warm_client.py"
        self._warm = engine.python and Process([engine.python, script, folder], self._env, folder / "warm.log")

    def close(self) -> None:
        if self._warm:
            self._warm.stop()

    def run(self, arguments: list[str], wait: Wait) -> Outcome:
        result, log = self._folder / "result.json", self._folder / "client.log"
        result.unlink(missing_ok=True)
        arguments = [*arguments, "--disable-tqdm", "--save-result", "--save-detailed", "--result-filename", str(result)]
        code = self._run_warm(arguments, log, wait)
        if code is None:
            with Process([self._engine.vllm, "bench", "serve", *arguments], self._env, log) as plain:
                wait(lambda: plain.exit_code is not None)
            code = plain.exit_code
        text = log.read_text(encoding="utf-8", errors="replace")
        if code and (fault := faults.recognise(text)):
            raise fault
        return Outcome(None if code else json.loads(result.read_bytes()), text)

    def _run_warm(self, arguments: list[str], log: Path, wait: Wait) -> int | None:
        warm, answer, draft = self._warm, self._folder / "exit", self._folder / "job.draft"
        if not warm or warm.exit_code is not None:
            return None
        answer.unlink(missing_ok=True)
        draft.write_text(json.dumps({"arguments": arguments, "log": str(log)}))
        draft.rename(self._folder / "job.json")
        wait(lambda: answer.exists() or warm.exit_code is not None)
        return int(answer.read_text()) if answer.exists() else None
