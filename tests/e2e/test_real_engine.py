"""Real vLLM on the CPU. The scratch book stays in _build/e2e."""

import json
import os
import shutil
import subprocess

import browser
import pytest
from capacity_check import assert_capacity_agrees
from support import INFERBOOK, ROOT, page

from inferbook import engines, project
from inferbook.engines.vllm import engine, fleet
from inferbook.spec.experiment import load_all

pytestmark = pytest.mark.engine
SCRATCH = ROOT / "_build/e2e"
ON_THE_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
# These come of two shared cores, and of loads that are cut down to seconds.
TOLERATED = {"client saturated", "too long", "late requests", "host busy", "short probes", "no limit found"}
FAILS = "mini-gemma/bf16/1gpu/kv_dtype=fp8"


def test_the_real_parser_accepts_every_shipped_command_and_refuses_typos():
    cpu = engine.resolve("default", gpu=False)
    cpu.install(print)
    configurations = [c for e in load_all(ROOT / "experiments") for c in e.configurations]
    configurations = [c for c in configurations if c.settings.engine_name == "vllm"]
    launches = [(engines.launch(c, on_cpu), c.layout) for c in configurations for on_cpu in {False, c.cpu is not None}]
    commands = [list(m.command) for x in launches for m in fleet.members(*x, cpu, [], range(8000, 8100)) if m.role]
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
    shutil.copytree(ROOT / "tests/e2e/experiments", SCRATCH / "experiments", dirs_exist_ok=True)
    smoke = SCRATCH / "experiments/smoke.yml"
    # Only a model with real weights repeats itself, which ngram speculation needs.
    smoke.write_text(
        smoke.read_text().replace("repeats: 3", "repeats: 1").replace("parallelism: 1gpu", "speculative: ngram")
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
    # A processor has no cap to set, test_real_quality.py grades real answers, and test_llamacpp.py compares engines.
    elsewhere = ("power", "quality-cpu", "engines")
    experiments = [e for e in load_all(SCRATCH / "experiments") if e.name not in elsewhere]
    expected = {(e.name, c.name, w) for e in experiments for c in e.configurations for w in e.workloads_of(c)}
    assert {(run["experiment"], run["configuration"], run["workload"]) for run in runs} == expected
    assert {run["configuration"]: run["reason"] for run in runs if run["status"] != "ok"}.keys() == {FAILS}
    notebooks = {path.stem for path in SCRATCH.glob("_build/measured/notebooks/*")}
    assert notebooks == {"this-machine" if e.smoke else e.name for e in experiments}


def test_our_figures_agree_with_the_client_and_the_server(runs):
    for run in (run for run in runs if run["status"] == "ok"):
        record, client = stored(run, "run.json"), stored(run, "details.json").get("client")
        if record["identity"]["workload"]["kind"] not in ("conversations", "quality"):  # their totals are not kept
            assert run["output_tok_s"] == pytest.approx(client["output_throughput"])
        generated = growth(run, "vllm:generation_tokens_total")["1p1d" in run["configuration"] :]
        assert sum(generated) == record["summary"]["output_tokens"]
        assert {doubt["name"] for doubt in run["doubts"]} <= TOLERATED


def named(runs, experiment, workload, layout="1gpu"):
    wanted = (experiment, workload, f"mini-llama/bf16/{layout}")
    return next(run for run in runs if (run["experiment"], run["workload"], run["configuration"]) == wanted)


def test_prefixes_were_really_reused_where_they_are_shared_and_nowhere_else(runs):
    def hits(*name):
        return sum(growth(named(runs, *name), "vllm:prefix_cache_hits_total"))

    assert named(runs, "conversations", "coding-agent")["cached_share"] > 0.6
    assert hits("long-context", "prompt-2000") == 1920  # the whole blocks of the second prompt
    assert hits("trace", "mooncake") == 1024 + 512
    assert hits("trace", "gateway") == hits("goodput", "chat") == 0


def test_a_request_of_a_trace_that_is_too_long_is_counted_and_not_cut(runs):
    run = named(runs, "trace", "gateway")
    assert (run["completed"], run["too_long"]) == (3, 1)
    assert sum(growth(run, "vllm:prompt_tokens_total")) == 40 + 300 + 2040
    assert "and 1 too long" in page(SCRATCH, "trace")


def test_the_kv_cache_was_really_transferred_and_both_replicas_worked(runs):
    split, copies = (named(runs, "disaggregation", "prompt-heavy", layout) for layout in ("1p1d", "copies2"))
    counters = stored(split, "run.json")["counters"]
    assert counters["transferred_tokens"] >= 8 * 511
    assert counters["transferred_bytes"] > 0
    assert growth(copies, "vllm:generation_tokens_total") == [32, 32]
    assert "times the throughput of replicas" in page(SCRATCH, "disaggregation")


def test_the_other_chapters_on_traffic_show_their_runs(runs):
    assert len(stored(named(runs, "goodput", "chat"), "run.json")["offered"]["probes"]) > 1
    assert "From a concurrency of 1 to 16" in page(SCRATCH, "concurrency")
    assert "s cold and" in page(SCRATCH, "long-context")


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
    assert len(served) == len({(run["experiment"], run["configuration"]) for run in runs}) - 1
    for start in served:
        assert_capacity_agrees(start, SCRATCH)


def test_the_book_shows_the_failure_and_warns_of_dummy_weights(runs):
    assert "fp8 is not supported by the CPU attention backend" in page(SCRATCH, "gemma")
    assert "Runs with random weights are included" in page(SCRATCH, "overview")


@pytest.mark.browser
def test_every_page_of_the_book_works_in_a_browser(runs):
    assert browser.faults(SCRATCH / "_build/html") == []
