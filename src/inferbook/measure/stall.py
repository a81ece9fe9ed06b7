"""When something counts as hung."""

import os
import time
from collections.abc import Callable

from inferbook.errors import InputError


def stall_limit_s() -> float:
    """How long a server may show no progress. There is no limit on a start that keeps progressing."""
    text = os.environ.get("INFERBOOK_STALL_S", "900")
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise InputError(f"INFERBOOK_STALL_S: '{text}' is not a positive number of seconds.")
    return float(text)


class Stall:
    """Tells when a sign of progress has stood still for too long. Reading it is rare: it disturbs the measurement."""

    def __init__(self, progress: Callable[[], object], extra_s: float = 0) -> None:
        self.limit_s = stall_limit_s() + extra_s
        self._progress = progress
        self._last: object = None
        self._changed = self._read = time.monotonic()

    def reset(self) -> None:
        self._changed = time.monotonic()

    def __bool__(self) -> bool:
        now = time.monotonic()
        if now - self._read < min(15, self.limit_s / 4):
            return False
        self._read = now
        if (current := self._progress()) != self._last:
            self._last, self._changed = current, now
        return now - self._changed > self.limit_s
