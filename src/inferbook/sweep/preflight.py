"""Find out before a long sweep what would go wrong in the night, and say what it will take."""

from collections import Counter
from collections.abc import Sequence

from inferbook.errors import EnvironmentFault, InputError
from inferbook.measure.checkpoints import RESERVE_BYTES, free_bytes
from inferbook.measure.engine import Engine, has_nvcc
from inferbook.measure.tools import Tool
from inferbook.sweep.plan import Step, pending
from inferbook.sweep.progress import duration, estimate_s, say
from inferbook.sweep.runner import Sweep


def check_access(sweep: Sweep, steps: Sequence[Step]) -> dict[str, int]:
    """Skip the steps whose checkpoints cannot be had. Returns the bytes that the others have to download."""
    sizes: dict[str, int | EnvironmentFault] = {}
    for step in pending(steps):
        for role, checkpoint in step.launch.checkpoints.items():
            try:
                if not isinstance(known := sizes.get(checkpoint.name, 0), EnvironmentFault):
                    missing = sweep.checkpoints.missing_bytes(checkpoint, step.launch.needs_weights(role))
                    sizes[checkpoint.name] = max(known, missing)
            except EnvironmentFault as fault:
                sizes[checkpoint.name] = fault
            if isinstance(found := sizes[checkpoint.name], EnvironmentFault) and step.pending:
                sweep.skip(step, found)
    sweep.note(steps)
    with sweep.store.edit_ledger() as ledger:
        ledger.faults = []
    wanted = {checkpoint.name for step in pending(steps) for checkpoint in step.launch.checkpoints.values()}
    return {name: size for name, size in sizes.items() if name in wanted and isinstance(size, int) and size}


def describe(sweep: Sweep, steps: Sequence[Step], downloads: dict[str, int]) -> str:
    machine, todo = sweep.host.machine, pending(steps)
    hardware = f"{len(machine.gpus)} x {machine.gpus[0].name}" if machine.gpus else f"no GPU, {machine.cores} cores"
    stored = sum(not step.tasks and not step.skipped for step in steps)
    skipped = Counter(step.skipped for step in steps if step.skipped)
    lines = [
        f"Plan for {sweep.host.title} ({hardware})",
        f"  Configurations: {len(todo)} to measure, {stored} already stored, {skipped.total()} skipped",
        *(f"    {count} skipped: {reason}" for reason, count in skipped.items()),
    ]
    if not todo:
        return "\n".join(lines)
    first = [step for step in todo if step.first]
    early = f"; the first {len(first)} configurations take {duration(estimate_s(first))}" if first != todo else ""
    runs, total, free = sum(len(step.tasks) for step in todo), sum(downloads.values()), free_bytes()
    lines += [
        f"  Time: roughly {duration(estimate_s(todo))} for {runs} runs in a row (predicted){early if first else ''}",
        f"  Downloads: {total / 1e9:,.1f} GB in {len(downloads)} checkpoints, not counted in the time",
        f"  Disk: {free / 1e9:,.1f} GB free for checkpoints",
    ]
    if total + RESERVE_BYTES > free:
        remedy = "Free some, move HF_HOME, or pass --evict (make: EVICT=1), or the sweep will stop early."
        lines.append(f"    Too little for all. {'Its own downloads will be evicted.' if sweep.evict else remedy}")
    new = {engine.id for step in todo for engine in (step.engine, step.client) if not engine.installed}
    lines += sorted(f"  Engine: vLLM {engine.version} ({engine.build} build) will be installed" for engine in new)
    lines += sorted({f"  {tool} will be installed" for step in todo for tool in step.tools() if not tool.installed})
    if sweep.host.indices and not has_nvcc():
        lines.append("  Warning: there is no nvcc, which many kernels need. Install CUDA, or use environment.yml.")
    return "\n".join(lines)


def _install(sweep: Sweep, program: Engine | Tool, users: Sequence[Step]) -> None:
    try:
        if users:
            program.install(say)
    except EnvironmentFault as fault:
        say(str(fault))
        for step in users:
            sweep.skip(step, fault)
        sweep.note(users)


def prepare_engines(sweep: Sweep, steps: Sequence[Step]) -> None:
    """Install the engines, and have each one's own parser read its commands: free-form flags may hold typos."""
    for tool in dict.fromkeys(tool for step in pending(steps) for tool in step.tools()):
        _install(sweep, tool, [step for step in pending(steps) if tool in step.tools()])
    for engine in dict.fromkeys(engine for step in pending(steps) for engine in (step.client, step.engine)):
        users = [step for step in pending(steps) if engine in (step.engine, step.client)]
        _install(sweep, engine, users)
        served = [step for step in pending(users) if step.engine == engine]
        if len(pending(steps)) > 1 and served:  # a lone configuration's start is as quick a check
            refusals = engine.refusals([step.commands()[0] for step in served]) or []
            for step, refusal in zip(served, refusals, strict=False):
                if refusal:
                    raise InputError(
                        f"{step.experiment.path}: flags: vLLM {engine.id.version} refuses {step.configuration.name}: "
                        f"{refusal[:400]}. `{engine.vllm} serve --help=all` lists its flags."
                    )
