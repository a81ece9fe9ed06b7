"""The experiment that confirms a server's prediction on real hardware."""

import re
from typing import Any

from inferbook.analysis.decision.options import Assessed
from inferbook.analysis.planning import shortlist, workloads
from inferbook.spec.decision import Question

_HEAD = """\
# Written by `inferbook decide`. `inferbook run` measures it, and `inferbook export compose` deploys it.
# Each load is measured alone, while the decision runs them together, so look for spare capacity.
# Conversations begin with an empty prefix cache, so their first turns have a longer TTFT than the decision assumes.
"""


def experiment(question: Question, option: Assessed) -> str:
    """Return an experiment file with the server's best configuration, as it should be served, under each load."""
    assert option.sizing
    setup, demand = option.sizing.setup, option.sizing.setup.demand
    entries: dict[str, Any] = {}
    for number, (written, load) in enumerate(demand.loads.items(), 1):
        name = re.sub(r"[^a-z0-9]+", "-", written.lower()).strip("-")
        if not name or name in entries:
            name = f"load.{number}"
        entries[name] = workloads.at_rate(load, demand.context) | workloads.slo_keys(demand.slo(written))
    max_num_seqs = setup.deployment.serving.sequences
    settings = shortlist.routed_settings(setup.option, setup.kv_dtype, demand.context, max_num_seqs)
    data = {
        "title": f"{question.title}: {option.name}",
        "family": False,
        "repeats": 1,
        "workloads": entries,
        "models": {settings["model"]: shortlist.model_entry([setup.option.build])},
        "matrix": [settings],
    }
    return _HEAD + shortlist.as_yaml(data)
