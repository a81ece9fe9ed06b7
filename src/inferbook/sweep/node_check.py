"""Prove in minutes what a long sweep on GPUs relies on, and the smoke experiment does not use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from inferbook.engines import Engine, Launch
from inferbook.errors import EnvironmentFault, SweepStopped
from inferbook.hardware import occupancy, toolchain
from inferbook.hardware.machine import Host
from inferbook.measure import tiny_server
from inferbook.measure.endpoint import Tick
from inferbook.sweep.options import Budget
from inferbook.sweep.plan import PlanItem
from inferbook.sweep.progress import say


@dataclass(frozen=True)
class NodeCheck:
    """One thing that a node must be able to do."""

    name: str
    claim: str  # what holds if it passes
    attempt: Callable[[Tick], None]  # raises EnvironmentFault, with the remedy, if it does not


def _compile(engine: Engine, host: Host, _: Tick) -> None:
    with host.cards(1) as [gpu]:
        toolchain.require_working(engine.environ(), gpu.capability())


def _serve(engine: Engine, launch: Launch, layout: str, host: Host, tick: Tick) -> None:
    with host.cards(2) as gpus:
        occupancy.wait_until_free(gpus, say)
        tiny_server.require_completion(engine, launch, layout, [gpu.index for gpu in gpus], tick)


def compiler(item: PlanItem, host: Host) -> NodeCheck:
    """Return the check that kernels compile in the environment of an item's engine."""
    return NodeCheck("compiler", "nvcc builds a kernel for this GPU", partial(_compile, item.engine, host))


def parallelism(items: Sequence[PlanItem], host: Host) -> Iterator[NodeCheck]:
    """Yield a check for each kind of parallelism that these items use."""
    items = [item for item in items if item.engine.tiny_model_flags({}) is not None]
    split = [item for item in items if item.configuration.layout.tp * item.configuration.layout.pp > 1]
    replicated = [item for item in items if item.configuration.layout.dp > 1]
    kinds = (("NCCL", "tensor", "tp2", split), ("data parallelism", "data", "dp2", replicated))
    for name, kind, layout, users in kinds:
        if not users:
            continue
        # A configuration that does without the PCIe workarounds may be there to show that it fails.
        most_careful = max(users, key=lambda item: item.configuration.settings.pcie_workarounds)
        launch = tiny_server.launch(most_careful.engine, layout, most_careful.configuration.settings)
        if launch:
            claim = f"a tiny model answers with {kind} parallelism over two GPUs"
            yield NodeCheck(name, claim, partial(_serve, most_careful.engine, launch, layout, host))


def require_all(items: Sequence[PlanItem], host: Host, budget: Budget) -> None:
    """Raise SweepStopped unless this node can do what these pending items need."""
    compiling = [compiler(item, host) for item in items if item.engine.compiles_kernels]
    for check in (*compiling[:1], *parallelism(items, host)):
        budget.require_time()
        say(f"Checking that {check.claim}")
        try:
            check.attempt(budget.require_time)
        except EnvironmentFault as fault:
            raise SweepStopped(
                f"This node failed the {check.name} check, so nothing was downloaded or measured.\n{fault}\n"
                "To measure anyway, pass --skip-node-check (make: SKIP_NODE_CHECK=1)."
            ) from None
