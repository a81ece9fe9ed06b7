"""`predict` with a rate, a trace or a cached length."""

import json
from pathlib import Path

import pytest
from support import answer, invoke, run_of

from inferbook.errors import InputError
from inferbook.spec import trace
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.records import Counters, Hardware, Revision

MODEL = "predict qwen3.8-27b --quantization fp8"
SHAPE = f"{MODEL} --input-len 2k --output-len 512"
AGENTS = f"{MODEL} --input-len 48k --cached-len 44k --output-len 64"
TRACE = f"{MODEL} --trace log.csv --time-unit s"


@pytest.fixture(autouse=True)
def beside_a_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{2 * index},2000,100" for index in range(200)]
    Path("log.csv").write_text("\n".join(["timestamp,prompt_tokens,completion_tokens", *rows]))


@pytest.mark.parametrize(("rate", "near"), [(0.1, False), (1.5, True)])
def test_a_wide_interval_of_attainment_is_explained(rate, near):
    printed = invoke(f"{MODEL} --input-len 2k --output-len 300 --rate {rate} --ttft-ms 1s --tpot-ms 50").stdout
    assert ("near its limit" in printed) == near


def store_run(**flags):
    """128 tok/s, at a concurrency of 32."""
    workload = Workload(input_len=2048, output_len=512, requests=128, concurrency=32)
    card = Hardware(kind="gpu", name="NVIDIA RTX PRO 6000 Blackwell Server Edition", count=1, power_cap_w=600)
    model = {"model": Revision(name="Qwen/Qwen3.8-27B-FP8", revision="a")}
    run = run_of(workload=workload, hardware=card, checkpoints=model, flags={"kv-cache-dtype": "bfloat16", **flags})
    figures = {"completed": 128, "input_tokens": 2048 * 128, "output_tokens": 512 * 128, "duration_s": 512}
    summary = run.summary.model_copy(update={**figures, "peak_concurrency": 32})
    counters = Counters(output_tokens=512 * 128)
    Store(Path("results/local")).add_run(run.model_copy(update={"summary": summary, "counters": counters}))


@pytest.mark.parametrize("name", ["ttft_ms", "tpot_ms"])
def test_a_rate_gives_percentiles_with_intervals(name):
    found = answer(f"{SHAPE} --rate 1")
    assert found[f"{name}_p50_low"] < found[f"{name}_p50"] < found[f"{name}_p95"] < found[f"{name}_p99"]


def test_a_stable_rate_is_served_in_full():
    found = answer(f"{SHAPE} --rate 1")
    assert (found["stable"], found["output_tok_s"]) == (True, pytest.approx(512, rel=0.08))


def test_an_overload_is_said_first():
    assert "cannot keep up with 50 requests a second" in invoke(f"{SHAPE} --rate 50").stdout.splitlines()[0]


@pytest.mark.parametrize(("slo", "attained"), [("", None), ("--ttft-ms 10s", 1), ("--tpot-ms 5", 0)])
def test_slo_attainment(slo, attained):
    assert answer(f"{SHAPE} --rate 0.5 {slo}")["slo_attainment"] == attained


def test_more_sessions_than_the_cache_holds_lose_their_hits():
    few, many = (answer(f"{AGENTS} --rate 0.05 --sessions {count}")["cached_fraction"] for count in (4, 400))
    assert many < 0.1 < 0.85 < few


def test_a_cached_length_shortens_the_ttft_of_a_closed_loop():
    cold, warm = (answer(f"{AGENTS} --concurrency 1 --cached-len {cached}")["ttft_ms"] for cached in ("0", "44k"))
    assert cold / 12 < warm < cold / 6  # a twelfth of the tokens, each of which attends to more


def test_a_trace_is_stable_until_it_is_replayed_too_fast():
    assert [answer(f"{TRACE} --speed {speed}")["stable"] for speed in (1, 20)] == [True, False]


def test_a_traces_blocks_hit_the_prefix_cache():
    row = {"input_length": 8192, "output_length": 10, "hash_ids": list(range(16))}
    Path("log.jsonl").write_text("\n".join(json.dumps({"timestamp": 9000 * index, **row}) for index in range(2)))
    assert answer(f"{MODEL} --trace log.jsonl")["cached_fraction"] == pytest.approx(0.5, abs=0.05)


def test_a_simulated_trace_is_limited_by_its_requests_and_not_its_tokens(monkeypatch):
    monkeypatch.setattr(trace, "MAX_PROMPT_TOKENS", 1)
    monkeypatch.setattr(trace, "MAX_SIMULATED", 100)
    assert answer(f"{TRACE} --seconds 99")["requests"] == 50
    with pytest.raises(InputError, match=r"at most 100 requests\. Set --seconds"):
        invoke(TRACE)


def test_a_stored_run_calibrates_the_simulation():
    factor = 128 / answer(f"{SHAPE} --concurrency 32 --num-prompts 128")["output_tok_s"]
    before = answer(f"{SHAPE} --rate 0.0001")
    store_run()
    after = answer(f"{SHAPE} --rate 0.0001")
    assert after["tpot_ms_p50"] == pytest.approx(before["tpot_ms_p50"] / factor, rel=0.01)
    assert f"scaled by {factor:.2f} to match a measured run" in " ".join(after["warnings"])


@pytest.mark.parametrize("other", ["--tp 2", "--kv-dtype fp8", "--gpu h200", "--quantization nvfp4"])
def test_a_run_of_another_deployment_does_not(other):
    store_run()
    assert "scaled" not in " ".join(answer(f"{SHAPE} --rate 1 {other}")["warnings"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (SHAPE, "one of --concurrency, --rate and --trace"),
        (f"{SHAPE} --rate 1 --concurrency 2", "one of --concurrency"),
        (f"{SHAPE} --rate 0", "--rate"),
        (f"{MODEL} --rate 1 --input-len 2k", "--rate needs --output-len"),
        (f"{SHAPE} --rate 1 --cached-len 3k", "whole prompt"),
        (f"{SHAPE} --concurrency 1 --cached-len 3k", "whole prompt"),
        (f"{SHAPE} --rate 1 --sessions 5", "needs --cached-len"),
        (f"{SHAPE} --concurrency 2 --ttft-ms 500", "--ttft-ms goes with --rate or --trace"),
        (f"{SHAPE} --rate 1 --gpu rtx-4090", "does not fit"),
        (f"{SHAPE} --rate 1 --input-len 2000k", "the context holds only"),
        (f"{TRACE} --input-len 2k", "--input-len goes with"),
        (f"{TRACE} --time-unit weeks", "--time-unit"),
        (f"{MODEL} --trace log.csv", "Set --time-unit"),
        (f"{MODEL} --trace nowhere.csv", "nowhere.csv"),
    ],
)
def test_bad_input(line, words):
    with pytest.raises(InputError, match=words):
        invoke(line)


def test_the_first_line_gives_the_slo_attainment():
    line = f"{SHAPE} --rate 1 --ttft-ms 300"
    attainment = answer(line)["slo_attainment"]
    assert f"and {attainment:.1%} of the requests meet the SLO" in invoke(line).stdout.splitlines()[0]
