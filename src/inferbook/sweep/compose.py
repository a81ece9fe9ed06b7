"""A service as a Docker Compose file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inferbook.engines.vllm import fleet, served, variables
from inferbook.errors import InputError
from inferbook.runtime.stall import START_LIMIT_S
from inferbook.store.files import write_file
from inferbook.sweep.service import ROUTER_IMAGE, Service, as_yaml, literal

_MODELS = Path("/models")
_HEAD = f"""\
# Written by `inferbook export compose`. Set {variables.API_KEY}, and run `docker compose up --detach --wait`.
# The key guards only the API under /v1, so the port is published on 127.0.0.1, for a proxy that forwards only /v1.
# BIND_ADDRESS chooses another address. Gated checkpoints need HF_TOKEN.
"""
_UNATTENDED = {"restart": "unless-stopped", "logging": {"driver": "local"}}  # that driver rotates its logs


def _health_check(port: int, path: str) -> dict[str, object]:
    """Both images have Python. Unlike curl and urllib, http.client ignores a proxy in the environment."""
    script = (
        f'import http.client, sys; server = http.client.HTTPConnection("127.0.0.1", {port}); '
        f'server.request("GET", "{path}"); sys.exit(server.getresponse().status != 200)'
    )
    return {
        "test": ["CMD", "python3", "-c", script],
        "interval": "15s",
        "timeout": "20s",  # a loaded server is slow to answer
        "retries": 6,
        "start_period": f"{START_LIMIT_S}s",  # for the download and the first compilation
    }


def _server(service: Service, gpus: Sequence[int], port: int) -> dict[str, object]:
    volumes: list[object] = ["cache:/root/.cache"]  # checkpoints and compiled kernels
    checkpoints = dict(service.launch.checkpoints)
    for role, checkpoint in service.launch.checkpoints.items():
        if checkpoint.folder:
            checkpoints[role] = replace(checkpoint, folder=_MODELS / role)
            mount = {"source": literal(str(checkpoint.folder.resolve())), "target": str(_MODELS / role)}
            volumes.append({"type": "bind", **mount, "read_only": True, "bind": {"create_host_path": False}})
    program, *words = replace(service.launch, checkpoints=checkpoints).command(port)
    words[words.index("--host") + 1] = "0.0.0.0"
    required_key = "${" + variables.API_KEY + ":?set it to the key that clients must send}"
    secrets = {variables.API_KEY: required_key, "HF_TOKEN": None}
    env = variables.NO_REPORTS | {variables.READY_TIMEOUT: str(START_LIMIT_S)} | dict(service.launch.env)
    devices = [{"driver": "nvidia", "device_ids": [str(gpu) for gpu in gpus], "capabilities": ["gpu"]}]
    return {
        "image": service.image,
        "entrypoint": [program],
        "command": [literal(word) for word in words],
        "environment": secrets | {name: literal(value) for name, value in env.items()},
        "deploy": {"resources": {"reservations": {"devices": devices}}},
        "shm_size": "16gb",
        "volumes": volumes,
        "healthcheck": _health_check(port, "/health"),
        "labels": {"inferbook.configuration": literal(service.name)},
        **_UNATTENDED,
    }


def _router(servers: Sequence[str], port: int) -> dict[str, object]:
    program, *words = fleet.production_router([f"http://{name}:{port}" for name in servers], port)
    return {
        "image": ROUTER_IMAGE,
        "entrypoint": [program],
        "command": words,
        "depends_on": {name: {"condition": "service_healthy"} for name in servers},
        "healthcheck": _health_check(port, "/readiness"),
        **_UNATTENDED,
    }


def text(service: Service, gpus: Sequence[int], port: int) -> str:
    """Return the Compose file. Each replica takes its part of `gpus`, which are numbered as by nvidia-smi."""
    layout = service.layout
    if len(gpus) != layout.gpus or len(set(gpus)) != len(gpus):
        example = ",".join(map(str, range(layout.gpus)))
        raise InputError(f"--gpu-ids: list each of the service's {layout.gpus} GPUs once, as in {example}.")
    services = {}
    for index in range(layout.copies):
        own_gpus = gpus[index * layout.server_gpus : (index + 1) * layout.server_gpus]
        services[f"vllm-{index}" if layout.routed else "vllm"] = _server(service, own_gpus, port)
    if layout.routed:
        services["router"] = _router(list(services), port)
    front = services["router" if layout.routed else "vllm"]
    front["ports"] = [f"${{BIND_ADDRESS:-127.0.0.1}}:{port}:{port}"]
    served_name = str(served.settings(service.launch)["served_name"])
    project = re.sub(r"[^a-z0-9]+", "-", f"vllm-{served_name}".lower()).strip("-")
    return _HEAD + as_yaml({"name": project, "services": services, "volumes": {"cache": {}}})


def write(content: str, output: Path, force: bool) -> Path:
    """Write the file as `output`, or into that folder, and return its path. One that differs is kept unless `force`."""
    path = output if output.suffix.lower() in (".yml", ".yaml") else output / "compose.yaml"
    if path.parent.is_file():
        raise InputError(f"--output: {path.parent} is a file. Give a folder, or a name that ends in .yaml.")
    if path.exists() and path.read_bytes() != content.encode() and not force:
        raise InputError(f"{path} differs from what would be written. Pass --force, or another --output.")
    write_file(path, content.encode())
    return path
