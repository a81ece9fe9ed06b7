"""Check GPUs against their data sheets. Nothing here changes a setting."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import pynvml

from inferbook.hardware import nvml, power_caps
from inferbook.hardware.machine import cuda_env
from inferbook.hardware.nvml import Card
from inferbook.runtime import faults, processes
from inferbook.runtime.stall import stall_limit_s
from inferbook.sizing import cards as catalogue

Status = Literal["ok", "warning", "failed", "skipped"]
STRESS = Path(__file__).with_name("scripts") / "stress.py"
_CUDA = 13  # what the default engine's wheel is built for
# The least fraction of the data sheet that passes. “RTX PRO 6000 vs Two RTX 4090s” measured 92% and,
# of our sheet's figure, 67%.
_EXPECTED = {"bandwidth_gb_s": ("memory bandwidth", "GB/s", 0.75), "bf16_tflops": ("BF16 speed", "TFLOPS", 0.5)}
_PATHS = {
    pynvml.NVML_TOPOLOGY_INTERNAL: "on one board",
    pynvml.NVML_TOPOLOGY_SINGLE: "under one PCIe switch",
    pynvml.NVML_TOPOLOGY_MULTIPLE: "under several PCIe switches",
    pynvml.NVML_TOPOLOGY_HOSTBRIDGE: "under one host bridge",
    pynvml.NVML_TOPOLOGY_NODE: "within one NUMA node",
    pynvml.NVML_TOPOLOGY_SYSTEM: "across NUMA nodes",
}


@dataclass(frozen=True)
class Check:
    """One finding of `inferbook doctor`. `gpu` is the index of the GPU that it is about, if it is about one."""

    name: str
    status: Status
    detail: str
    gpu: int | None = None
    remedy: str | None = None


def check(name: str, good: bool, detail: str, remedy: str, gpu: int | None = None, bad: Status = "warning") -> Check:
    """Return a check that is ok if `good`, and otherwise has the status `bad` and the remedy."""
    return Check(name, "ok", detail, gpu) if good else Check(name, bad, detail, gpu, remedy)


def driver() -> Check:
    """Return whether the driver is new enough for the default engine."""
    cuda = pynvml.nvmlSystemGetCudaDriverVersion()
    detail = f"{nvml.driver_version()}, for CUDA {cuda // 1000}.{cuda % 1000 // 10}"
    return check("driver", cuda // 1000 >= _CUDA, detail, f"Install a driver for CUDA {_CUDA}.", bad="failed")


def card(gpu: Card) -> Iterator[Check]:
    """Yield the checks of one GPU that need no load: its memory, ECC, power limit, and whether it is free."""
    found = gpu.describe()
    mig = gpu.ask(pynvml.nvmlDeviceGetMigMode)
    sheet = catalogue.by_nvml_name(found.name)
    detail = f"{found.name}, {found.memory_mib:,} MiB"
    if mig and mig[0]:
        remedy = "Switch MIG off: inferbook uses whole GPUs."
        yield Check("card", "failed", f"{detail}, partitioned by MIG", gpu.index, remedy)
    elif sheet:
        complete = found.memory_mib >= 0.93 * sheet.memory_mib  # some GPUs give a sixteenth of their memory to ECC
        detail += f" of a published {sheet.memory_mib:,} MiB"
        yield check(
            "card", complete, detail, "It has less memory than its data sheet. Ask the vendor.", gpu.index, "failed"
        )
    else:
        yield Check("card", "warning", f"{detail}; no data sheet", gpu.index, "Add it to catalogue.toml to check it.")
    yield _ecc(gpu)
    yield _power(gpu, sheet)
    who = gpu.occupant()
    yield check(
        "use", not who, f"in use by {who}" if who else "free", "Stop that process before you benchmark.", gpu.index
    )


def _ecc(gpu: Card) -> Check:
    mode = gpu.ask(pynvml.nvmlDeviceGetEccMode)
    if not mode:
        return Check("ECC", "skipped", "this GPU has no ECC", gpu.index)
    if not mode[0]:
        return Check("ECC", "warning", "off", gpu.index, f"As root, run `nvidia-smi -i {gpu.index} -e 1` and reboot.")
    kind = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_AGGREGATE_ECC)
    errors = gpu.ask(pynvml.nvmlDeviceGetTotalEccErrors, *kind)
    rows = gpu.ask(pynvml.nvmlDeviceGetRemappedRows)
    unrepaired = bool(rows and any(rows[2:]))
    detail = "on" if errors is None else f"on, {errors} uncorrected errors in its lifetime"
    if unrepaired:
        detail += ", a repair of its memory is pending or has failed"
    return check("ECC", not errors and not unrepaired, detail, "Ask the vendor to look at it.", gpu.index, "failed")


def _power(gpu: Card, sheet: catalogue.Card | None) -> Check:
    cap_w, span = gpu.cap_w(), gpu.cap_range_w()
    if not cap_w:
        return Check("power limit", "skipped", "this GPU does not report its power limit", gpu.index)
    rated_w = sheet.power_w if sheet else (gpu.ask(pynvml.nvmlDeviceGetPowerManagementDefaultLimit) or 0) / 1000
    detail = f"{cap_w} W of a rated {rated_w:g} W"
    if span:
        detail += f", adjustable from {span[0]:g} to {span[1]:g} W"
    remedy = "If that is not intended, check `nvidia-smi -pl`, the server's BMC, and the power cable's rating."
    if power_caps.note_of(gpu).exists():
        return Check("power limit", "warning", f"{detail}; set by a sweep", gpu.index, "The next sweep restores it.")
    return check("power limit", cap_w >= rated_w, detail, remedy, gpu.index)


def link(gpu: Card, loaded: tuple[int, int] | None) -> Check:
    """Return the check of a GPU's PCIe link, by its generation and width under load, or else the slot's limits.

    An idle link slows down to save power, so its present state would not tell.
    """
    if loaded:
        generation, width = loaded
    else:
        generation = gpu.ask(pynvml.nvmlDeviceGetMaxPcieLinkGeneration) or 0
        width = gpu.ask(pynvml.nvmlDeviceGetMaxPcieLinkWidth) or 0
    if not generation or not width:
        return Check("PCIe", "skipped", "this GPU does not report its link", gpu.index)
    sheet = catalogue.by_nvml_name(gpu.describe().name)
    rated = (sheet and sheet.pcie_generation) or gpu.ask(pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration) or generation
    lanes = (sheet and sheet.pcie_width) or 16
    detail = f"Gen{generation} x{width} {'under load' if loaded else 'at most'}; the GPU can do Gen{rated} x{lanes}"
    remedy = "Check the slot, its riser and the BIOS: tensor parallelism waits on this link."
    return check("PCIe", generation >= rated and width >= lanes, detail, remedy, gpu.index)


def topology(cards: Sequence[Card]) -> Iterator[Check]:
    """Yield a check for each kind of path between two GPUs."""
    paths: dict[int | None, list[str]] = {}
    for one, other in combinations(cards, 2):
        level = one.ask(pynvml.nvmlDeviceGetTopologyCommonAncestor, other.handle)
        paths.setdefault(level, []).append(f"{one.index}-{other.index}")
    for level, pairs in paths.items():
        detail = f"GPUs {', '.join(pairs)}: {_PATHS.get(level, 'the driver does not report the path')}"
        # In a larger server some pairs are bound to be apart. It matters for the one that two-GPU layouts get.
        apart = level == pynvml.NVML_TOPOLOGY_SYSTEM and f"{cards[0].index}-{cards[1].index}" in pairs
        remedy = "Put two GPUs of one CPU socket first in CUDA_VISIBLE_DEVICES, or move a GPU."
        yield Check("topology", "skipped", detail) if level is None else check("topology", not apart, detail, remedy)


def under_load(gpu: Card, python: Path, env: Mapping[str, str]) -> Iterator[Check]:
    """Load a GPU for a few seconds, and yield the checks of its PCIe link, memory bandwidth and BF16 speed.

    `python` must have torch, and `env` is its environment.
    """
    command = (python, STRESS, "cuda", "8192", "3")
    fastest_link = (0, 0)
    deadline = time.monotonic() + stall_limit_s()
    with (
        processes.scratch() as folder,
        processes.Process(command, {**env, **cuda_env([gpu.index])}, folder / "stress.log") as stress,
    ):
        while stress.exit_code is None and time.monotonic() < deadline:
            generation = gpu.ask(pynvml.nvmlDeviceGetCurrPcieLinkGeneration) or 0
            width = gpu.ask(pynvml.nvmlDeviceGetCurrPcieLinkWidth) or 0
            fastest_link = max(fastest_link, (generation, width))
            time.sleep(0.1)
        code = stress.exit_code
        log = stress.output()
    yield link(gpu, fastest_link if code == 0 and all(fastest_link) else None)
    if code == 0:
        last_json = next(line for line in reversed(log.splitlines()) if line.startswith("{"))
        yield from _against_data_sheet(gpu, json.loads(last_json))
    else:
        detail = "it hung" if code is None else faults.deciding_line(log)
        yield Check("load test", "failed", detail, gpu.index, "vLLM will not run either. Check the driver and the GPU.")


def _against_data_sheet(gpu: Card, measured: Mapping[str, float]) -> Iterator[Check]:
    sheet = catalogue.by_nvml_name(gpu.describe().name)
    for field, (name, unit, least) in _EXPECTED.items():
        detail = f"{measured[field]:,.0f} {unit} measured"
        rated = getattr(sheet, field, None)
        if not rated:
            yield Check(name, "skipped", f"{detail}; nothing published to compare it with", gpu.index)
            continue
        detail += f", {measured[field] / rated:.0%} of a published {rated:,.0f} {unit}"
        remedy = f"A healthy GPU reaches at least {least:.0%}. Check its cooling and power limit."
        yield check(name, measured[field] >= least * rated, detail, remedy, gpu.index, "failed")
