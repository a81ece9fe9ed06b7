"""Find out before a long sweep what would go wrong in the night, and say what it will take."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from inferbook import project
from inferbook.clients import inspect
from inferbook.engines import Engine
from inferbook.errors import EnvironmentFault, InputError
from inferbook.hardware.machine import Host
from inferbook.hardware.toolchain import has_nvcc
from inferbook.runtime.checkpoints import RESERVE_BYTES, free_bytes, on_the_cache_disk
from inferbook.runtime.tools import Tool
from inferbook.spec.spelling import readable
from inferbook.sweep import estimate, host_memory
from inferbook.sweep.estimate import duration
from inferbook.sweep.options import Budget
from inferbook.sweep.plan import PlanItem, pending
from inferbook.sweep.progress import say
from inferbook.sweep.runner import Sweep
from inferbook.texts import counted


def check_access(sweep: Sweep, items: Sequence[PlanItem]) -> dict[str, int]:
    """Skip the items whose checkpoints cannot be had. Returns the bytes that the others download, by checkpoint."""
    sizes: dict[str, int] = {}
    faults: dict[str, EnvironmentFault] = {}
    for item in pending(items):
        for role, checkpoint in item.launch.checkpoints.items():
            name = checkpoint.full_name
            if name not in faults:
                try:
                    missing = sweep.checkpoints.missing_bytes(checkpoint, item.launch.needs_weights(role))
                    sizes[name] = max(sizes.get(name, 0), missing)
                except EnvironmentFault as fault:
                    faults[name] = fault
            if name in faults and item.pending:
                sweep.skip(item, faults[name])
    sweep.note_skipped(items)
    wanted = {checkpoint.full_name for item in pending(items) for checkpoint in item.launch.checkpoints.values()}
    return {name: size for name, size in sizes.items() if size and name in wanted and name not in faults}


def describe(sweep: Sweep, items: Sequence[PlanItem], downloads: Mapping[str, int]) -> str:
    """Return the plan as the user is shown it: the configurations, and the time, disk and memory that they take."""
    machine = sweep.host.machine
    hardware = f"{len(machine.gpus)} x {machine.gpus[0].name}" if machine.gpus else f"no GPU, {machine.cores} cores"
    todo = pending(items)
    stored = sum(not item.runs and not item.skipped for item in items)
    skipped = Counter(item.skipped for item in items if item.skipped)
    lines = [
        f"Plan for {sweep.host.title} ({hardware})",
        f"  Configurations: {len(todo)} to measure, {stored} already stored, {skipped.total()} skipped",
    ]
    lines += [f"    {count} skipped: {reason}" for reason, count in skipped.items()]
    if todo:
        lines += _time(todo, sweep.options.budget)
        lines += _disk(todo, downloads, sweep.options.evict)
        lines += _memory(todo, sweep.host)
        compiles = any(item.engine.compiles_kernels for item in todo)
        if compiles and sweep.host.indices and not has_nvcc(os.environ):
            lines.append("  Warning: there is no nvcc, which many kernels need. Install CUDA, or use environment.yml.")
    return "\n".join(lines)


def _time(todo: Sequence[PlanItem], budget: Budget) -> Iterator[str]:
    runs = sum(len(item.runs) for item in todo)
    line = (
        f"  Time: roughly {duration(estimate.total_s(todo))} for {counted(runs, 'run')}, one after another (predicted)"
    )
    first_pass = [item for item in todo if item.in_first_pass]
    if 0 < len(first_pass) < len(todo):
        line += f"; the first {len(first_pass)} configurations take {duration(estimate.total_s(first_pass))}"
    yield line
    gpu_hours = estimate.gpu_hours(todo)
    if gpu_hours >= 1:
        yield f"  GPU hours: roughly {gpu_hours:,.0f} (predicted)"
    left_s = budget.left_s()
    if left_s is not None:
        fitting = f"about {estimate.fitting(todo, left_s)} of the {len(todo)} configurations (predicted)"
        yield f"  Budget: {duration(left_s)} for measuring, enough for {fitting}. The most informative come first."


def _to_install(todo: Sequence[PlanItem]) -> dict[str, int]:
    """Return the bytes of each engine and tool that is not installed yet, by its description."""
    sizes = {}
    for item in todo:
        for engine in (item.engine, item.client_vllm):
            if not engine.installed:
                sizes[f"Engine: {engine.title} {engine.id.version} ({engine.id.build} build)"] = engine.installed_bytes
        for tool in item.tools():
            if not tool.installed:
                sizes[str(tool)] = tool.installed_bytes
    return sizes


def _disk(todo: Sequence[PlanItem], downloads: Mapping[str, int], evict: bool) -> Iterator[str]:
    programs = _to_install(todo)
    for program, size in sorted(programs.items()):
        yield f"  {program} will be installed, and takes about {size / 1e9:g} GB"
    program_bytes = sum(programs.values())
    download_bytes = sum(downloads.values())
    yield f"  Downloads: {download_bytes / 1e9:,.1f} GB in {counted(len(downloads), 'checkpoint')}, on top of that time"
    free = free_bytes()
    if program_bytes and on_the_cache_disk(project.cache()):
        free = max(0, free - program_bytes)
        yield f"  Disk: {free / 1e9:,.1f} GB free for checkpoints, once the engine and tools are installed"
    else:
        yield f"  Disk: {free / 1e9:,.1f} GB free for checkpoints"
    if download_bytes + RESERVE_BYTES > free:
        remedy = "The sweep will stop early, unless you free space, move HF_HOME or pass --evict (make: EVICT=1)."
        if evict:
            remedy = "Checkpoints that inferbook downloaded will be deleted to make space."
        yield f"    That is too little for all checkpoints. {remedy}"
    free_for_programs = free_bytes(project.cache())
    if program_bytes > free_for_programs:
        remedy = "Free some space, or point INFERBOOK_CACHE at a larger disk."
        yield f"    Only {free_for_programs / 1e9:,.1f} GB are free for the engine and tools. {remedy}"


def _memory(todo: Sequence[PlanItem], host: Host) -> Iterator[str]:
    if host.memory_gib is None or host.shared_gib is None:
        return
    yield f"  Host memory: {host.memory_gib:,.0f} GiB, with {host.shared_gib:,.1f} GiB free in /dev/shm"
    pinned_gib = max(item.host_gib for item in todo)
    if pinned_gib:
        yield f"    The largest configuration pins {pinned_gib:,.0f} GiB of it (predicted)"
    if host.shared_gib < host_memory.SHARED_GIB and any(item.configuration.layout.server_gpus > 1 for item in todo):
        yield f"    Warning: {host_memory.TOO_LITTLE_SHARED}"


def prepare_engines(sweep: Sweep, items: Sequence[PlanItem]) -> None:
    """Install the engines, and have each one's own parser read its commands: free-form flags may hold typos."""
    tools = dict.fromkeys(tool for item in pending(items) for tool in item.tools())
    for tool in tools:
        _install(sweep, tool, [item for item in pending(items) if tool in item.tools()])
    _load_tasks(sweep, pending(items))
    engines = dict.fromkeys(engine for item in pending(items) for engine in (item.client_vllm, item.engine))
    for engine in engines:
        _install(sweep, engine, [item for item in pending(items) if engine in (item.engine, item.client_vllm)])
        served = [item for item in pending(items) if item.engine == engine]
        if served and len(pending(items)) > 1:  # a lone configuration's start is as quick a check
            _require_accepted(engine, served, sweep.options.budget)


def _install(sweep: Sweep, program: Engine | Tool, users: Sequence[PlanItem]) -> None:
    """Install a program if any item uses it. If that fails, those items are skipped."""
    if not users:
        return
    try:
        program.install(say)
    except EnvironmentFault as fault:
        say(str(fault))
        for item in users:
            sweep.skip(item, fault)
        sweep.note_skipped(users)


def _load_tasks(sweep: Sweep, items: Sequence[PlanItem]) -> None:
    """Have Inspect download its tasks' data, which a Slurm job may not reach. A failure skips its experiment."""
    for item in items:
        if not item.pending:
            continue
        names = [run.workload for run in item.runs]
        try:
            inspect.require_usable(item.experiment, names, sweep.options.budget.require_time)
        except InputError as fault:
            say(str(fault))
            alike = [other for other in items if other.experiment is item.experiment and other.pending]
            for other in alike:
                sweep.skip(other, fault)
            sweep.note_skipped(alike)


def _require_accepted(engine: Engine, items: Sequence[PlanItem], budget: Budget) -> None:
    refusals = engine.refusals([item.commands()[0] for item in items], budget.require_time) or []
    for item, refusal in zip(items, refusals, strict=False):
        if refusal:
            name = readable(item.configuration.name)
            problem = f"{engine.title} {engine.id.version} refuses {name}: {refusal[:400]}."
            remedy = engine.flags_help
            if len({one.settings.engine_name for one in item.experiment.configurations}) > 1:
                remedy += " Put each engine's flags under its name in `engines`."
            raise InputError(f"{item.experiment.path}: flags: {problem} {remedy}")
