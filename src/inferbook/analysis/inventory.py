"""Every stored run, superseded ones too, as `inferbook runs` lists them."""

from collections.abc import Sequence
from contextlib import suppress

from inferbook import project
from inferbook.analysis import evidence, imports, matching, measured, verdict
from inferbook.errors import InputError
from inferbook.spec.experiment import load_all
from inferbook.store.folder import Store
from inferbook.store.observation import Observation, StoredRun


def every_run(
    stores: Sequence[Store], damage: list[InputError], describe_fully: bool
) -> list[tuple[Observation, dict[str, object]]]:
    """Return each run as an observation and as JSON: the measured ones folder by folder, and then the imported ones.

    Damaged files are left out, and added to `damage`. `describe_fully` takes the time to look each run up in the
    project's experiment files, which know more of a first release's run than it does itself.
    """
    stored = sorted(evidence.stored_runs(stores, damage), key=lambda one: stores.index(one.store))
    if describe_fully:
        stored = _with_configurations(stored)
    sources = measured.sources(stored)
    listed = [
        (
            measured.observe(one, sources[one.run.id]),
            verdict.describe(one.run) | {"path": str(one.store.run_folder(one.run))},
        )
        for one in stored
    ]
    for store in stores:
        runs = store.imports(damage)
        for run, observation in zip(runs, evidence.in_our_terms(map(imports.observe, runs)), strict=True):
            listed.append((observation, imports.describe(run) | {"path": str(store.import_file(run))}))
    return listed


def _with_configurations(stored: Sequence[StoredRun]) -> list[StoredRun]:
    matched: dict[str, StoredRun] = {}
    with suppress(InputError):  # outside a project, or with a broken experiment file, the runs are still listed
        for match in matching.matches(load_all(project.root() / "experiments"), stored):
            matched |= {one.run.id: one for one in match.runs if one.run.experiment == match.experiment.name}
    return [matched.get(one.run.id, one) for one in stored]
