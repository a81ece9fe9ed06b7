"""A child process whose whole tree ends with it, or with us."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from inferbook.measure.engine import SCRIPTS


class Process:
    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path) -> None:
        self.log = log
        guarded = [sys.executable, SCRIPTS / "guard.py", *command]
        with log.open("wb") as output:
            self._guard = subprocess.Popen(
                guarded, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )

    @property
    def exit_code(self) -> int | None:
        return self._guard.poll()

    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def activity(self) -> object:
        """Changes while the process gets on: its log grows, or helpers such as compilers come and go."""
        with suppress(psutil.NoSuchProcess):
            return self.log.stat().st_size, {p.pid for p in psutil.Process(self._guard.pid).children(recursive=True)}
        return None

    def stop(self) -> None:
        assert self._guard.stdin
        self._guard.stdin.close()
        self._guard.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
