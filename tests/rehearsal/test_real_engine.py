"""Real vLLM on the CPU. The scratch book stays in _build/rehearsal."""

import json
import os
import shutil
import subprocess

import pytest
from capacity_check import assert_capacity_agrees
from support import INFERBOOK, ROOT, page

from inferbook import project
from inferbook.measure import engine
from inferbook.spec.experiment import load_all

pytestmark = pytest.mark.rehearsal
SCRATCH = ROOT / "_build/rehearsal"
ON_THE_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
FAILS = "mini-gemma/bf16/1gpu/kv_dtype=fp8"


def test_the_real_parser_accepts_every_shipped_command_and_refuses_typos():
    cpu = engine.resolve("default", gpu=False)
    cpu.install(print)
    configurations = [c for e in load_all(ROOT / "experiments") for c in e.configurations]
    commands = [c.launch(on_cpu).command() for c in configurations for on_cpu in {False, c.cpu is not None}]
    typos = [
        ["--enforce-eagre"],
        ["--kv-cache-dtype", "fp7"],
        ["--attention-backend", "FLASHY"],
        ["--speculative-config", '{"method":"mpt","num_speculative_tokens":3}'],
        ["--speculative-config", '{"method":"mtp","num_speculative_tokens":3,"moe_backed":"triton"}'],
    ]
    refusals = cpu.refusals(commands + [[*commands[0], *typo] for typo in typos])
    assert refusals[: len(commands)] == [None] * len(commands)
    for refusal, word in zip(refusals[len(commands) :], ("eagre", "fp7", "FLASHY", "mpt", "moe_backed"), strict=True):
        assert word in refusal


@pytest.fixture(scope="module")
def runs():
    shutil.rmtree(SCRATCH, ignore_errors=True)
    project.init(SCRATCH)
    shutil.copytree(ROOT / "tests/rehearsal/experiments", SCRATCH / "experiments", dirs_exist_ok=True)
    smoke = SCRATCH / "experiments/smoke.yml"
    # Only a model with real weights repeats itself, which ngram speculation needs.
    smoke.write_text(
        smoke.read_text().replace("repeats: 3", "repeats: 1").replace("layout: 1gpu", "speculation: ngram")
    )
    subprocess.run([*INFERBOOK, "book", "--yes"], cwd=SCRATCH, env=ON_THE_CPU, check=True)
    listing = subprocess.check_output([*INFERBOOK, "runs", "--json", "--results", SCRATCH / "results/local"])
    return json.loads(listing)


def stored(run, name):
    return json.loads((ROOT / run["path"] / name).read_text())


def growth(run, counter):
    before, after = stored(run, "details.json")["metrics"].values()
    return [value - before.get(name, 0) for name, value in after.items() if name.startswith(counter + "{")]


def test_every_notebook_measured_every_configuration(runs):
    experiments = load_all(SCRATCH / "experiments")
    expected = {(e.name, c.name, w) for e in experiments for c in e.configurations for w in e.workloads_of(c)}
    assert {(run["experiment"], run["configuration"], run["workload"]) for run in runs} == expected
    assert {run["configuration"]: run["reason"] for run in runs if run["status"] != "ok"}.keys() == {FAILS}
    notebooks = {path.stem for path in SCRATCH.glob("_build/measured/notebooks/*")}
    assert notebooks == {"this-machine" if e.smoke else e.name for e in experiments}


def test_our_figures_agree_with_the_client_and_the_server(runs):
    for run in (run for run in runs if run["status"] == "ok"):
        assert run["output_tok_s"] == pytest.approx(stored(run, "details.json")["client"]["output_throughput"])
        assert sum(growth(run, "vllm:generation_tokens_total")) == stored(run, "run.json")["summary"]["output_tokens"]
        assert {doubt["name"] for doubt in run["doubts"]} <= {"client saturated"}


@pytest.mark.parametrize("method", ["mtp", "ngram"])
def test_speculation_really_drafted(runs, method):
    drafting = {run["workload"]: run for run in runs if run["configuration"].endswith(method)}
    assert any(run["acceptance_length"] for run in drafting.values())
    assert drafting["text-decode"]["status"] == "ok"


def test_both_ranks_really_worked(runs):
    [replicas] = [run for run in runs if "/dp2" in run["configuration"] and run["workload"] == "concurrent-decode"]
    assert [tokens > 0 for tokens in growth(replicas, "vllm:generation_tokens_total")] == [True, True]
    split = stored(next(run for run in runs if "/tp2" in run["configuration"]), "run.json")
    assert "Worker_TP1" in (SCRATCH / "results/local/starts" / split["start"] / "server.log").read_text()


def test_the_capacity_model_agrees_with_every_start(runs):
    starts = [json.loads(path.read_text()) for path in SCRATCH.glob("results/local/starts/*/start.json")]
    served = [start for start in starts if not start["error"]]
    assert len(served) == len({run["configuration"] for run in runs}) - 1
    for start in served:
        assert_capacity_agrees(start, SCRATCH)


def test_the_book_shows_the_failure_and_warns_of_dummy_weights(runs):
    assert "fp8 is not supported by the CPU attention backend" in page(SCRATCH, "gemma")
    assert "dummy weights" in page(SCRATCH, "overview")
