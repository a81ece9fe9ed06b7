"""Describe this machine, and find the GPUs that a sweep may use."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from inferbook.errors import EnvironmentFault, InputError
from inferbook.store.records import Gpu, Hardware, Machine


@dataclass(frozen=True)
class Host:
    machine: Machine
    indices: tuple[int, ...] = ()  # NVML's number for each of machine.gpus

    def hardware(self, gpus: int) -> Hardware:
        used = self.machine.gpus[:gpus]
        if not used:
            return Hardware(kind="cpu", name=self.machine.cpu, count=self.machine.cores)
        cap_w = min((gpu.power_cap_w for gpu in used if gpu.power_cap_w), default=None)
        return Hardware(kind="gpu", name=used[0].name, count=len(used), power_cap_w=cap_w)

    def gpu_env(self, gpus: int) -> dict[str, str]:
        # CUDA numbers the cards as NVML does only in bus order. Older vLLMs refuse UUIDs here.
        visible = ",".join(map(str, self.indices[:gpus]))
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": visible}


def detect() -> Host:
    cards, driver = _cards()
    # A server may hold a small card for its display. Only those like the largest take part.
    largest = max(cards.values(), key=lambda gpu: gpu.memory_mib, default=None)
    usable = {index: gpu for index, gpu in cards.items() if largest and gpu.name == largest.name}
    machine = Machine(
        cpu=_processor(),
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        memory_gib=round(psutil.virtual_memory().total / 2**30, 1),
        os=f"{platform.system()} {platform.release().split('-')[0]} {platform.machine()}",
        python=platform.python_version(),
        gpus=tuple(usable.values()),
        driver=driver,
    )
    return Host(machine, tuple(usable))


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: *(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1].strip()
    return platform.processor() or platform.machine()


@contextmanager
def _nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


def _cards() -> tuple[dict[int, Gpu], str | None]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        return {}, None
    try:
        with _nvml():
            handles = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
            uuids = [pynvml.nvmlDeviceGetUUID(handle) for handle in handles]
            indices = range(len(handles)) if visible is None else [_index(w.strip(), uuids) for w in visible.split(",")]
            return {i: _describe(handles[i]) for i in indices}, pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError_LibraryNotFound:
        return {}, None
    except pynvml.NVMLError as error:
        remedy = "Repair the driver until nvidia-smi works, or set CUDA_VISIBLE_DEVICES= (empty) to use the CPU."
        raise EnvironmentFault("driver", f"NVIDIA's library is installed but fails: {error}. {remedy}") from error


def _index(word: str, uuids: list[str]) -> int:
    found = [i for i, uuid in enumerate(uuids) if word == str(i) or (word.startswith("GPU-") and uuid.startswith(word))]
    if len(found) != 1:
        remedy = "Use the numbers or UUIDs of whole cards that `nvidia-smi -L` lists."
        raise InputError(f"CUDA_VISIBLE_DEVICES: '{word}' is not one of this machine's {len(uuids)} GPUs. {remedy}")
    return found[0]


def _describe(handle: object) -> Gpu:
    cap_w = None
    with suppress(pynvml.NVMLError_NotSupported):
        cap_w = round(pynvml.nvmlDeviceGetPowerManagementLimit(handle) / 1000)
    memory_mib = pynvml.nvmlDeviceGetMemoryInfo(handle).total // 2**20
    return Gpu(name=pynvml.nvmlDeviceGetName(handle), memory_mib=memory_mib, power_cap_w=cap_w)
