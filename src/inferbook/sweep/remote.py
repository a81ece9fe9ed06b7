"""Run experiments' workloads against a server that already runs."""

import hashlib
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from inferbook import clients, engines
from inferbook.clients import inspect, tokenizer
from inferbook.engines.vllm.engine import Vllm
from inferbook.engines.vllm.flags import CONTEXT
from inferbook.errors import EnvironmentFault, InputError, OutOfTime
from inferbook.measure.recorder import PendingRun
from inferbook.measure.remote import RemoteBenchmark, RemoteServer, SelfDescription
from inferbook.spec.configuration import Checkpoint, Configuration
from inferbook.spec.experiment import Experiment
from inferbook.spec.quality import Quality
from inferbook.spec.spelling import readable
from inferbook.spec.traffic import AnyWorkload, chat_of
from inferbook.spec.values import as_text
from inferbook.store.records import EngineId, Hardware, Identity, Revision, Run, Running, Setup
from inferbook.sweep import bar, estimate, plan
from inferbook.sweep.options import Options
from inferbook.sweep.progress import Progress, outcome, say
from inferbook.sweep.runner import Sweep

Work = Sequence[tuple[Experiment, Sequence[PendingRun]]]


@dataclass(frozen=True)
class RunningServer:
    """What the user says about a running server: `--url` and the flags that go with it."""

    url: str
    name: str | None = None
    model: str | None = None
    tokenizer: str | None = None
    configuration: Configuration | None = None  # the one that it runs


def measure(sweep: Sweep, experiments: Sequence[Experiment], stated: RunningServer) -> list[Run]:
    """Measure what these experiments' workloads lack on a running server, and return the new runs."""
    configuration = stated.configuration
    with RemoteServer(stated.url, stated.model) as server:
        seen = server.describe()
        if configuration:
            _require_agreement(configuration, seen)
        name = stated.name or f"server-{hashlib.sha256(server.url.encode()).hexdigest()[:6]}"
        say(f"{name}: {seen.checkpoint} on {seen.engine or 'an unknown engine'} {seen.version or ''}")
        work = []
        for experiment in experiments:
            runs = _runs_due(sweep, experiment, name, configuration, seen)
            if runs:
                work.append((experiment, runs))
        if not work:
            say("  Every run is already stored. If the server has changed, give another --name, or --fresh.")
            return []
        workloads = [run.identity.workload for _, runs in work for run in runs]
        clients.require_open_files(workloads)
        try:
            folder = _tokenizer_folder(sweep, experiments, stated.tokenizer, seen.checkpoint)
            found = tokenizer.find(folder, folder, engines.launch(configuration).flags if configuration else {})
        except InputError:
            if stated.tokenizer or not _need_only_chat(workloads):
                raise
            found = tokenizer.UNKNOWN
        benchmark = RemoteBenchmark(
            store=sweep.store,
            server=server,
            name=f"{name}/{configuration.name}" if configuration else name,
            setup=Setup.of(configuration) if configuration else None,
            context=seen.context,
            client_vllm=_install_clients(sweep, workloads),
            tokenizer=found,
        )
        for experiment, runs in work:
            inspect.require_usable(experiment, [run.workload for run in runs], lambda: None)
        return _run(benchmark, work, sweep.options)


def _require_agreement(configuration: Configuration, seen: SelfDescription) -> None:
    """Refuse a configuration that what the server tells about itself contradicts."""
    launch = engines.launch(configuration)
    model = launch.checkpoints["model"]
    stated = {
        **launch.flags,
        "engine": launch.engine.title,
        "model": seen.checkpoint if _goes_by(model, seen.checkpoint) else model.name,
        CONTEXT: configuration.settings.context,
    }
    for name, value in {"engine": seen.engine or "auto", "model": seen.checkpoint, **seen.flags}.items():
        actual = as_text(value)
        expected = as_text(stated.get(name, "auto"))
        if actual.lower() != expected.lower() and "auto" not in (actual.lower(), expected.lower()):
            problem = f"the server's {name} is {actual}, and that of {readable(configuration.name)} is {expected}."
            raise InputError(f"--only: {problem} Name what it runs, or leave --only out.")


def _goes_by(model: Checkpoint, served: str) -> bool:
    """Return whether a server may call a checkpoint so. llama.cpp calls it by its file."""
    return served == model.name or (model.file is not None and served == Path(model.file).name)


def _client_vllm(sweep: Sweep) -> Vllm:
    return plan.client_vllm(sweep.options, gpu=bool(sweep.host.machine.gpus))


def _runs_due(
    sweep: Sweep, experiment: Experiment, server_name: str, configuration: Configuration | None, seen: SelfDescription
) -> list[PendingRun]:
    running = Running(
        name=server_name,
        engine=seen.engine,
        experiment=experiment.name,
        configuration=configuration.name if configuration else None,
    )
    workloads = experiment.workloads_of(configuration) if configuration else experiment.workloads
    identities = {}
    for name, workload in workloads.items():
        if seen.context is not None and workload.context > seen.context:
            reason = f"it needs {workload.context:,} tokens, and the server's context is {seen.context:,}"
            say(f"  {experiment.name}/{readable(name)} is skipped: {reason}")
            continue
        identities[name] = Identity(
            checkpoints={"model": Revision(name=seen.checkpoint, revision=None)},
            flags=seen.flags,
            env={},
            workload=workload,
            engine=EngineId(version=seen.version or "unknown", build="running"),
            client=_client_vllm(sweep).id,
            hardware=Hardware(kind="unknown", name="unknown", count=0),
            tools=plan.versions(clients.tools_for([workload])),
            running=running,
        )
    if not identities:
        problem = f"every workload is too long for the server's context of {seen.context:,} tokens."
        raise InputError(f"{experiment.path}: {problem}")
    return plan.missing(identities, experiment.repeats, sweep.stored(), sweep.options.mode)


def _tokenizer_folder(sweep: Sweep, experiments: Sequence[Experiment], chosen: str | None, served: str) -> Path:
    """Return the folder of the tokenizer that the user chose, or else of the served model's."""
    if chosen and Path(chosen).expanduser().is_dir():
        return Path(chosen).expanduser().resolve()
    checkpoint = Checkpoint(chosen) if chosen else _tokenizer_of(served, experiments)
    remedy = "The client needs the model's tokenizer: give --tokenizer a Hugging Face id or a folder."
    if not checkpoint.folder and checkpoint.name.count("/") != 1:
        raise InputError(f"'{checkpoint.name}' is not a Hugging Face id. {remedy}")
    try:
        return sweep.checkpoints.fetch(sweep.checkpoints.pin(checkpoint), False, say)
    except (EnvironmentFault, ValueError) as fault:
        raise InputError(f"{fault} {remedy}") from None


def _tokenizer_of(served: str, experiments: Sequence[Experiment]) -> Checkpoint:
    """An experiment may know the model's revision or folder, or take its tokenizer from another checkpoint."""
    found = Checkpoint(served)
    for experiment in experiments:
        for configuration in experiment.configurations:
            model = configuration.checkpoints["model"]
            if _goes_by(model, served):
                found = configuration.checkpoints.get("tokenizer", model)
    return found


def _need_only_chat(workloads: Sequence[AnyWorkload]) -> bool:
    """Return whether they all are quality items or chat files, which need neither vLLM nor the model's tokenizer."""
    return all(isinstance(workload, Quality) or chat_of(workload) for workload in workloads)


def _install_clients(sweep: Sweep, workloads: Sequence[AnyWorkload]) -> Vllm:
    vllm = _client_vllm(sweep)
    if not _need_only_chat(workloads):
        obstacle = vllm.obstacle()
        if obstacle:
            raise EnvironmentFault("engine", f"The load client is part of vLLM, and {obstacle}")
        vllm.install(say)
    for tool in clients.tools_for(workloads):
        tool.install(say)
    return vllm


def _run(benchmark: RemoteBenchmark, work: Work, options: Options) -> list[Run]:
    estimates_s = [estimate.run_s(run) for _, pending in work for run in pending]
    runs: list[Run] = []
    with bar.following(estimates_s, options) as followed, suppress(OutOfTime):
        progress = Progress(estimates_s, followed)
        for experiment, pending in work:
            with closing(benchmark.measure(experiment, pending, progress.tick)) as measured:
                for run in measured:
                    progress.finish(estimates_s[len(runs)], typical=run.error is None)
                    runs.append(run)
                    progress.say(
                        f"[{len(runs)}/{len(estimates_s)}] {readable(run.workload)} #{run.repeat + 1}: {outcome(run)}"
                    )
    return runs
