"""Accept a delivered server: all that can be checked before the first sweep."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from inferbook import clients, engines, project
from inferbook.engines.vllm import cpu_build
from inferbook.engines.vllm.engine import INSTALLED_BYTES, Vllm
from inferbook.errors import EnvironmentFault, SweepStopped
from inferbook.hardware import inspection, machine, memory, nvml, occupancy
from inferbook.hardware.inspection import Check, Status, check
from inferbook.runtime import processes
from inferbook.runtime.checkpoints import RESERVE_BYTES, Checkpoints, free_bytes
from inferbook.spec.configuration import Checkpoint, Configuration
from inferbook.spec.experiment import Selected
from inferbook.store.folder import Store
from inferbook.sweep import host_memory, node_check, plan
from inferbook.sweep.node_check import NodeCheck
from inferbook.sweep.options import Options
from inferbook.sweep.progress import say

_NO_LOAD = "left out by --no-load"


def examine(selected: Sequence[Selected], store: Store, options: Options, load: bool) -> Iterator[Check]:
    """Yield each check as it is done. Without `load`, those that put work on a GPU are skipped."""
    configurations = [configuration for _, configuration in selected]
    try:
        yield from _gpus(options, load)
        host = machine.detect()
    except EnvironmentFault as fault:
        yield Check("driver", "failed", str(fault))
    else:
        if host.indices:
            yield from _node_checks(selected, host, options, load)
        else:
            yield _cpu_compiler()
        yield from _memory(configurations, host)
    yield _open_files(selected)
    yield from _checkpoints(configurations, store)
    yield from _disks(store.path)


def _gpus(options: Options, load: bool) -> Iterator[Check]:
    with machine.visible_cards() as gpus:
        if not gpus:
            yield Check("cards", "skipped", "no NVIDIA GPU was found, so the GPU checks are skipped")
            return
        yield inspection.driver()
        kinds = sorted({gpu.describe().name for gpu in gpus})
        remedy = "The GPUs differ. A sweep uses only those of the same model as the largest."
        yield check("cards", len(kinds) == 1, f"{len(gpus)} found: {', '.join(kinds)}", remedy)
        yield from inspection.topology(gpus)
        for gpu in gpus:
            yield from inspection.card(gpu)
            if not load:
                yield from _without_load_test(gpu, "skipped", _NO_LOAD)
            elif gpu.occupant():
                yield from _without_load_test(gpu, "skipped", "the GPU is in use")
            else:
                yield from _load_test(gpu, options)


def _load_test(gpu: nvml.Card, options: Options) -> Iterator[Check]:
    """The test runs on the torch that comes with vLLM."""
    try:
        vllm = Vllm.locate(options.engine, gpu=True)
        vllm.install(say)
        if not vllm.python:
            yield from _without_load_test(gpu, "skipped", f"there is no python beside {vllm.program}")
            return
        with occupancy.reserve([gpu]):
            yield from inspection.under_load(gpu, vllm.python, vllm.environ())
    except EnvironmentFault as fault:
        yield from _without_load_test(gpu, "failed", str(fault))
    except SweepStopped as taken:
        yield from _without_load_test(gpu, "skipped", str(taken))


def _without_load_test(gpu: nvml.Card, status: Status, reason: str) -> Iterator[Check]:
    yield inspection.link(gpu, None)
    yield Check("load test", status, reason, gpu.index)


def _cpu_compiler() -> Check:
    obstacle = cpu_build.obstacle()
    return check(
        "compiler",
        not obstacle,
        obstacle or "vLLM's CPU backend can be built",
        "Without a GPU or that backend, nothing can be measured.",
    )


def _node_checks(selected: Sequence[Selected], host: machine.Host, options: Options, load: bool) -> Iterator[Check]:
    """Yield the checks with which a sweep begins."""
    items = [plan.place(experiment, configuration, host, options) for experiment, configuration in selected]
    compiling = next((item for item in items if item.engine.compiles_kernels), None)
    if compiling:
        yield _attempt(node_check.compiler(compiling, host))
    runnable = [item for item in items if not item.skipped and item.engine.installed]
    for parallelism in node_check.parallelism(runnable, host):
        yield _on_two_gpus(parallelism, host) if load else Check(parallelism.name, "skipped", _NO_LOAD)


def _on_two_gpus(one: NodeCheck, host: machine.Host) -> Check:
    with host.cards(2) as gpus:
        if any(gpu.occupant() for gpu in gpus):
            return Check(one.name, "skipped", "a GPU is in use")
        try:
            with occupancy.reserve(gpus):
                return _attempt(one)
        except SweepStopped as taken:
            return Check(one.name, "skipped", str(taken))


def _attempt(one: NodeCheck) -> Check:
    try:
        one.attempt(lambda: None)
    except EnvironmentFault as fault:
        return Check(one.name, "failed", str(fault))
    return Check(one.name, "ok", one.claim)


def _memory(configurations: Sequence[Configuration], host: machine.Host) -> Iterator[Check]:
    fitting = [one for one in configurations if one.layout.gpus <= len(host.indices)]
    needed_gib = max((host_memory.pinned_gib(one, engines.launch(one), host) for one in fitting), default=0)
    detail = f"{memory.limit_gib():,.0f} GiB available; the largest configuration pins {needed_gib:,.0f} GiB"
    yield check("host memory", needed_gib <= memory.limit_gib(), detail, "A sweep skips configurations that need more.")
    enough = memory.shared_gib() >= host_memory.SHARED_GIB or all(one.layout.server_gpus == 1 for one in fitting)
    yield check("/dev/shm", enough, f"{memory.shared_gib():,.1f} GiB free", host_memory.TOO_LITTLE_SHARED)


def _open_files(selected: Sequence[Selected]) -> Check:
    workloads = [workload for experiment, _ in selected for workload in experiment.workloads.values()]
    try:
        clients.require_open_files(workloads)
    except EnvironmentFault as fault:
        return Check("open files", "failed", str(fault))
    return Check("open files", "ok", f"the limit is {processes.open_file_limit():,}")


def _checkpoints(configurations: Sequence[Configuration], store: Store) -> Iterator[Check]:
    needs_weights: dict[Checkpoint, bool] = {}
    for configuration in configurations:
        launch = engines.launch(configuration)
        needs_weights |= {checkpoint: launch.needs_weights(role) for role, checkpoint in launch.checkpoints.items()}
    checkpoints = Checkpoints(store)
    sizes = []
    for checkpoint, weights in needs_weights.items():
        try:
            sizes.append(checkpoints.missing_bytes(checkpoints.pin(checkpoint, remember=False), weights))
        except EnvironmentFault as fault:
            yield Check("checkpoints", "warning", str(fault))
            if fault.kind == "network":
                return
    if sizes:
        yield Check("checkpoints", "ok", f"{len(sizes)} of {len(needs_weights)} accessible")
        detail = f"{free_bytes() / 1e9:,.0f} GB free for checkpoints, {sum(sizes) / 1e9:,.1f} GB to download"
        bad: Status = "failed" if max(sizes) + RESERVE_BYTES > free_bytes() else "warning"
        remedy = "Point HF_HOME at a larger disk, or pass --evict, which needs space for only the largest checkpoint."
        yield check("disk", sum(sizes) + RESERVE_BYTES <= free_bytes(), detail, remedy, bad=bad)


def _disks(results: Path) -> Iterator[Check]:
    places = (
        ("results", results, RESERVE_BYTES, "pass --results"),
        ("engines", project.cache(), INSTALLED_BYTES["official"], "set INFERBOOK_CACHE"),
        ("temporary files", Path(tempfile.gettempdir()), RESERVE_BYTES, "set TMPDIR"),
    )
    for what, path, needed, remedy in places:
        free = free_bytes(path)
        detail = f"{free / 1e9:,.0f} GB free for {what}"
        yield check("disk", free >= needed, detail, f"Free {needed / 1e9:g} GB, or {remedy}.")
