"""Holds the capacity model to a real start of the CPU engine."""

from dataclasses import replace

import pytest

from inferbook.analysis.capacity import read_command
from inferbook.sizing import capacity, models


def assert_capacity_agrees(start, root):
    """`start` is the content of a start.json; a model in a folder is looked for under `root`."""
    name = start["command"][2]
    model = models.find(str(root / name) if (root / name).is_dir() else name)
    serving, context, pool_gib = read_command(start["command"])
    sessions = capacity.sessions(model, replace(serving, cpu=True, dp=1), context, pool_gib)
    assert sessions * context == pytest.approx(start["capacity"]["tokens"], abs=1), start["command"]
