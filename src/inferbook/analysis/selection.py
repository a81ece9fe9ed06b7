"""The words by which `runs --only` and `compare` select runs."""

from collections.abc import Sequence

from inferbook import patterns
from inferbook.errors import InputError
from inferbook.patterns import Pattern
from inferbook.spec.experiment import nearest, without_aliases
from inferbook.spec.values import as_text
from inferbook.store.observation import COLUMNS, Observation, StoredRun

REMEDY = "`inferbook runs` lists what is stored."
# The names that experiment files have for these columns.
_ALSO_CALLED = {"quantization": "weights", "parallelism": "layout", "speculative": "speculation"}


def recorded(stored: StoredRun) -> dict[str, str]:
    """Return all that is known of how a run was made, in the engine's own terms, by name."""
    run, start = stored.run, stored.start
    identity, machine = run.identity, start.machine
    hardware = identity.hardware
    facts = {
        **{role: f"{one.name}@{one.revision or 'unknown':.12}" for role, one in identity.checkpoints.items()},
        "engine_name": identity.engine_name,
        "engine": identity.engine.version,
        "engine_build": identity.engine.build,
        "client": identity.client.version,
        "gpu": hardware.name if hardware.kind == "gpu" else None,
        "gpus": hardware.count if hardware.kind == "gpu" else None,
        "power_cap_w": hardware.power_cap_w,
        **(machine.model_dump(exclude={"gpus"}) if machine else {}),
        "running": identity.running and identity.running.engine,
        "compile_cache": start.compile_cache,
        **{f"{kind}_kernels": name for kind, name in start.backends.items()},
        "missing_program": run.missing_program,
        "kv_tokens": start.capacity.tokens,
        **identity.workload.model_dump(),
        "servers": identity.servers,
        "routing": (identity.routing or "round_robin") if identity.servers else None,
        **(identity.tools or {}),
        **identity.flags,
        **(identity.shell or {}),
        **identity.env,
        "publisher": stored.publisher,
    }
    return {name: as_text(value) for name, value in facts.items() if value is not None}


def words(observation: Observation, asked: Sequence[str]) -> set[str]:
    """Return a run's words: its names, its recorded facts as name=value, and likewise the columns that are `asked` for.

    Other columns are left out, or a pattern such as tp* would match every run's tp=1.
    """
    named = {term.partition("=")[0].lower() for text in asked for term in patterns.split(text) if "=" in term}
    columns = {name: getattr(observation, name) for name in COLUMNS}
    columns |= {alias: columns[name] for name, alias in _ALSO_CALLED.items()}
    found = {f"{name}={as_text(value)}" for name, value in columns.items() if name in named and value is not None}
    names = [observation.run_id, observation.experiment, observation.workload]
    names += [observation.engine, observation.engine_version]
    stored = observation.stored
    if stored:
        run = stored.run
        names += [run.configuration, f"{run.experiment}/{run.configuration}", *run.configuration.split("/")]
        names += [run.key, run.start]
        found |= {f"{name}={value}" for name, value in recorded(stored).items()}
        found.add(f"date={run.stored_at:%Y-%m-%d}")
        if stored.configuration and stored.configuration.headline:
            found.add("headline")
    else:
        names += [observation.model, observation.quantization, observation.parallelism, observation.evidence]
    return {word.lower() for word in (*found, *names) if word}


def select(observations: Sequence[Observation], only: Sequence[str]) -> list[Observation]:
    """Return the runs that match any of the patterns, or all of them if there is no pattern."""
    if not only:
        return list(observations)
    described = [(one, words(one, only)) for one in observations]
    known = {word for _, some in described for word in some}
    parsed = [Pattern.parse(text, known, without_aliases) for text in only]
    for text, pattern in zip(only, parsed, strict=True):
        if pattern.unknown:
            hint = nearest(pattern.unknown, known, REMEDY)
            raise InputError(f"--only {text}: no stored run matches '{pattern.unknown}'. {hint}")
        if not any(pattern.holds(some) for _, some in described):
            raise InputError(f"--only {text}: no stored run matches all of these terms. Repeat --only to mean 'or'.")
    return [one for one, some in described if any(pattern.holds(some) for pattern in parsed)]
