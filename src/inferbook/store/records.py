"""The stored formats. They hold facts only; verdicts are derived on reading."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from inferbook.spec.workload import Workload

FORMAT = 1


def _now() -> datetime:
    return datetime.now(UTC)


def _new_id() -> str:
    return f"{_now():%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Gpu(Record):
    name: str
    memory_mib: int
    power_cap_w: int | None = None


class Machine(Record):
    cpu: str
    cores: int
    memory_gib: float
    os: str
    python: str
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None


class Hardware(Record):
    """What a run ran on: the GPUs that it used, or else the processor's cores."""

    kind: Literal["gpu", "cpu"]
    name: str
    count: int
    power_cap_w: int | None = None


class EngineId(Record):
    version: str
    build: Literal["official", "cpu", "own"]


class Revision(Record):
    name: str
    revision: str | None


class Identity(Record):
    """All that affects a run's figures. Never a host, port, path or price, nor inferbook's own version."""

    checkpoints: Mapping[str, Revision]
    flags: Mapping[str, JsonValue]
    env: Mapping[str, str]
    workload: Workload
    engine: EngineId
    client: EngineId
    hardware: Hardware

    @property
    def dummy_weights(self) -> bool:
        return self.flags.get("load-format") == "dummy"

    @property
    def key(self) -> str:
        canonical = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()[:16]


class Request(Record):
    start_s: float  # from the first request's start
    input_tokens: int
    output_tokens: int
    ttft_ms: float | None  # None if no token came
    chunk_gaps_ms: list[float]  # under speculation, a chunk holds several tokens
    error: str | None


class Summary(Record):
    """The per-request table added up. Tokens and latencies count only the requests that got every token."""

    duration_s: float
    completed: int
    errored: int
    truncated: int
    input_tokens: int
    output_tokens: int
    median_ttft_ms: float | None
    median_tpot_ms: float | None


class Capacity(Record):
    """The KV cache as the server states it, for one engine; a data-parallel server has several."""

    tokens: int | None = None
    max_concurrency: float | None = None
    pool_gib: float | None = None
    weights_gib: float | None = None


class Stored(Record):
    format: int = FORMAT
    id: str = Field(default_factory=_new_id)
    stored_at: datetime = Field(default_factory=_now)


class Start(Stored):
    machine: Machine
    command: list[str]
    env: Mapping[str, str]
    seconds: float
    capacity: Capacity = Capacity()
    error: str | None = None


class Run(Stored):
    evidence: Literal["measured"] = "measured"
    key: str
    identity: Identity
    repeat: int
    start: str
    # The names at the time, for people. The report finds runs by their identity.
    experiment: str
    configuration: str
    workload: str
    summary: Summary | None = None
    error: str | None = None
