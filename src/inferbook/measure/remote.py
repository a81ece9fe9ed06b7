"""A server that already runs. Only what it tells about itself is known."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

import httpx
from pydantic import JsonValue

from inferbook.clients.protocol import Target
from inferbook.clients.tokenizer import Tokenizer
from inferbook.engines import ENGINES
from inferbook.engines.metrics import Metrics
from inferbook.engines.vllm import flags as vllm_flags
from inferbook.engines.vllm.engine import Vllm
from inferbook.errors import EnvironmentFault, InputError, suggest
from inferbook.measure import sanity
from inferbook.measure.endpoint import Endpoint, ServerFailed, Tick
from inferbook.measure.recorder import PendingRun, Recorder
from inferbook.measure.testbed import Measurement
from inferbook.measure.workloads import WorkloadRunner, open_clients
from inferbook.runtime import addresses
from inferbook.runtime.processes import scratch
from inferbook.spec.experiment import Experiment
from inferbook.store.folder import Store
from inferbook.store.records import Capacity, Run, Sanity, Setup, Start
from inferbook.store.scrub import safe

KEY = "INFERBOOK_API_KEY"


class _Owner(NamedTuple):
    """An engine that a server may turn out to be, and where it tells its version."""

    title: str
    page: str
    key: str


# By the `owned_by` of a model. These need not be engines that inferbook can start.
_OWNERS = {
    "vllm": _Owner("vLLM", "version", "version"),
    "sglang": _Owner("SGLang", "get_server_info", "version"),
    "llamacpp": _Owner("llama.cpp", "props", "build_info"),
}


@dataclass(frozen=True)
class SelfDescription:
    """What a running server tells about itself. None stands for what it does not."""

    checkpoint: str
    engine: str | None
    version: str | None
    context: int | None  # the most tokens in a request
    flags: dict[str, JsonValue]  # with the context among them; they enter a run's key


class RemoteServer(Endpoint):
    """An OpenAI-compatible server that someone else started."""

    started_here = False
    keeps_alive = True  # as `Engine` has it, once `describe` has found the engine

    def __init__(self, url: str, model: str | None) -> None:
        url = re.sub(r"/v1(/(chat/)?completions|/models)?$", "", addresses.checked(url, "--url"))
        if httpx.URL(url).userinfo:
            raise InputError(f"--url holds a password, which other users could read. Export {KEY} instead.")
        self.api_key = addresses.token(KEY)
        super().__init__(model or "", url, {"server": url}, addresses.client(url, self.api_key))

    def _failure(self, what: str) -> Exception:
        return ServerFailed(f"The server {what}.")

    def _progress(self) -> None:
        """Its counters, if it has any, also count other users' requests. So only what the client receives tells."""

    def _require_not_killed(self) -> None:
        """Its processes are out of sight."""

    def _read_metrics(self, pages: Mapping[str, str]) -> Metrics | None:
        for engine in ENGINES.values():
            metrics = engine.read_metrics(pages)
            if metrics:
                return metrics
        return None

    def _models(self) -> dict[str, dict[str, Any]]:
        """Return the entries of /v1/models by their id."""
        try:
            reply = self._http.get(f"{self.url}/v1/models")
        except httpx.HTTPError as error:
            raise addresses.unreachable(self.url, error) from None
        addresses.require_access(reply, KEY)
        with suppress(ValueError, KeyError, TypeError):
            if reply.is_success and reply.json()["data"]:
                return {str(model["id"]): model for model in reply.json()["data"]}
        problem = f"{self.url}/v1/models lists no model (HTTP {reply.status_code})."
        raise EnvironmentFault("network", f"{problem} Give the address of an OpenAI-compatible server that is ready.")

    def _version(self, owner: _Owner) -> str | None:
        with suppress(httpx.HTTPError, ValueError, KeyError, TypeError):
            return safe(str(self._http.get(f"{self.url}/{owner.page}").raise_for_status().json()[owner.key]))
        return None

    def _choose_model(self) -> dict[str, Any]:
        models = self._models()
        if not self.model and len(models) > 1:
            raise InputError(f"The server has several models: {', '.join(models)}. Choose one with --served-model.")
        self.model = self.model or next(iter(models))
        if self.model not in models:
            raise InputError(f"--served-model: the server has no '{self.model}'. {suggest(self.model, models)}")
        return models[self.model]

    def describe(self) -> SelfDescription:
        """Settle which of its models gets the load, and return what it tells about that model and itself."""
        entry = self._choose_model()
        metrics = self.metrics()
        exposed = metrics.flags if metrics else {}
        flags: dict[str, JsonValue] = {name: safe(str(value)) for name, value in exposed.items()}
        context = entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
        if isinstance(context, int):
            flags[vllm_flags.CONTEXT] = context  # stored runs have it under this name for every engine
        else:
            context = None
        names = [str(name) for name in (entry.get("root"), self.model) if name]  # vLLM's root is what it loaded
        checkpoint = next((name for name in names if not name.startswith(("/", "."))), PurePath(self.model).name)
        owner = _OWNERS.get(str(entry.get("owned_by")))
        if not owner:
            return SelfDescription(safe(checkpoint), None, None, context, flags)
        self.keeps_alive = all(engine.keeps_alive for engine in ENGINES.values() if engine.title == owner.title)
        return SelfDescription(safe(checkpoint), owner.title, self._version(owner), context, flags)

    def without_address(self, measurement: Measurement) -> Measurement:
        """Return a measurement without the server's address, which may be private and is no part of a result."""
        host = re.escape(httpx.URL(self.url).host)
        address = re.compile(rf"{re.escape(self.url)}|(?<![\w./-]){host}(:\d+|(?='))")

        def hidden(text: str) -> str:
            return address.sub("<server>", text)

        requests = [
            request.model_copy(update={"error": hidden(request.error)}) if request.error else request
            for request in measurement.requests
        ]
        details = dict(measurement.details)
        command = details.get("command")
        if isinstance(command, list):
            details["command"] = [hidden(word) for word in command]
        error = hidden(measurement.error) if measurement.error else None
        return replace(measurement, requests=requests, details=details, log=hidden(measurement.log), error=error)


@dataclass(frozen=True)
class RemoteBenchmark:
    """Loads a running server. No GPU is read: those of this machine may have nothing to do with it."""

    store: Store
    server: RemoteServer
    name: str  # the configuration's, in its runs
    setup: Setup | None  # that of the configuration which the user says it runs
    context: int | None
    client_vllm: Vllm  # the installation that `vllm bench` comes from
    tokenizer: Tokenizer

    def measure(self, experiment: Experiment, runs: Sequence[PendingRun], tick: Tick) -> Generator[Run, None, None]:
        """Yield each run once it is stored. Raises EnvironmentFault if the server stops answering."""
        server = self.server
        self._require_completion(tick)
        metrics = server.metrics()
        start = Start(command=[], env={}, capacity=metrics.capacity if metrics else Capacity())
        self.store.add_start(start, "The server was already running. Its log and its hardware are unknown.\n")
        recorder = Recorder(self.store, start, experiment.name, self.name, self.setup, sanity=self._sanity_check(tick))
        target = Target(
            server.url, server.model, self.tokenizer, api_key=server.api_key, keeps_alive=server.keeps_alive
        )
        pending = list(runs)
        while pending:
            survived = True
            with scratch() as folder, open_clients(pending, target, folder, self.client_vllm) as clients:
                runner = WorkloadRunner(
                    server, clients, [], experiment, self.store, folder, self.context, tick, start.id
                )
                while pending and survived:  # after a hang the client still waits, so the rest get a new one
                    current = pending.pop(0)
                    measurement = runner.measure(current)
                    yield recorder.add(current, server.without_address(measurement), folder)
                    survived = measurement.server_survived
            if not survived:
                self._require_completion(tick)

    def _sanity_check(self, tick: Tick) -> Sanity | None:
        if sanity.is_tiny(self.tokenizer.folder):
            return None
        try:
            check = sanity.SanityCheck(self.server, self.tokenizer.has_chat_format, tick)
            return check.run(self.context or sanity.LONG_TOKENS)
        except ServerFailed as failure:
            raise EnvironmentFault(
                "network", f"{failure} That happened during the sanity check, which asks a few easy questions."
            ) from None

    def _require_completion(self, tick: Tick) -> None:
        try:
            self.server.require_completion(tick)
        except ServerFailed as failure:
            if re.search("HTTP 40[13]", str(failure)):
                remedy = f"Export its key as {KEY}."
            else:
                remedy = "Once it responds at /v1/completions, run the same command to resume."
            raise EnvironmentFault("network", f"{failure} {remedy}") from None
