"""Work out what each configuration still needs on this machine, and in which order to do it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from inferbook import clients, engines
from inferbook.analysis import verdict
from inferbook.engines import Engine, Launch
from inferbook.engines.vllm.engine import Vllm
from inferbook.errors import InputError
from inferbook.hardware.machine import Host
from inferbook.measure.recorder import PendingRun
from inferbook.runtime import faults
from inferbook.runtime.tools import Tool
from inferbook.spec.configuration import Checkpoint, Configuration
from inferbook.spec.experiment import Experiment
from inferbook.spec.settings import engine_parts
from inferbook.spec.traffic import AnyWorkload
from inferbook.store.records import Identity, Revision, Run
from inferbook.store.scrub import without_secrets
from inferbook.sweep import host_memory
from inferbook.sweep.options import Mode, Options

StoredRuns = Mapping[tuple[str, int], Run]  # the newest run of each key and repeat


@dataclass
class PlanItem:
    """One configuration on this machine: how it is served, and which of its runs are still to be measured."""

    experiment: Experiment
    configuration: Configuration
    on_cpu: bool
    launch: Launch
    engine: Engine
    client_vllm: Vllm  # the installation that `vllm bench` comes from
    host_gib: float  # the host memory that its servers pin
    runs: list[PendingRun] = field(default_factory=list)
    skipped: str | None = None  # why it is not measured here

    @property
    def name(self) -> str:
        """The experiment's name and the configuration's."""
        return f"{self.experiment.name}/{self.configuration.name}"

    @property
    def pending(self) -> bool:
        """Whether it has runs left, and can be measured."""
        return bool(self.runs) and not self.skipped

    @property
    def in_first_pass(self) -> bool:
        """Whether it belongs to the first pass, after which the report is already useful."""
        return self.experiment.smoke or self.configuration.headline

    def tools(self, workloads: Iterable[AnyWorkload] | None = None) -> list[Tool]:
        """Return the programs besides the engine that these workloads need, or else that its pending runs do."""
        if workloads is None:
            workloads = [run.identity.workload for run in self.runs]
        return self.engine.tools(self.configuration.layout) + clients.tools_for(workloads)

    def commands(self) -> list[list[str]]:
        """Return the command of each server, and then of any router. The real start takes free ports."""
        processes = self.engine.processes(self.launch, self.configuration.layout, [], range(8000, 8100))
        return [list(process.command) for process in processes]

    def pin(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Serve these checkpoints, which are the configuration's own at fixed commits."""
        self.launch = replace(self.launch, checkpoints=checkpoints)

    def describe(self) -> dict[str, object]:
        """Return the item as `run --dry-run --json` gives it."""
        configuration = self.configuration
        command, *further_commands = self.commands()
        return {
            "name": configuration.name,
            "experiment": self.experiment.name,
            "command": command,
            "further_commands": further_commands,
            "env": dict(self.launch.env),
            "engine": self.engine.id.version,
            "engine_name": configuration.settings.engine_name,
            "gpus": configuration.layout.gpus,
            "power_cap_w": configuration.settings.power_cap_w,
            "workloads": list(self.experiment.workloads_of(configuration)),
            "headline": configuration.headline,
            "named_by": list(configuration.named_by),
            "skipped": self.skipped,
        }


def client_vllm(options: Options, gpu: bool) -> Vllm:
    """Return the vLLM whose client sends the load. It is one for all engines, so that a difference is theirs."""
    return Vllm.locate(options.engine if "/" in options.engine else "default", gpu)


def engine_choice(experiment: Experiment, configuration: Configuration, options: Options) -> str:
    """Return which installation of its engine serves a configuration: `default`, a version or a path."""
    if configuration.settings.engine == "default":
        return options.engine
    _, choice = engine_parts(configuration.settings.engine)
    return str(experiment.path.parent / Path(choice).expanduser()) if "/" in choice else choice


def launch_of(experiment: Experiment, configuration: Configuration, on_cpu: bool = False) -> Launch:
    """Return a configuration's launch. Raises InputError if it holds the value of one of the user's secrets."""
    launch = engines.launch(configuration, on_cpu)
    stored = json.dumps([launch.flags, launch.env])
    if without_secrets(stored) != stored:
        problem = "`flags` or `env` holds a secret, and would store it."
        raise InputError(f"{experiment.path}: {problem} Export it in your shell.")
    return launch


def place(experiment: Experiment, configuration: Configuration, host: Host, options: Options) -> PlanItem:
    """Return how a configuration would run on a host, or why it cannot. Uses no network, and installs nothing."""
    on_cpu = not host.machine.gpus and configuration.cpu is not None
    launch = launch_of(experiment, configuration, on_cpu)
    item = PlanItem(
        experiment=experiment,
        configuration=configuration,
        on_cpu=on_cpu,
        launch=launch,
        engine=launch.engine.locate(engine_choice(experiment, configuration, options), gpu=not on_cpu),
        client_vllm=client_vllm(options, gpu=not on_cpu),
        host_gib=host_memory.pinned_gib(configuration, launch, host),
    )
    item.skipped = _obstacle(item, host, options)
    return item


def _obstacle(item: PlanItem, host: Host, options: Options) -> str | None:
    needed = item.configuration.layout.gpus
    present = len(host.machine.gpus)
    cap_w = item.configuration.settings.power_cap_w
    if needed > present and (cap_w or not item.on_cpu):
        return f"needs {needed} {'GPUs' if needed > 1 else 'GPU'}; {host.title} has {present or 'none'}"
    if cap_w and not options.set_power_caps:
        return "changes the power cap, which needs --set-power-caps (make: CAPS=1) and root"
    if host.memory_gib is not None and item.host_gib > host.memory_gib:
        return f"needs {item.host_gib:.0f} GiB of host memory; {host.title} allows {host.memory_gib:.0f}"
    return item.launch.obstacle or item.engine.obstacle() or item.client_vllm.obstacle()


def runs_due(item: PlanItem, host: Host, stored: StoredRuns, mode: Mode) -> list[PendingRun]:
    """Return the runs that an item with pinned checkpoints is to make on a host."""
    experiment = item.experiment
    configuration = item.configuration
    launch = item.launch
    revisions = {role: Revision(name=one.name, revision=one.revision) for role, one in launch.checkpoints.items()}
    shell = {name: value for name, value in item.engine.shell_settings().items() if name not in launch.env}
    identities = {}
    for name, workload in experiment.workloads_of(configuration).items():
        identities[name] = Identity(
            checkpoints=revisions,
            flags=launch.flags,
            env=launch.env,
            workload=workload,
            engine=item.engine.id,
            client=item.client_vllm.id,
            hardware=host.hardware(configuration.layout.gpus, configuration.settings.power_cap_w),
            shell=shell or None,
            servers=configuration.layout.routed,
            routing=configuration.routing,
            tools=versions(item.tools([workload])),
        )
    return missing(identities, experiment.repeats, stored, mode, experiment.restart, item.engine)


def versions(tools: Iterable[Tool]) -> dict[str, str] | None:
    """Return tools as a run's identity holds them."""
    return {tool.name: tool.version for tool in tools} or None


def missing(
    identities: Mapping[str, Identity],
    repeats: int,
    stored: StoredRuns,
    mode: Mode,
    restart: bool = False,
    engine: Engine | None = None,
) -> list[PendingRun]:
    """Return the repeats of these identities, given by the workload's name, that are to be measured.

    With `restart`, each repeat needs a server start of its own, and they are ordered so.
    """

    def is_due(run: Run | None) -> bool:
        if run is None or mode == "all" or _spoilt_by_the_machine(run, engine):
            return True
        if mode == "failed" and verdict.status(run) != "ok":
            return True
        return restart and _shares_its_start(run, stored)

    wanted = {}  # by key and repeat, since two workloads may be the same
    for name, identity in identities.items():
        for repeat in range(repeats):
            wanted[identity.key, repeat] = PendingRun(name, repeat, identity, fresh=mode == "all")
    due = [run for slot, run in wanted.items() if is_due(stored.get(slot))]
    return sorted(due, key=lambda run: run.repeat) if restart else due


def _spoilt_by_the_machine(run: Run, engine: Engine | None) -> bool:
    """Return whether a stored run says nothing about its configuration, or was slowed by a lack since mended."""
    if engine and run.missing_program not in (None, "unknown") and not engine.missing_program():
        return True
    return bool(run.error and faults.blames_the_machine(run.error))


def _shares_its_start(run: Run, stored: StoredRuns) -> bool:
    """Return whether a run was measured on the same server start as an earlier repeat."""
    earlier = [stored[run.key, repeat] for repeat in range(run.repeat) if (run.key, repeat) in stored]
    return run.summary is not None and any(other.start == run.start for other in earlier)


def in_order(items: Iterable[PlanItem]) -> list[PlanItem]:
    """Return the smoke test, the headline configurations, then the rest; each part by experiment and checkpoint."""
    groups: dict[tuple[int, str, str], list[PlanItem]] = defaultdict(list)
    for item in items:
        part = _first_that_holds(item.experiment.smoke, item.configuration.headline)
        groups[part, item.experiment.name, item.launch.served_name].append(item)
    ordered = []
    for key in sorted(groups, key=lambda key: key[0]):
        ordered += groups[key]
    return ordered


def most_informative_first(items: Iterable[PlanItem]) -> list[PlanItem]:
    """Return the order for a sweep that may be cut short: every chapter gets some runs before any gets all of its own.

    After the smoke test come the headline configurations, then one of each experiment that has none, then those that
    an article names, and then the rest. Within each part the experiments take turns, a checkpoint at a time.
    """
    covered: set[str] = set()
    checkpoints: dict[tuple[int, str], list[str]] = defaultdict(list)  # by part and experiment, in order
    ranked = []
    for item in sorted(in_order(items), key=lambda item: bool(item.skipped)):
        experiment = item.experiment
        configuration = item.configuration
        part = _first_that_holds(
            experiment.smoke, configuration.headline, experiment.name not in covered, bool(configuration.named_by)
        )
        covered.add(experiment.name)
        met = checkpoints[part, experiment.name]
        if item.launch.served_name not in met:
            met.append(item.launch.served_name)
        turn = met.index(item.launch.served_name)
        ranked.append(((part, turn), item))
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def _first_that_holds(*conditions: bool) -> int:
    """Return the index of the first true condition, or their number if none is true."""
    return conditions.index(True) if any(conditions) else len(conditions)


def pending(items: Sequence[PlanItem]) -> list[PlanItem]:
    """Return the items that have runs left, and can be measured."""
    return [item for item in items if item.pending]
