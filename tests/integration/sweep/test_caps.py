"""Power caps, through the real NVML bindings. test_survival.py has their restoring after each kind of kill."""

import json
import re
from pathlib import Path

import pytest
from support import ONE, figures


def sweep_of(node, *caps_w, **keys):
    node.write(workloads=ONE, matrix=[{"power_cap_w": list(caps_w), **keys}], repeats=2)


def test_caps_are_set_on_the_cards_in_use_read_back_and_restored(node, study):
    node.env |= {"FAKE_GPUS": "BBB", "CUDA_VISIBLE_DEVICES": "2,1,0"}
    node.set(limit_mw1=575_500)
    sweep_of(node, "450 W", 300, 600, layout="tp2")
    node.run("--set-power-caps")
    assert list(dict.fromkeys(load["cap_w"] for load in node.events("load"))) == [450, 300, 600]
    assert node.caps_w() == [600, 575.5, 600]
    assert not Path(node.env["FAKE_STATE"], "limit_mw0").exists()
    stored = [json.loads(Path(run["path"], "run.json").read_text()) for run in node.runs()]
    assert [run["identity"]["hardware"]["power_cap_w"] for run in stored] == [450, 450, 300, 300, 600, 600]
    assert "0 new runs" in node.run("--set-power-caps").stdout
    assert not figures(study())["family"].any()  # capped runs do not compete with the families'


@pytest.mark.parametrize(
    ("flags", "state", "cap_w", "reason"),
    [
        ((), {}, 450, "needs --set-power-caps"),
        (("--set-power-caps",), {"not_root": 1}, 450, "needs root"),
        (("--set-power-caps",), {}, 250, "outside the GPU's range of 300 to 600 W"),
    ],
)
def test_without_opt_in_permission_or_range_it_says_what_is_needed_and_skips(node, flags, state, cap_w, reason):
    node.set(**state)
    sweep_of(node, cap_w)
    assert reason in node.run(*flags).stderr
    assert (node.events("start"), list(Path(node.env["FAKE_STATE"]).glob("limit*"))) == ([], [])


@pytest.mark.parametrize("state", [{"ignores_limit": 1}, {"ceiling_mw": 450_000}])
def test_a_cap_that_did_not_take_is_never_stored(node, state):
    node.set(**state)
    sweep_of(node, 500)
    assert "not 500 W as set" in node.run("--set-power-caps", code=1).stderr
    assert (node.events("start"), node.runs(), node.caps_w()) == ([], [], [600, 600])


def test_nor_is_a_run_during_which_someone_changed_the_cap(node):
    node.fault(a="recaps")
    sweep_of(node, 400)
    assert "The power cap changed from 400 W" in node.run("--set-power-caps", code=1).stderr
    assert (node.runs(), node.caps_w()) == ([], [600, 600])


def test_after_a_crash_only_our_own_cap_is_undone_and_a_stuck_one_stops_the_sweep(node):
    note = Path(node.env["INFERBOOK_CACHE"], f"power-caps/GPU-0abc-{node.env['FAKE_SERIAL']}.json")
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text('{"format": 1, "own_mw": 550000, "ours_mw": 400000}')
    node.write(workloads=ONE)
    node.set(limit_mw0=400_000, not_root=1)
    assert re.search(r"As root, run `nvidia-smi -i GPU-0abc-\w+ -pl 550`", node.run(code=1).stderr)
    assert (note.exists(), node.events("start")) == (True, [])
    node.set(limit_mw0=500_000, not_root=None)
    node.run()
    assert (note.exists(), node.caps_w()) == (False, [500, 600])
