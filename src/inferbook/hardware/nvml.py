"""The boundary to NVIDIA's management library. GPUs go by UUID, and every figure carries its unit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pynvml

from inferbook.errors import EnvironmentFault
from inferbook.store.records import Gpu, Reading

THROTTLE_REASONS = {
    "power cap": pynvml.nvmlClocksEventReasonSwPowerCap,
    "heat": pynvml.nvmlClocksEventReasonSwThermalSlowdown | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "hardware slowdown": pynvml.nvmlClocksEventReasonHwSlowdown | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
}
_UNAVAILABLE = (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound, pynvml.NVMLError_NoPermission)
_REPAIR = "Repair the driver until nvidia-smi works, or set CUDA_VISIBLE_DEVICES= (empty) to use the CPU."
Error = pynvml.NVMLError


class Card:
    """NVML's handle for one GPU. It is valid only inside `with cards()`."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self.uuid: str = pynvml.nvmlDeviceGetUUID(self.handle)

    def ask(self, query: Callable[..., Any], *arguments: object) -> Any:
        """Return the answer to one of NVML's queries, or None where this GPU or driver does not give one."""
        try:
            return query(self.handle, *arguments)
        except _UNAVAILABLE:
            return None

    def _thousandths(self, query: Callable[..., Any]) -> float | None:
        value = self.ask(query)
        return None if value is None else value / 1000

    def describe(self) -> Gpu:
        """Return the GPU's name, memory and power cap, as they are stored."""
        memory_mib = pynvml.nvmlDeviceGetMemoryInfo(self.handle).total // 2**20
        return Gpu(name=pynvml.nvmlDeviceGetName(self.handle), memory_mib=memory_mib, power_cap_w=self.cap_w())

    def capability(self) -> tuple[int, int] | None:
        """Return its compute capability, such as (12, 0) for SM120, if the driver tells it."""
        found: tuple[int, int] | None = self.ask(pynvml.nvmlDeviceGetCudaComputeCapability)
        return found

    def limit_mw(self) -> int | None:
        """Return the power limit that software has set, exactly, in milliwatts."""
        limit: int | None = self.ask(pynvml.nvmlDeviceGetPowerManagementLimit)
        return limit

    def set_limit_mw(self, limit: int) -> None:
        """Set the power limit, in milliwatts. Needs root."""
        pynvml.nvmlDeviceSetPowerManagementLimit(self.handle, limit)

    def cap_w(self) -> int | None:
        """Return the power cap in force, in watts. The server's controller may hold it below `limit_mw`."""
        limit = self.ask(pynvml.nvmlDeviceGetEnforcedPowerLimit) or self.limit_mw()
        return round(limit / 1000) if limit else None

    def cap_range_w(self) -> tuple[float, float] | None:
        """Return the lowest and highest power cap that can be set, in watts."""
        ends = self.ask(pynvml.nvmlDeviceGetPowerManagementLimitConstraints)
        return (ends[0] / 1000, ends[1] / 1000) if ends else None

    def read(self, place: int) -> Reading:
        """Return one reading of its sensors. `place` is its position among the run's GPUs."""
        memory = self.ask(pynvml.nvmlDeviceGetMemoryInfo)
        return Reading(
            gpu=place,
            energy_j=self._thousandths(pynvml.nvmlDeviceGetTotalEnergyConsumption),
            time_s=time.perf_counter(),
            power_w=self._thousandths(pynvml.nvmlDeviceGetPowerUsage),
            cap_w=self.cap_w(),
            sm_clock_mhz=self.ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self.ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            temperature_c=self.ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
            throttle_reasons=self.ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons),
            memory_mib=memory and memory.used // 2**20,
        )

    def occupant(self) -> str | None:
        """Return who is using the GPU, or None. A desktop does not count; other containers show only as memory."""

        def pids(query: Callable[..., Any]) -> set[int]:
            return {process.pid for process in self.ask(query) or ()}

        desktop = pids(pynvml.nvmlDeviceGetGraphicsRunningProcesses)
        others = sorted(pids(pynvml.nvmlDeviceGetComputeRunningProcesses) - desktop)
        if others:
            return f"process {', '.join(map(str, others))}"
        memory = self.ask(pynvml.nvmlDeviceGetMemoryInfo)
        if memory and memory.used > max(2 * 2**30, memory.total / 20):
            return f"a process that holds {memory.used / 2**30:.1f} GiB"
        return None


def _initialise() -> bool:
    """Return whether NVIDIA's library is installed."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound:
        return False
    return True


@contextmanager
def cards() -> Iterator[list[Card]]:
    """Yield all GPUs in NVML's order; none if the library is not installed. A library that fails raises a fault."""
    try:
        if not _initialise():
            yield []
            return
        try:
            yield [Card(index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise EnvironmentFault("driver", f"NVIDIA's library is installed but fails: {error}. {_REPAIR}") from error


def driver_version() -> str:
    """Return the NVIDIA driver's version. Call it inside `with cards()`."""
    return str(pynvml.nvmlSystemGetDriverVersion())
