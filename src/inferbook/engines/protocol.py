"""What inferbook needs from an inference engine, and the engine-neutral values that pass between the two."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

import httpx
from pydantic import JsonValue

from inferbook.engines.metrics import Metrics
from inferbook.errors import EnvironmentFault
from inferbook.hardware.machine import cuda_env
from inferbook.runtime import faults
from inferbook.runtime.processes import Command
from inferbook.runtime.tools import Tool
from inferbook.spec.configuration import Checkpoint, Configuration
from inferbook.spec.layout import Layout, Role
from inferbook.store.records import Capacity, EngineId

Flags = Mapping[str, JsonValue]  # by their names, without the dashes in front


@dataclass(frozen=True)
class Launch:
    """All of a configuration that reaches the server. Its checkpoints, flags and variables enter a run's key."""

    engine: "type[Engine]"
    checkpoints: Mapping[str, Checkpoint]  # by role: model, and perhaps tokenizer and draft
    flags: Flags
    env: Mapping[str, str]
    random_weights: bool = False  # whether the flags make the engine invent weights, so that none are downloaded
    trust_remote_code: bool = False  # whether the flags let a checkpoint's own code run
    obstacle: str | None = None  # why it cannot be served on the CPU, if it was asked for there
    routing: str | None = None  # the configuration's, for the router in front of several servers

    @property
    def served_name(self) -> str:
        """The name by which requests ask for the model."""
        return self.checkpoints["model"].name

    def needs_weights(self, role: str) -> bool:
        """Return whether the checkpoint in this role must be downloaded with its weights."""
        return role != "tokenizer" and not self.random_weights

    def command(self, port: int = 8000) -> list[str]:
        """Return the command that starts one server on 127.0.0.1."""
        return self.engine.command(self, port)


@dataclass(frozen=True)
class ServerProcess:
    """One process of a deployment: a server, or the router in front of several."""

    name: str
    role: Role | None  # None for the router
    port: int
    command: Sequence[str]  # as it is shown and stored, without this machine's paths
    env: Mapping[str, str]  # what is added to the engine's environment

    @property
    def url(self) -> str:
        """Its address."""
        return f"http://127.0.0.1:{self.port}"


@dataclass(frozen=True)
class LogFacts:
    """What a server's log says about its start."""

    capacity: Capacity = field(default_factory=Capacity)
    compile_cache: Literal["warm", "cold"] | None = None  # None if nothing was compiled or loaded
    kernels: Mapping[str, str] = field(default_factory=dict)  # the backend of each of attention, gemm and moe
    lacked_compiler: bool = False  # whether it fell back to slower kernels because it could not compile others


class Engine(Protocol):
    """An inference engine with an OpenAI-compatible server, in an environment of its own.

    The class knows the engine's flags, metrics and log. An instance is one installation of it, and must be hashable.
    A subclass writes the four abstract methods. The others suit a single server that needs no installing.
    """

    title: ClassVar[str]  # its name in messages
    # The flags that would contradict a setting, or take the server out of inferbook's hands, each with its remedy.
    reserved_flags: ClassVar[Mapping[str, str]] = {}
    lacks: ClassVar[Mapping[str, str]] = {}  # the settings that mean nothing to it, each with the reason
    reads_gguf: ClassVar[bool] = False  # whether its checkpoints are GGUF files, and not folders of safetensors
    compiles_kernels: ClassVar[bool] = True  # whether it needs nvcc when it first starts on a GPU
    keeps_alive: ClassVar[bool] = True  # whether a client may reuse a connection after a streamed output
    # For `inferbook production`: the series of `measure.prometheus` that each of its metrics is.
    prometheus_series: ClassVar[Mapping[str, str]] = {}

    id: EngineId  # enters every run's key; its `name` is the one in `ENGINES`
    program: Path

    # From a configuration to a command.

    @classmethod
    def unsupported(cls, configuration: Configuration, on_cpu: bool) -> Iterator[tuple[str, str]]:
        """Yield each setting whose value it cannot serve, with the reason and the remedy. `launch` sees none such."""
        if configuration.layout.routed:
            yield "layout", f"inferbook cannot put a router in front of {cls.title}. Start one yourself, and use --url."

    @classmethod
    @abstractmethod
    def launch(cls, configuration: Configuration, on_cpu: bool) -> Launch:
        """Return a configuration's settings as this engine's flags and variables."""

    @classmethod
    @abstractmethod
    def command(cls, launch: Launch, port: int) -> list[str]:
        """Return the command that starts one server on 127.0.0.1. Its first word stands for `program`."""

    @classmethod
    def host_memory_gib(cls, configuration: Configuration, launch: Launch, shared_gib: float) -> float:
        """Return the host memory that its servers pin for as long as they run, where /dev/shm has `shared_gib` free."""
        return 0

    @classmethod
    def tiny_model_flags(cls, like: Flags) -> Flags | None:
        """Return the flags that serve random weights, with GPUs that talk as under `like`; or None if it cannot."""
        return None

    # Installing.

    @classmethod
    @abstractmethod
    def locate(cls, choice: str, gpu: bool) -> "Engine":
        """Return the installation for `default`, a version or a path, on GPUs or on the CPU. Installs nothing."""

    @property
    def installed(self) -> bool:
        """Whether it can be started without `install`."""
        return True

    @property
    def installed_bytes(self) -> int:
        """Roughly the disk space that `install` takes."""
        return 0

    def obstacle(self) -> str | None:
        """Return why it cannot be had on this machine, or None if it can."""
        return None

    def install(self, say: Callable[[str], None]) -> None:
        """Install it unless that is done. Raises EnvironmentFault."""
        return

    def tools(self, layout: Layout) -> list[Tool]:
        """Return the other programs that a layout needs, such as a router."""
        return []

    def missing_program(self) -> str | None:
        """Return the program for lack of which it would fall back to slower kernels, if one is missing."""
        return None

    # Starting.

    def environ(self, host_gib: float = 0) -> dict[str, str]:
        """Return the whole environment of its processes. `host_gib` is the host memory that the model will hold."""
        return dict(os.environ)

    def shell_settings(self) -> dict[str, str]:
        """Return the user's exported variables that may change its speed. They enter a run's key."""
        return {}

    def processes(
        self, launch: Launch, layout: Layout, gpus: Sequence[int], ports: Sequence[int]
    ) -> list[ServerProcess]:
        """Return the processes of a deployment on the GPUs with these indices. The last one takes the requests."""
        env = cuda_env(gpus) | dict(launch.env)
        return [ServerProcess("whole-0", "whole", ports[0], launch.command(ports[0]), env)]

    def invocation(self, process: ServerProcess, host_gib: float) -> tuple[Command, dict[str, str]]:
        """Return the command and the whole environment with which a process is started on this machine."""
        return [self.program, *process.command[1:]], self.environ(host_gib) | dict(process.env)

    def refusals(
        self, commands: Sequence[Sequence[str]], tick: Callable[[], None] = lambda: None
    ) -> list[str | None] | None:
        """Return what its own argument parser says against each command, or None if it cannot be asked."""
        return None

    @property
    def flags_help(self) -> str:
        """A sentence that says where its flags are listed."""
        return f"`{self.program} --help` lists its flags."

    def is_ready(self, process: ServerProcess, http: httpx.Client) -> bool:
        """Return whether a process takes requests. An httpx.HTTPError counts as no."""
        return http.get(f"{process.url}/health", timeout=2).is_success

    # Reading what a server says.

    @classmethod
    @abstractmethod
    def read_metrics(cls, pages: Mapping[str, str]) -> Metrics | None:
        """Return the figures in the /metrics page of each server, by its name; or None if none is this engine's."""

    @classmethod
    def read_log(cls, log: str) -> LogFacts:
        """Return the KV cache capacity and the kernels that a server's log names."""
        return LogFacts()

    @classmethod
    def ended_itself(cls, log: str) -> bool:
        """Return whether a server that died of a signal sent that signal itself, after a failure of its own."""
        return False

    @classmethod
    def environment_fault(cls, log: str, starting: bool) -> EnvironmentFault | None:
        """Return the machine's fault that a failed server's log shows, or None if the configuration is to blame."""
        return faults.recognise(log)

    @classmethod
    def deciding_line(cls, log: str) -> str:
        """Return the line of a failed server's log that says why it failed."""
        return faults.deciding_line(log)

    @classmethod
    def refused_flags(cls, exit_code: int | None, failure: str) -> str | None:
        """Return its argument parser's complaint, if that is why a start failed. The default knows argparse's."""
        if exit_code == 2 and ": error: " in failure:
            return failure.rpartition(": error: ")[2]
        return None
