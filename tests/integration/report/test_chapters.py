"""Which stored runs a family's chapter shows, and how."""

import re

import pytest
from support import ONE, ROOT, cell, figures, text_of

from inferbook import report, sweep


def test_measured_figures_stand_beside_published_ones(node, study):
    node.cli("run", "experiments/qwen-moe.yml", "--only", "qwen3.6-35b-a3b/bf16/tp2")
    table = cell(study("experiments/qwen-moe.yml"), "qwen-moe", "throughput").frame
    same = table.query("model == 'qwen3.6-35b-a3b' and label == 'BF16 TP2' and workload == 'concurrent-decode'")
    same = same.set_index("evidence")
    assert same.loc["measured", "count"] == 3
    assert same.loc["published", "mean"] == 6820


def test_failures_and_skips_are_shown_and_never_win(node, study):
    node.write("a", "b", "c", matrix=[{"model": list("abc")}, {"model": "a", "layout": "tp4"}])
    node.fault(a="oom", b="drops", c="dies-midway")
    node.run(code=1)
    found = study()
    failures = report.problems(found).html
    assert "did not start" in failures
    assert "25% of the requests failed" in failures
    assert "&lt;b&gt;" in failures
    assert "/home/someone" not in failures
    assert "25% lost" in text_of(cell(found, "qwen-moe", "throughput"))
    assert "needs 4 GPUs; this machine has 2" in text_of(report.matrix(found))
    assert "No measured configuration can be ranked" in cell(found, "qwen-moe", "takeaway")
    assert not cell(found, "qwen-moe", "trade-off")


def test_the_winners_have_their_latency_and_energy(node, study):
    node.write(workloads=ONE)
    node.fault(a="real-time")
    node.run()
    [run] = node.runs()
    [winner] = cell(study(), "qwen-moe", "winners").frame.itertuples()
    expected = (run["ttft_ms"]["p50"], run["tpot_ms"]["p50"], run["j_per_token"])
    assert (winner.ttft_ms, winner.tpot_ms, winner.j_per_token) == pytest.approx(expected)


def test_a_retry_supersedes_its_failure(node, study):
    node.write()
    node.fault(a="oom")
    node.run(code=1)
    node.fault()
    node.run("--retry-failed")
    found = study()
    assert found.failures.query("evidence == 'measured'").empty
    assert figures(found)["count"].tolist() == [1] * 5
    assert figures(found, "kv_tokens")["mean"].tolist() == [1234567]


def test_unlike_machines_are_not_pooled_and_edited_settings_are_not_credited(node, study):
    node.write(matrix=[{"layout": "dp2"}])
    node.run()
    node.set(limit_mw=450_000)
    node.run()
    caches = figures(study(), "kv_tokens").set_index("power_cap_w")["mean"]
    assert caches.to_dict() == {600: 2 * 1234567, 450: 2 * 1234567}
    node.write(matrix=[{"layout": "dp2"}], defaults={"max_num_seqs": 8})
    assert figures(study()).empty
    assert "10 stored runs" in text_of(report.basis(study()))


@pytest.mark.parametrize("same", [True, False])
def test_naming_another_commit_leaves_the_old_runs_out(node, study, same):
    node.write(workloads=ONE)
    node.run()
    commit = node.hub.commit("org/a")[:8] if same else "f" * 40
    node.write(workloads=ONE, models={"a": {"architecture": "moe", "checkpoints": {"bf16": f"org/a@{commit}"}}})
    assert len(figures(study())) == int(same)


def test_the_shipped_results_hold_only_real_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    shipped = sweep.study("experiments")
    runs = [one.stored.run for one in shipped.observations if one.stored]
    assert shipped.outdated == 0
    assert len(runs) >= 15
    assert not any(run.identity.dummy_weights or "Fake" in run.identity.hardware.name for run in runs)


def test_like_gpus_in_unlike_hosts_are_not_pooled(node, study):
    node.write(workloads=ONE, repeats=2, restart=True)
    node.run()
    start = max(node.root.glob("results/local/starts/*/start.json"))
    start.write_text(re.sub(r'"cpu": ".*"', '"cpu": "Another"', start.read_text()))
    rows = figures(study())
    assert rows["count"].tolist() == [1, 1]
    assert rows["source"].str.endswith("with Another").sum() == 1
