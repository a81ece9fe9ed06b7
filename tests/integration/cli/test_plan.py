"""`predict`, `refit` and `plan`."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, answer, invoke, run_of

from inferbook.engines import launch
from inferbook.errors import InputError
from inferbook.sizing import catalogue, models
from inferbook.spec.experiment import load, load_all
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.records import Counters, Hardware, Percentiles, Revision

SHAPE = "--input-len 2k --output-len 512"
PREDICT = f"predict qwen3.8-27b --quantization fp8 {SHAPE} --concurrency 32"
PLAN = f"plan qwen3.8-27b --quantization fp8 {SHAPE} --users 32 --gpus 2"


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_layout(plan):
    return {item["layout"]: item for item in (*plan["ranked"], *plan["rejected"])}


def test_predict_gives_intervals_and_what_limits_it():
    found = answer(f"{PREDICT} --gpus 4 --tp 2")
    assert (found["tp"], found["dp"], found["evidence"]) == (2, 2, "predicted")
    assert all(0 < found[f"{n}_low"] < found[n] < found[f"{n}_high"] for n in ("output_tok_s", "ttft_ms", "tpot_ms"))
    assert answer(f"{PREDICT} --concurrency 1")["limited_by"] == "weights"
    assert answer(f"{PREDICT} --output-len 1")["tpot_ms"] is None
    assert "8 (limited by --max-num-seqs; the other requests queue)" in invoke(f"{PREDICT} --max-num-seqs 8").stdout


def test_predict_gives_the_prefill_throughput_for_outputs_of_one_token():
    assert "Prefill throughput (tok/s)" in invoke(f"{PREDICT} --output-len 1").stdout


def test_a_power_cap_is_stated_and_lowers_the_throughput():
    capped = answer(f"{PREDICT} --power-cap-w 300W")
    assert capped["power_cap_w"] == 300
    assert capped["output_tok_s"] < 0.9 * answer(PREDICT)["output_tok_s"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{PREDICT} --concurrency 0", "--concurrency"),
        (f"{PREDICT} --gpus 3 --tp 2", "must multiply to the number of GPUs"),
        (f"{PREDICT} --mtp-tokens 3", "--acceptance"),
        (f"{PREDICT} --power-cap-w 0", "--power-cap-w"),
        (f"{PREDICT} --gpus 2 --ep", "no experts"),
        (f"{PREDICT} --gpu rtx-4090", "does not fit"),
        (f"{PLAN} --gpu h200=2k --gpu b200", "--gpu b200=PRICE"),
        (f"{PLAN} --gpu h200=-1", "--gpu h200: the price"),
        (f"{PLAN} --context 1k", "--context 1,024 is less"),
        (f"{PLAN} --gpus 64", "at most 16"),
        (f"{PLAN} --tpot-ms nan", "--tpot-ms"),
        (f"{PLAN} --write {shlex.quote(__file__)}", "exists"),
        (f"refit --output {shlex.quote(__file__)}", "exists"),
        (f"plan moonshotai/Kimi-K2.5 {SHAPE} --users 1", "Give its format"),
    ],
)
def test_bad_input(line, words):
    with pytest.raises(InputError, match=words):
        invoke(line)


def test_a_refit_to_ones_own_points_is_used_from_then_on():
    before, lines = answer(PREDICT), ["model;weights;card;input_len;output_len;concurrency;output_tok_s;source"]
    for name in ("qwen3.8-27b", "qwen3-14b", "qwen3-32b"):
        speed = answer(PREDICT.replace("qwen3.8-27b", name))["output_tok_s"]
        lines.append(f"{name};fp8;rtx-pro-6000;2048;512;32;{speed / 2};mine")
    Path("mine.csv").write_text("\n".join(lines[:3]))
    with pytest.raises(InputError, match="at least 3"):
        invoke("refit mine.csv")
    Path("mine.csv").write_text("\n".join(lines))
    assert answer("refit mine.csv").keys() == {"output_tok_s"}
    assert answer(PREDICT)["output_tok_s"] == pytest.approx(before["output_tok_s"] / 2, rel=0.2)


def test_the_cheapest_that_meets_the_targets_wins_and_each_other_has_its_reason():
    plan = answer(f"plan llama-3.3-70b --weights bf16 --weights fp8 --weights int4 {SHAPE} --users 64 --tpot-ms 110")
    costs = [item["monthly_cost"] for item in plan["ranked"]]
    assert costs == sorted(costs)
    assert all(item["tpot_ms"] <= 110 and item["monthly_cost"] == 1400 * item["gpus"] for item in plan["ranked"])
    reasons = {(item["weights"], item["layout"]): item["reason"] for item in plan["rejected"]}
    assert reasons["bf16", "1gpu"] == "the weights need 131 GiB on each GPU, which has 96 GiB"
    assert reasons["fp8", "1gpu"] == "the KV cache holds 20 of 64 requests"
    assert reasons["fp8", "pp2"].endswith("ms, above the SLO of 110 ms")
    assert reasons["int4", "1gpu"] == "the catalogue has no INT4 checkpoint of Llama 3.3 70B"


def test_prices_decide_between_cards_and_nothing_fitting_is_a_failure():
    for h200, winner in ((900, "h200"), (1100, "rtx-pro-6000-server")):
        assert answer(f"{PLAN} --gpu h200={h200} --gpu rtx-pro-6000=1k")["ranked"][0]["gpu"] == winner
    assert answer(f"{PLAN} --users 320 --active 10%")["concurrency"] == 32
    assert answer(f"{PLAN} --ttft-ms 1 --write x.yml", code=1)["ranked"] == []
    assert not Path("x.yml").exists()


def test_the_shortlist_runs_the_plans_commands():
    line = f"plan qwen3.8-27b qwen3.6-35b-a3b unsloth/Qwen3.8-27B-NVFP4 --quantization nvfp4 {SHAPE} --users 200"
    plan = answer(f"{line} --write x.yml")
    commands = [launch(c).command() for c in load(Path("x.yml")).configurations]
    assert commands == [list(c) for c in dict.fromkeys(tuple(item["command"]) for item in plan["ranked"])][:5]
    assert invoke(line).stdout.splitlines()[-1].endswith(shlex.join(commands[0]))


def test_copies_of_a_model_with_experts_are_separate_servers():
    found = by_layout(answer(PLAN.replace("qwen3.8-27b", "qwen3.6-35b-a3b")))
    assert (found["replicas2"]["servers"], found["replicas2"]["command"]) == (2, found["1gpu"]["command"])
    assert "--data-parallel-size" in found["dp2+ep"]["command"]


def store_run(completed=128, cap_w=600, **flags):
    workload = Workload(input_len=2048, output_len=512, requests=128, concurrency=32)
    card = Hardware(kind="gpu", name="NVIDIA RTX PRO 6000 Blackwell Server Edition", count=1, power_cap_w=cap_w)
    model = {"model": Revision(name="Qwen/Qwen3.8-27B-FP8", revision="a")}
    run = run_of(workload=workload, hardware=card, checkpoints=model, flags={"kv-cache-dtype": "bfloat16", **flags})
    figures = {"completed": completed, "output_tokens": 512 * completed, "duration_s": 512, "peak_concurrency": 32}
    figures |= {"input_tokens": 2048 * completed, "ttft_ms": Percentiles(p50=700), "tpot_ms": Percentiles(p50=240)}
    facts = {"summary": run.summary.model_copy(update=figures), "counters": Counters(output_tokens=512 * completed)}
    Store(Path("results/local")).add_run(run.model_copy(update=facts))


def test_a_measurement_replaces_the_prediction_and_scales_its_neighbours():
    before = by_layout(answer(PLAN))
    store_run()
    after = by_layout(answer(PLAN))
    assert [after["1gpu"][key] for key in ("evidence", "output_tok_s", "tpot_ms")] == ["measured", 128, 240]
    scale = 128 / before["1gpu"]["output_tok_s"]
    assert after["dp2"]["output_tok_s"] == pytest.approx(scale * before["dp2"]["output_tok_s"], rel=0.03)
    assert (after["dp2"]["evidence"], after["tp2"]) == ("predicted", before["tp2"])
    assert by_layout(answer(f"{PLAN} --tpot-ms 100"))["1gpu"]["reason"] == "TPOT is 240.0 ms, above the SLO of 100 ms"
    store_run(completed=100)
    assert "a run under this load failed" in by_layout(answer(PLAN))["1gpu"]["reason"]


@pytest.mark.parametrize(
    "unlike", [{"cap_w": 300}, {"load-format": "dummy"}, {"speculative-config": {}}, {"kv-cache-dtype": "fp8"}]
)
def test_a_run_of_something_else_is_not_used(unlike):
    before = answer(PLAN)
    store_run(**unlike)
    assert answer(PLAN) == before


def test_an_imported_run_counts_as_published_once_its_settings_are_known():
    totals = {"completed": 128, "duration": 512, "total_input_tokens": 128 * 2048, "total_output_tokens": 128 * 512}
    Path("r.json").write_text(
        json.dumps(totals | {"max_concurrency": 32, "median_ttft_ms": 700, "median_tpot_ms": 240})
    )
    answer("import r.json --model qwen3.8-27b --weights fp8 --input-len 2048 --output-len 512")
    assert by_layout(answer(PLAN))["1gpu"]["evidence"] == "predicted"
    answer("import r.json --gpu rtx-pro-6000 --gpus 1")
    assert by_layout(answer(PLAN))["1gpu"]["evidence"] == "published"


@pytest.mark.parametrize(
    ("more", "evidence"),
    [
        ({}, "published"),
        ({"backend": "sglang"}, "predicted"),
        ({"accept_length": 3.7}, "predicted"),
        ({"spec_decode_acceptance_length": 3.7}, "predicted"),
        ({"output_throughput": 135}, "predicted"),  # its totals give 128
    ],
)
def test_only_a_sound_import_of_plain_vllm_counts(more, evidence):
    totals = {"completed": 128, "duration": 512, "total_input_tokens": 128 * 2048, "total_output_tokens": 128 * 512}
    totals |= {"max_concurrency": 32, "median_ttft_ms": 700, "median_tpot_ms": 240}
    totals |= {"input_len": 2048, "output_len": 512}
    Path("r.json").write_text(json.dumps(totals | more))
    answer("import r.json --model qwen3.8-27b --weights fp8 --gpu rtx-pro-6000 --gpus 1")
    assert by_layout(answer(PLAN))["1gpu"]["evidence"] == evidence


def test_the_catalogue_names_the_checkpoints_that_the_experiments_measure():
    known = models.known()
    for c in (c for e in load_all(ROOT / "experiments") for c in e.configurations if c.settings.model in known):
        if c.settings.engine_name == "llama.cpp":  # the catalogue has no GGUF files
            continue
        listed = known[c.settings.model].checkpoints[c.settings.weights]
        assert catalogue.plain(listed) == catalogue.plain(c.checkpoints["model"].name)


AGENTS = "plan qwen3.6-35b-a3b --quantization fp8 --input-len 48k --output-len 512 --rate 2 --ttft-ms 5s --tpot-ms 40"


@pytest.mark.parametrize(
    ("flags", "counts"), [("", {1, 2, 4, 8}), ("--gpus 6", {1, 2, 4, 6}), ("--gpu-counts 3,5", {3, 5})]
)
def test_the_numbers_of_gpus_on_offer(flags, counts):
    plan = answer(PLAN.replace("--gpus 2", flags))
    assert {item["gpus"] for item in by_layout(plan).values()} == counts


def test_a_plan_leads_with_its_answer():
    assert invoke(PLAN).stdout.startswith("Use 1 GPU: Qwen3.8-27B fp8")


def test_rejections_are_folded_until_they_are_asked_for():
    line = f"plan llama-3.3-70b --quantization bf16 {SHAPE} --users 8"
    assert "the weights need" not in invoke(line).stdout
    assert "the weights need" in invoke(f"{line} --rejected").stdout


def test_the_nearest_miss_for_memory_holds_the_most_requests():
    line = f"plan llama-3.3-70b {SHAPE} --users 50000"
    most = max(int(held.replace(",", "")) for held in re.findall(r"holds ([\d,]+) of", invoke(f"{line} --json").stdout))
    assert f"holds {most:,} of" in invoke(line).stdout


def test_a_plan_that_fails_names_the_nearest_miss():
    assert "The nearest miss is Qwen3.8-27B fp8" in invoke(f"{PLAN} --tpot-ms 1").stdout


@pytest.mark.parametrize(
    ("load", "code"), [("", 1), ("--cached-len 44k --users 120", 0), ("--cached-len 44k --users 2000", 1)]
)
def test_a_long_context_is_served_only_while_it_stays_in_the_cache(load, code):
    assert invoke(f"{AGENTS} --gpu-counts 4 {load}").exit_code == code


def test_a_rate_gives_percentiles_and_attainment():
    best = answer(f"{AGENTS} --cached-len 44k --attainment 99% --gpu-counts 4")["ranked"][0]
    assert best["ttft_ms_p50"] < best["ttft_ms_p95"] < best["ttft_ms_p99"]
    assert best["slo_attainment"] >= 0.99


def test_a_shortlist_has_the_current_keys_and_explains_a_lone_replica():
    answer(f"plan qwen3.6-35b-a3b --quantization fp8 {SHAPE} --users 64 --gpu-counts 2 --write x.yml")
    written = Path("x.yml").read_text()
    assert "quantization: fp8, parallelism: 1gpu" in written
    assert "2 separate replicas is measured as one replica, at concurrency 32 of the total 64." in written


def test_a_traces_shortlist_replays_it_with_the_slo():
    trace = shlex.quote(str(ROOT / "experiments/traces/example.csv"))
    answer(f"plan qwen3.6-35b-a3b --quantization fp8 --trace {trace} --ttft-ms 9s --top 1 --write x.yml")
    workload = load(Path("x.yml")).workloads["traffic"]
    assert (workload.kind, workload.ttft_ms) == ("trace", 9000)


def test_a_cached_closed_loops_shortlist_shares_its_prefix():
    answer(f"{PLAN} --cached-len 1k --write x.yml")
    assert load(Path("x.yml")).workloads["32-at-once"].system_len == 1024


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"plan qwen3.8-27b {SHAPE}", "Give the load"),
        ("plan qwen3.8-27b --rate 1", "--input-len and --output-len"),
        (f"{PLAN} --trace t.csv", "its own times"),
        (f"{PLAN} --attainment 95%", "--attainment needs"),
        (f"{PLAN} --rate 1 --active 10%", "--active goes only with --users"),
        (f"{PLAN} --cached-len 4k", "cached length"),
        (f"{PLAN} --gpu-counts 2", "not both"),
    ],
)
def test_flags_that_do_not_go_together(line, words):
    with pytest.raises(InputError, match=words):
        invoke(line)
