"""What the experiment files ask for, and how much of it was measured."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from inferbook.analysis import labels
from inferbook.analysis.results import Results
from inferbook.store.observation import Observation


def matrix(results: Results) -> pd.DataFrame:
    """Return a row for each configuration, with its settings, who it is `named_by`, and its `state`."""
    short_names = dict(zip(results.sources["id"], results.sources["short"], strict=True))
    runs = defaultdict(list)
    for one in results.observations:
        if one.stored and one.workload and not one.running:
            runs[one.experiment, one.configuration].append(one)
    rows = []
    for experiment in results.experiments:
        for configuration in experiment.configurations:
            settings = configuration.settings
            wanted = len(experiment.workloads_of(configuration)) * experiment.repeats
            skipped = results.skipped.get(f"{experiment.name}/{configuration.name}")
            articles = [short_names.get(name, name) for name in configuration.named_by]
            rows.append(
                {
                    "experiment": experiment.name,
                    "configuration": configuration.name,
                    "model": settings.model,
                    "title": configuration.title,
                    "quantization": settings.weights,
                    "parallelism": settings.layout,
                    "speculative": settings.speculation,
                    "gpus": configuration.layout.gpus,
                    "context": settings.context,
                    "headline": configuration.headline,
                    "recommend": configuration.model.recommend,
                    "family": experiment.family and not settings.power_cap_w,
                    "named_by": ", ".join(articles) or "inferbook",
                    "state": _state(runs[experiment.name, configuration.name], wanted, skipped),
                    "skipped": skipped,
                }
            )
    return pd.DataFrame(rows)


def _state(runs: Sequence[Observation], wanted: int, skipped: str | None) -> str:
    by_deployment = defaultdict(list)
    for one in runs:
        by_deployment[one.deployment].append(one)
    states = []
    for some in by_deployment.values():
        statuses = {one.status for one in some}
        if statuses == {"failed"}:
            state = "failed"
        elif statuses != {"ok"}:
            state = "lost requests"
        else:
            state = "measured" if len(some) >= wanted else "partly measured"
        states.append(state if some[0].local else f"{state} (shipped run)")
    if skipped and not any(one.local for one in runs):
        states.append(f"skipped: {skipped}")
    return "; ".join(dict.fromkeys(states)) or "not measured"


def workloads(results: Results) -> pd.DataFrame:
    """Return a row for each workload of each experiment, with its `shape` in words and its keys as columns."""
    return pd.DataFrame(
        {
            "experiment": experiment.name,
            "family": experiment.family,
            "workload": name,
            "shape": labels.workload(workload),
            "for_speculation": name in experiment.for_speculation,
            **workload.model_dump(),
        }
        for experiment in results.experiments
        for name, workload in experiment.workloads.items()
    )
