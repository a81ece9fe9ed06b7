"""Where the report's figures come from: machines, workloads, versions and other people's work."""

import platform
import shlex
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import metadata

import pandas as pd

from inferbook import project
from inferbook.analysis.results import Results
from inferbook.engines.llamacpp import engine as llamacpp
from inferbook.engines.sglang import engine as sglang
from inferbook.engines.vllm import engine
from inferbook.runtime import tools
from inferbook.sizing import cards, models
from inferbook.store import published
from inferbook.store.observation import StoredRun
from inferbook.store.scrub import anonymous

_BUILDERS = (
    "jupyter-book",
    "sphinx-book-theme",
    "pydata-sphinx-theme",
    "papermill",
    "pandas",
    "seaborn",
    "matplotlib",
    "numpy",
    "scipy",
)
_KERNELS = {"gemm": "GEMM", "moe": "MoE"}
_SERVER_COLUMNS = {
    "deployment": "str",
    "runs": "int64",
    "last_run_at": "datetime64[us, UTC]",
    "started_at": "datetime64[us, UTC]",
    "engine_build": "str",
    "revision": "str",
    "kernels": "str",
    "command": "str",
    "cpu": "str",
    "cores": "Int64",
    "memory_gib": "float64",
    "os": "str",
    "python": "str",
    "driver": "str",
    "host_gpu": "str",
    "host_gpus": "Int64",
}


def servers(results: Results) -> pd.DataFrame:
    """Return the measured deployments, each with its number of `runs`, `last_run_at`, and its newest server start.

    The start gives `started_at`, `engine_build`, the checkpoint's `revision`, `kernels` and `command`. Its host gives
    `cpu`, `cores`, `memory_gib`, `os`, `python`, `driver`, and `host_gpus` of the kind `host_gpu`, or else NA.
    """
    runs = defaultdict(list)
    for one in results.observations:
        if one.stored and one.workload:
            runs[one.deployment].append(one.stored)
    rows = [{"deployment": deployment, **_server(some)} for deployment, some in runs.items()]
    table = pd.DataFrame(rows, columns=list(_SERVER_COLUMNS)).astype(_SERVER_COLUMNS)
    return table.join(results.deployments, on="deployment")


def _server(runs: Sequence[StoredRun]) -> dict[str, object]:
    # A start that served requests says more than a later one that failed.
    newest = max(runs, key=lambda one: (one.run.summary is not None, one.run.stored_at))
    start, identity = newest.start, newest.run.identity
    row: dict[str, object] = {
        "runs": len(runs),
        "last_run_at": max(one.run.stored_at for one in runs),
        "started_at": start.stored_at if start.command else None,
        "engine_build": identity.engine.build,
        "revision": identity.checkpoints["model"].revision,
        "kernels": "; ".join(f"{_KERNELS.get(kind, kind)} by {name}" for kind, name in start.backends.items()),
        "command": anonymous(shlex.join(start.command)),
    }
    if start.machine:
        gpus = start.machine.gpus
        row |= start.machine.model_dump(exclude={"gpus"})
        row |= {"host_gpu": gpus[0].name if gpus else None, "host_gpus": len(gpus)}
    return row


def suites(results: Results) -> pd.DataFrame:
    """Return each `experiment` that is a `family` or the smoke test, with its number of `repeats`.

    Experiments with the same workloads and repeats share a `suite`, which is the name of the first of them.
    """
    first_names: dict[object, str] = {}
    rows = []
    for experiment in sorted(results.experiments, key=lambda one: one.smoke):
        if experiment.family or experiment.smoke:
            suite = first_names.setdefault((*experiment.workloads.items(), experiment.repeats), experiment.name)
            rows.append((experiment.name, suite, experiment.repeats, experiment.family))
    columns = {"experiment": "str", "suite": "str", "repeats": "int64", "family": "bool"}
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def versions() -> pd.DataFrame:
    """Return the `name`, `version` and `licence` of the software, by its `purpose`.

    That is "measure" for the tools that inferbook pins, and "build" for what is installed on this machine.
    """
    engines = {"vLLM": engine.DEFAULT_VERSION, "SGLang": sglang.DEFAULT_VERSION, "llama.cpp": llamacpp.DEFAULT_VERSION}
    rows: list[tuple[str, str, str, str | None]] = [("measure", name, pinned, None) for name, pinned in engines.items()]
    rows += [("measure", tool.name, tool.version, None) for tool in (tools.AIPERF, tools.ROUTER, tools.NIXL)]
    rows.append(("build", "Python", platform.python_version(), "PSF-2.0"))
    rows += [("build", name, metadata(name)["Version"], _licence(name)) for name in ("inferbook", *_BUILDERS)]
    return pd.DataFrame(rows, columns=["purpose", "name", "version", "licence"], dtype="str")


def _licence(package: str) -> str:
    about = metadata(package)
    classifiers = [text for text in about.get_all("Classifier") or [] if text.startswith("License")]
    names = about.get_all("License-Expression") or [text.rpartition(" :: ")[2] for text in classifiers]
    return str(names[0]) if names else "see its package"


def bibliography(results: Results) -> pd.DataFrame:
    """Return a row for each `source` of published figures: the lines of sources.csv, and then those that it lacks.

    `kind` is "article" for a line without an address, "repository" for one with it, "imported" for the source of
    imported runs, and otherwise "file". `links` holds the addresses, separated by spaces. `figures` counts its figures.
    """
    # `tok_s` repeats a figure that is also there as `input_tok_s` or `output_tok_s`.
    figures = results.summary.query("evidence == 'published' and metric != 'tok_s'")
    listed = results.sources.rename(columns={"short": "source", "link": "links", "unstated": "caveats"})
    listed["kind"] = listed["links"].isna().map({True: "article", False: "repository"})
    others = [
        {
            "source": source,
            "title": source,
            "links": " ".join(some["link"].dropna().unique()) or None,
            "kind": "imported" if (some["dataset"] == "imports").all() else "file",
        }
        for source, some in figures[~figures["source"].isin(listed["source"])].groupby("source")
    ]
    table = pd.concat([listed, pd.DataFrame(others)], ignore_index=True)
    return table.assign(figures=table["source"].map(figures["source"].value_counts()).fillna(0).astype("int64"))


def credits(results: Results) -> pd.DataFrame:
    """Return the lines of credits.csv: the `name` of someone's work, its `use` here, and its `licence`."""
    lines = published.credits(results.root / project.PUBLISHED)
    return pd.DataFrame([line.model_dump() for line in lines], columns=list(published.Credit.model_fields))


def catalogue() -> pd.DataFrame:
    """Return the `title` of each entry of the catalogue, its `kind` (GPU or model), and the `origin` of its figures."""
    rows = [("GPU", card.title, card.source) for card in cards.known().values()]
    rows += [("model", model.title, model.source) for model in models.known().values()]
    return pd.DataFrame(rows, columns=["kind", "title", "origin"])
