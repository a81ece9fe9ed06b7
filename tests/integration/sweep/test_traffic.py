"""Real traffic and routed layouts, on the fake node."""

from pathlib import Path

import pytest
from support import ONE, experiment_text, figures, identity

from inferbook.errors import InputError
from inferbook.spec.experiment import load
from inferbook.spec.traffic import Resent
from inferbook.store.folder import Store

SEARCH = {"kind": "goodput", "input_len": 1000, "output_len": 200, "ttft_ms": 2000, "tpot_ms": 50, "seconds": 30}
TALK = {"kind": "conversations", "sessions": 2, "concurrency": 2, "turns": 3, "input_len": 90, "output_len": 10}


@pytest.mark.slow
def test_each_kind_is_measured_once_and_published(node, study):
    (node.root / "experiments/t.csv").write_text("time_s,in,out\n0,10,5\n1,2000,49\n2,2000,48\n")
    workloads = {"search": SEARCH | {"precision": "30%"}, "talk": TALK | {"think_s": 1}}
    workloads |= {"mine": {"kind": "trace", "file": "t.csv"}, "long": {"kind": "resent", "input_len": "1k"}}
    node.write(workloads=workloads, family=False, defaults={"context": 2048, "prefix_caching": True})
    node.run()
    search, talk, mine, _ = node.runs()
    assert search["goodput"]["rate"] < search["goodput"]["missed_at"] <= 1.3 * search["goodput"]["rate"]
    assert talk["cached_share"] == (100 + 200) / (90 + 190 + 290)
    assert (mine["completed"], mine["too_long"], [d["name"] for d in mine["doubts"]]) == (2, 1, ["too long"])
    node.cli("publish", "experiments/x.yml")
    assert "0 new runs" in node.run().stdout
    assert not figures(study("experiments"))["family"].any()


@pytest.mark.slow
def test_each_server_gets_its_own_card_and_is_counted_once(node):
    node.write(workloads=ONE, matrix=[{"layout": ["1gpu", "copies2", "1p1d"]}])
    node.run()
    assert sorted((e["gpus"], "kv_producer" in e["command"]) for e in node.events("start")[3:]) == [
        ("0", True),
        ("1", False),
    ]
    assert len({run["key"] for run in node.runs()}) == 3
    assert [run["doubts"] for run in node.runs()] == [[]] * 3
    store = Store(node.root / "results/local")
    assert [one.command[0] for one in store.start(store.runs()[-1].start).further] == ["vllm", "vllm-router"]
    assert node.survivors() == []


def test_a_server_that_fails_fails_the_layout_and_a_missing_transfer_is_doubted(node):
    node.write("a", "b", workloads=ONE, matrix=[{"model": ["a", "b"], "layout": "1p1d"}])
    node.env["FAKE_FAULTS"] = '{"org/a .*kv_consumer": "oom", "org/b ": "no-transfer"}'
    node.run(code=1)
    failed, doubted = node.runs()
    assert (failed["cause"], doubted["doubts"][0]["name"]) == ("out of memory", "nothing transferred")
    assert node.survivors() == []


def test_the_keys_of_these_runs_never_change():
    assert identity(workload=Resent(kind="resent", input_len=4096), servers="1p1d").key == "8f9bfe6c3819b8a3"


def loaded(tmp_path, **keys):
    Path(tmp_path, "x.yml").write_text(experiment_text(**keys))
    return load(tmp_path / "x.yml")


def test_a_list_is_an_axis_of_workloads(tmp_path):
    found = loaded(tmp_path, workloads={"w": {"input_len": 8, "output_len": 8, "concurrency": [1, 16], "waves": 4}})
    assert {name: w.requests for name, w in found.workloads.items()} == {"w-1": 4, "w-16": 64}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"workloads": {"w": SEARCH | {"kind": "godput"}}}, "Did you mean 'goodput'"),
        ({"workloads": {"w": SEARCH | {"ttft": 1}}}, r"workloads\.w\.ttft: unknown key"),
        ({"workloads": {"w": SEARCH | {"ttft_ms": [1, 2]}}}, "may be a list"),
        ({"workloads": {"w": SEARCH | {"attainment": 90}}}, "attainment"),
        ({"workloads": {"w": TALK | {"think_s": 1, "turns": 400}}}, "Raise `context`"),
        ({"workloads": {"w": ONE["concurrent-decode"] | {"waves": 2}}}, "`waves` or `requests`, not both"),
        ({"matrix": {"layout": "1p0d"}}, "is not a known parallelism"),
        ({"matrix": {"layout": "1p1d+copies2"}}, "is not a known parallelism"),
        ({"matrix": {"layout": "1p1d+dp2"}}, "Drop dp2"),
        ({"matrix": {"layout": "4p4d+tp4"}}, "needs 32 GPUs"),
    ],
)
def test_mistakes(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        loaded(tmp_path, **keys)
