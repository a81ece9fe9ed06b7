"""A server as its clients see it, whoever started it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Self

import httpx

from inferbook.measure import metrics
from inferbook.measure.stall import Stall, stall_limit_s


class ServerFailed(Exception):
    """The server died or hung, through the fault of its configuration."""


class Endpoint(ABC):
    def __init__(self, model: str, url: str, engines: Mapping[str, str], http: httpx.Client) -> None:
        """`engines` has the name and address of each server behind `url`."""
        self.model, self.url, self._engines = model, url, engines
        self.last_metrics: list[metrics.Sample] = []
        self._stack = ExitStack()
        self._http = self._stack.enter_context(http)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @abstractmethod
    def _failure(self, what: str) -> Exception: ...

    def _unanswered(self, cause: str) -> Exception:
        return self._failure(f"could not complete a request ({cause})")

    def require_completion(self) -> None:
        """From every server: a router sends requests to each in turn."""
        for _ in self._engines:
            if cause := self._complete():
                if cause == "ReadTimeout":
                    raise self._failure(f"hung: no answer for {stall_limit_s():g} s")
                raise self._unanswered(cause)

    def _complete(self) -> str | None:
        request = {"model": self.model, "prompt": "Hello", "max_tokens": 2, "ignore_eos": True}
        try:
            reply = self._http.post(f"{self.url}/v1/completions", json=request, timeout=stall_limit_s())
            if not reply.is_success:
                return f"HTTP {reply.status_code}"
            return None if reply.json()["usage"]["completion_tokens"] else "no token came back"
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            return type(error).__name__

    def watch(self, done: Callable[[], bool], tick: Callable[[], None], quiet_s: float = 0) -> None:
        """Wait for a client to finish. It finishes by itself when the server dies, but not when the server hangs.

        `quiet_s` is the longest pause in the load itself.
        """
        stalled = Stall(lambda: metrics.work_done(self.metrics()), quiet_s)
        while not done():
            if stalled:
                self._stalled(stalled.limit_s)
                stalled.reset()
            tick()
            time.sleep(0.02)

    def _stalled(self, seconds: float) -> None:
        raise self._failure(f"hung: no token for {seconds:g} s")

    def metrics(self) -> list[metrics.Sample]:
        """Of all servers, or none if one does not answer."""
        found = []
        try:
            for name, url in self._engines.items():
                text = self._http.get(f"{url}/metrics").raise_for_status().text
                found += metrics.parse(text, {"server": name} if len(self._engines) > 1 else {})
        except (httpx.HTTPError, ValueError):
            return []
        self.last_metrics = found
        return found
