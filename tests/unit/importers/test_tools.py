"""The results of SGLang, GuideLLM, AIPerf and llama-bench. samples/README.md says how the files were made."""

import json
from pathlib import Path

import pytest
from pytest import approx
from support import answer, invoke

from inferbook.analysis import imports
from inferbook.importers import files


def sample(name):
    return json.loads(Path(name).read_text())


def sglang_result(**changes):
    return json.loads(Path("sglang.jsonl").read_text().splitlines()[0]) | changes


def verdict(item):
    return item["status"], item["completed"], item["failed"]


def load_of(item):
    return item["input_len"], item["output_len"], item["concurrency"]


def observed(name):
    return [imports.observe(run) for run, _ in files.read(Path(name))]


@pytest.mark.parametrize(
    ("name", "client", "tok_s", "ttft_ms", "tpot_ms"),
    [
        ("sglang.jsonl", "sglang", 30.40, 88.54, 61.65),
        ("sglang.log", "sglang", 30.40, 88.54, 61.65),
        ("guidellm-0.3.1.json", "guidellm", 17.16, 251.78, 67.75),
        ("guidellm-0.5.3.json", "guidellm", 17.68, 236.67, 88.11),
        ("aiperf.json", "aiperf", 16.18, 287.38, 86.17),
        ("aiperf-0.5.0.json", "aiperf", 21.47, 257.35, 62.75),
    ],
)
def test_a_run_has_the_figures_that_its_tool_printed(name, client, tok_s, ttft_ms, tpot_ms):
    item = answer(f"import {name}")[0]
    assert item["client"] == client
    assert verdict(item) == ("ok", 4, 0)
    assert load_of(item) == (16, 8, 2)
    assert item["output_tok_s"] == approx(tok_s, abs=0.005)
    assert item["ttft_ms"]["p50"] == approx(ttft_ms, abs=0.005)
    assert item["tpot_ms"]["p50"] == approx(tpot_ms, abs=0.005)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("sglang.jsonl", "sglang.log"),
        ("guidellm.json", "guidellm.csv"),
        ("aiperf.json", "aiperf.csv"),
        ("aiperf-errors.csv", "aiperf-errors.json"),
        ("llama-bench.json", "llama-bench.md"),
        ("llama-bench.csv", "llama-bench.jsonl"),
    ],
)
def test_two_forms_of_the_same_runs_are_stored_once(first, second):
    ids = [item["id"] for item in answer(f"import {first}")]
    assert [item["id"] for item in answer(f"import {second}")] == ids


def test_a_folder_of_all_samples_is_imported_and_listed():
    done = invoke("import . --results ../results")
    assert "20 runs found, 2 with failures" in done.stdout
    assert done.stdout.endswith("1 refused.\n")  # the README
    assert len(answer("runs --results ../results")) == 20


@pytest.mark.parametrize("name", ["sglang.jsonl", "sglang.log"])
def test_sglangs_range_ratio_of_zero_means_random_lengths(name):
    item = answer(f"import {name}")[1]
    assert verdict(item) == ("ok", 4, 0)
    assert load_of(item) == (None, None, 2)
    assert item["output_tok_s"] == approx(25.97, abs=0.005)


def test_sglangs_fixed_lengths_are_checked(imported):
    [item] = imported(sglang_result(random_output_len=10))
    assert verdict(item) == ("degraded", 3, 1)


def test_sglangs_details_give_its_failures(imported):
    [item] = imported(sglang_result(errors=["", "", "timed out", "", ""]))
    assert verdict(item) == ("degraded", 4, 1)


def test_sglangs_server_info_gives_the_configuration(imported):
    info = {"model_path": "org/a", "version": "0.5.23", "tp_size": 2, "speculative_algorithm": "EAGLE"}
    imported(sglang_result(server_info=info, accept_length=2.9))
    [one] = observed("file")
    assert (one.engine, one.engine_version, one.checkpoint) == ("sglang", "0.5.23", "org/a")
    assert (one.tp, one.gpus, one.speculative) == (2, 2, "eagle")


def test_sglangs_printed_accept_length_marks_speculative_decoding(imported):
    log = Path("sglang.log").read_text()
    item = imported(log.replace("\nConcurrency:", "\nAccept length: 3.70\nConcurrency:"))[0]
    assert (item["engine"], item["acceptance_length"], item["speculative"]) == ("sglang", 3.7, "unknown method")


@pytest.mark.parametrize("name", ["guidellm.json", "guidellm.csv"])
def test_guidellm_gives_a_run_for_each_benchmark(name):
    items = answer(f"import {name}")
    assert [(item["model"], item["concurrency"]) for item in items] == [("tiny", 1), ("tiny", 2)]
    assert [item["output_tok_s"] for item in items] == approx([21.34, 21.07], abs=0.005)
    assert [item["tpot_ms"]["p50"] for item in items] == approx([32.83, 75.34], abs=0.005)  # its ITL, not its TPOT


def test_guidellms_csv_has_the_percentiles_of_its_json():
    from_csv, from_json = ([run.ttft_ms for run, _ in files.read(Path(f"guidellm.{kind}"))] for kind in ("csv", "json"))
    assert from_csv == from_json
    assert from_csv[1].p90 == approx(284.4, abs=0.05)


def test_guidellms_errors_fail_and_its_unfinished_requests_warn():
    [item] = answer("import guidellm-overload.json")
    assert verdict(item) == ("degraded", 1, 1)
    assert (item["request_rate"], item["input_len"]) == (4, None)
    assert [warning["name"] for warning in item["warnings"]] == ["unfinished requests"]


@pytest.mark.parametrize("name", ["aiperf-errors.json", "aiperf-errors.csv"])
def test_aiperfs_errors_count_and_lengthen_its_period(name):
    [item] = answer(f"import {name}")
    assert verdict(item) == ("degraded", 6, 2)
    assert item["output_tok_s"] == approx(10.51, abs=0.005)
    assert item["warnings"] == []


def test_aiperfs_input_throughput_is_its_own():
    assert answer("import aiperf.json")[0]["input_tok_s"] == approx(32.37, abs=0.005)


def test_aiperfs_units_are_obeyed(imported):
    [item] = imported(sample("aiperf.json") | {"time_to_first_token": {"unit": "us", "avg": 3e5, "p50": 2.5e5}})
    assert item["ttft_ms"]["p50"] == 250


@pytest.mark.parametrize(("extra", "status"), [({"ignore_eos": True}, "degraded"), ({}, "ok")])
def test_aiperfs_short_outputs_fail_only_if_their_length_was_forced(imported, extra, status):
    report = sample("aiperf.json")
    report["input_config"]["endpoint"]["extra"] = extra
    report["input_config"]["datasets"][0]["prompts"]["osl"]["mean"] = 10
    assert imported(report)[0]["status"] == status


@pytest.mark.parametrize("name", ["llama-bench.json", "llama-bench.md"])
def test_llama_bench_keeps_prefill_apart_from_decode(name):
    prefill, decode, both, _, at_depth, _ = observed(name)
    assert (prefill.engine, prefill.quantization, prefill.status) == ("llama.cpp", "gguf-q4_k_m", "ok")
    assert prefill.values["input_tok_s"] == approx(837.22, abs=0.005)
    assert "output_tok_s" not in prefill.values
    assert decode.values["output_tok_s"] == approx(23.87, abs=0.005)
    assert decode.values["tpot_ms_mean"] == approx(41.9, abs=0.05)
    assert both.values["output_tok_s"] == approx(186.80 * 8 / 40, abs=0.005)  # its t/s counts the prompt too
    assert (at_depth.input_len, at_depth.output_len) == (32, 16)


def test_the_list_of_runs_tells_a_files_rows_apart():
    invoke("import llama-bench.md")
    listed = invoke("runs --results results/local").stdout
    assert "llama-bench.md (prefill, 64 in, concurrency 1)" in listed
    assert "llama-bench.md (32 in, 8 out, concurrency 1)" in listed


def test_llama_bench_rows_with_the_same_figure_stay_apart(imported):
    table = "| model | fa | test | t/s |\n| a | 0 | tg128 | 41.25 ± 0.1 |\n| a | 1 | tg128 | 41.25 ± 0.1 |"
    assert [item["flags"] for item in imported(table)] == ["flash_attn=0", "flash_attn=1"]


@pytest.mark.parametrize(
    ("gpu_info", "expected"),
    [("RTX 4090", ("RTX 4090", 1)), ("RTX 4090, RTX 4090", ("RTX 4090", None)), ("RTX 4090, A100", (None, None))],
)
def test_llama_bench_names_its_gpus_only_where_it_leaves_no_doubt(imported, gpu_info, expected):
    [item] = imported(sample("llama-bench.json")[0] | {"gpu_info": gpu_info})
    assert (item["gpu"], item["gpus"]) == expected


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: sample("aiperf.json") | {"benchmark_duration": {"unit": "sec", "avg": 1936}}, "other units"),
        (lambda: sample("aiperf.json") | {"inter_token_latency": {"unit": "ticks", "avg": 5}}, "not a known unit"),
        (lambda: Path("aiperf.csv").read_text() * 2, "several runs"),
        (lambda: Path("aiperf.csv").read_text()[:2000], "cut off"),
        (lambda: '{"metadata":{"x_request_id":"a"},"metrics":{}}', "Import profile_export_aiperf.json"),
        (lambda: "NVIDIA AIPerf | LLM Metrics", "Import profile_export_aiperf.json"),
        (lambda: "benchmarks:\n- config:\n    backend: {}", "Import its JSON"),
        (lambda: sample("llama-bench.json")[0] | {"avg_ts": 837221808}, "other units"),
        (lambda: "| model | test | t/s |\n| a | tg128 | 1,041.25 |", "not as llama-bench writes them"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause(spoil, cause):
    content = spoil()
    Path("file").write_text(content if isinstance(content, str) else json.dumps(content))
    done = invoke("import file")
    assert done.exit_code == 2
    assert cause in done.stderr
