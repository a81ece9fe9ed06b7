"""Stored runs that were edited, and runs that several machines publish."""

import json
import shutil
from pathlib import Path

import pytest
from support import ONE, ROOT, cell, figures, invoke, text_of

from inferbook.errors import InputError
from inferbook.measure import audit
from inferbook.store.folder import Store


def edit(file, **summary):
    run = json.loads(file.read_text())
    file.write_text(json.dumps(run | {"summary": run["summary"] | summary}))


@pytest.fixture
def real(tmp_path):
    shutil.copytree(ROOT / "tests/unit/store/format-1", tmp_path, dirs_exist_ok=True)
    return next(tmp_path.glob("runs/*/*/run.json"))


@pytest.mark.parametrize(
    "change",
    [
        {"duration_s": -1},
        {"duration_s": 0},
        {"duration_s": float("nan")},
        {"duration_s": float("inf")},
        {"completed": 10**6},
        {"output_tokens": -5},
        {"ttft_ms": {"p50": -1}},
    ],
    ids=str,
)
def test_an_impossible_figure_is_refused_by_the_files_name(tmp_path, real, change):
    edit(real, **change)
    with pytest.raises(InputError, match=f"{real.parent.name}/run.json cannot be read"):
        Store(tmp_path).runs()


def test_one_damaged_run_is_named_and_the_others_are_listed(node):
    damaged, *others = node.root.glob("results/shipped/runs/*/*/run.json")
    edit(damaged, duration_s=0)
    done = node.cli("runs", "--json", code=2)
    assert (len(json.loads(done.stdout)), damaged.parent.name in done.stderr) == (len(others), True)


@pytest.mark.parametrize(("figure", "factor"), [("duration_s", 0.5), ("duration_s", 3), ("output_tokens", 2)])
def test_a_summary_must_be_that_of_its_requests(tmp_path, real, figure, factor):
    edit(real, **{figure: json.loads(real.read_text())["summary"][figure] * factor})
    store = Store(tmp_path)
    with pytest.raises(InputError, match=f"run.json is inconsistent: {figure}"):
        audit.require_consistent(store, store.runs()[0])


def test_publish_refuses_such_a_run_and_moves_nothing(node, study):
    node.write(workloads=ONE)
    node.run()
    file = Path(node.runs()[0]["path"], "run.json")
    edit(file, duration_s=json.loads(file.read_text())["summary"]["duration_s"] / 2)
    with pytest.raises(InputError, match="is inconsistent"):
        invoke("publish experiments/x.yml")
    assert file.exists()


@pytest.mark.parametrize("stamped", [True, False], ids=["named publishers", "runs of the first release"])
def test_two_like_machines_that_publish_are_both_shown(node, study, stamped):
    node.write(workloads=ONE)
    speeds = []
    for folder, speed in (("first", 1), ("second", 0.5)):
        node.set(speed=speed)
        speeds += [run["tok_s"] for run in json.loads(node.run("--results", folder, "--json").stdout)]
        invoke(f"publish experiments/x.yml --results {folder}")
    if not stamped:
        for file in node.root.glob("results/shipped/runs/*/*/run.json"):
            record = json.loads(file.read_text())
            record.pop("publisher", None)
            file.write_text(json.dumps(record))
    rows = figures(study())
    assert sorted(rows["mean"]) == sorted(speeds)
    assert rows["source"].nunique() == 2
    table = text_of(cell(study(), "qwen-moe", "throughput"))
    assert all(f"{speed:,.0f}" in table for speed in speeds)


def test_the_shipped_runs_add_up():
    shipped = Store(ROOT / "results/shipped")
    assert shipped.runs()
    for run in shipped.runs():
        audit.require_consistent(shipped, run)  # raises otherwise
