"""The ways in which serving benchmarks are known to go wrong; docs/validity.md lists them in this order."""

import gzip
import json
import re
import resource
from pathlib import Path

import pytest
from support import ONE, cell, figures, text_of

from inferbook import report
from inferbook.measure import requests
from inferbook.report.shipped import Notebook
from inferbook.spec.workload import Workload
from inferbook.store.records import Request

WORKLOAD = Workload(input_len=8, output_len=4, requests=4, concurrency=2)


def request(start_s=0, ttft_ms=100, gaps=(10, 10, 10), tokens=4, error=None):
    fields = {"start_s": start_s, "ttft_ms": ttft_ms, "chunk_gaps_ms": list(gaps), "error": error}
    return Request(input_tokens=8, output_tokens=tokens, **fields)


def by_model(runs):
    return {run["configuration"].split("/")[0]: run for run in runs}


def test_failures_are_classified_are_never_a_zero_and_do_not_end_the_sweep(node, study):
    expected = {
        "refuses": ("failed", "lost requests", "Server disconnected"),  # the client exits 0
        "dies-midway": ("failed", "engine death", "RuntimeError: the engine died"),  # and counts these as completed
        "first-request": ("failed", "engine death", "AssertionError: the first request"),  # after a healthy start
        "oom": ("failed", "out of memory", "torch.OutOfMemoryError"),
        "kv": ("failed", "KV too small", "To serve at least one request"),
        "weights": ("failed", "weights", "no module or parameter named"),
        "storm-drops": ("degraded", "preemption storm", "Server disconnected"),
    }
    node.write(*expected, "sound", workloads=ONE)
    node.fault(**{name: name for name in expected})
    done = node.run("--json", code=1)
    runs, chapter = by_model(json.loads(done.stdout)), text_of(report.problems(study()))
    assert runs.pop("sound")["status"] == "ok"
    for name, (status, cause, line) in expected.items():
        run = runs[name]
        assert (run["status"], run["cause"], line in run["reason"]) == (status, cause, True)
        assert all(text in done.stderr for text in (cause, line, run["remedy"]))
        assert all(text in chapter for text in (cause, line, text_of(report.say(run["remedy"]))))
        if status == "failed":
            assert (run["output_tok_s"], run["ttft_ms"]["p50"], run["tpot_ms"]["p50"]) == (None, None, None)
    assert figures(study()).query("rankable")["model"].tolist() == ["sound"]
    assert node.survivors() == []


def test_a_request_needs_all_its_tokens():
    summary = requests.summarise(
        [request(), request(tokens=3), request(tokens=5), request()],
        [WORKLOAD.output_len] * WORKLOAD.requests,
        1,
        WORKLOAD,
    )
    assert (summary.completed, summary.truncated, summary.output_tokens) == (2, 2, 8)


def test_refusing_slow_requests_improves_neither_latency_nor_speed():
    served = [request(ttft_ms=ms) for ms in (100, 200, 900, 1000)]
    refused = request(ttft_ms=None, gaps=(), tokens=0, error="Too Many Requests")
    summaries = [
        requests.summarise(served[: 4 - n] + [refused] * n, [WORKLOAD.output_len] * WORKLOAD.requests, 1, WORKLOAD)
        for n in (0, 1, 2)
    ]
    assert [(s.ttft_ms.p50, s.output_tokens) for s in summaries] == [(550, 16), (550, 12), (None, 8)]


@pytest.mark.slow
def test_warnings_follow_a_run_into_every_table_and_chart(node, study):
    expected = {
        "cached": "cached prompts",
        "other-users": "counts differ",
        "few-at-once": "low concurrency",
        "storm": "preemption storm",
    }
    single = {"single-decode": ONE["concurrent-decode"] | {"concurrency": 1}}
    node.write(*expected, workloads=ONE | single)
    node.fault(**{name: name for name in expected})
    runs = by_model(run for run in json.loads(node.run("--json").stdout) if run["workload"] in ONE)
    assert {name: [d["name"] for d in run["doubts"]] for name, run in runs.items()} == {
        name: [doubt] for name, doubt in expected.items()
    }
    assert "cached prompts" in node.cli("runs").stdout
    found = study()
    family, economics = Notebook("qwen-moe", found), Notebook("economics", found)
    for table in (*map(family.output, ("throughput", "kv-cache", "latency")), economics.output("by-workload")):
        assert all(f"† {warning}" in table.html for warning in expected.values())
    assert "served 50% of prompts" in family.output("problems").html
    # A throughput that may be too high wins nothing; one that may be too low can, and keeps its mark.
    assert set(figures(found).query("rankable")["model"]) == {"few-at-once", "storm"}
    assert re.search(r"\d†", family.output("takeaway"))
    assert re.search(r"\d†", economics.output("takeaway"))
    for chart in (family.output("trade-off"), economics.output("curves"), cell(found, "overview", "headline")):
        assert "† preemption storm" in chart.caption.html


def test_prompts_are_new_but_alike_across_configurations_and_the_warm_up_is_not_counted(node):
    node.write("a", "b", repeats=2)
    node.run()
    loads = [[load for load in node.events("load") if load["model"] == f"org/{name}"] for name in "ab"]
    seeds = [[load["seed"] for load in some] for some in loads]
    assert seeds[0] == seeds[1]
    assert len(set(seeds[0])) == len(seeds[0]) == 5 * (1 + 2)
    commands = [json.loads(Path(run["path"], "details.json").read_text())["command"] for run in node.runs()[:10]]
    assert [int(c[c.index("--seed") + 1]) for c in commands] == [s for i, s in enumerate(seeds[0]) if i % 3]
    assert [run["doubts"] for run in node.runs()] == [[]] * 20  # so the server's counts leave it out too


def test_speculation_and_its_baseline_are_also_measured_on_text(node, study):
    node.write(matrix=[{"speculation": ["none", "mtp"]}, {"layout": "tp2"}])
    node.run()
    on_text = {run["configuration"]: run for run in node.runs() if run["workload"] == "text-decode"}
    assert {name: run["acceptance_length"] for name, run in on_text.items()} == {
        "a/bf16/1gpu": None,
        "a/bf16/1gpu/mtp": 2.5,
    }
    gains = cell(study(), "qwen-moe", "speculative").frame.set_index("workload")
    assert gains["accepted"].round(2).to_dict() == {"single-decode": 3.55, "text-decode": 2.5}
    assert gains.loc["single-decode", "ratio"] > 1
    assert "partly" not in text_of(report.matrix(study()))


def test_a_chunk_is_not_a_token():
    summary = requests.summarise([request(gaps=[30])] * 4, [WORKLOAD.output_len] * WORKLOAD.requests, 1, WORKLOAD)
    assert (summary.chunk_gap_ms.p50, summary.tpot_ms.p50) == (30, 10)


@pytest.mark.parametrize(("hard", "starts"), [(1024, 0), (4096, 1)])
def test_the_open_file_limit_is_raised_or_the_run_refused(node, hard, starts):
    node.write(workloads={"many": {"input_len": 1, "output_len": 2, "requests": 1000, "concurrency": 1000}})
    done = node.run(code=1 - starts, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard)))
    assert [event["open_files"] for event in node.events("limits")] == [hard] * starts
    assert ("`ulimit -Hn` allows 1,024" in done.stderr) == (not starts)


def test_the_next_server_waits_until_the_memory_is_free(node):
    node.write("a", "b", workloads=ONE)
    node.fault(a="lingers")
    node.run()
    assert [run["status"] for run in node.runs()] == ["ok", "ok"]
    assert Path(node.env["FAKE_STATE"], "held_until").exists()


def test_the_drain_is_left_out_of_the_steady_state():
    quick = [request(start_s, 250, [250] * 3) for start_s in (0, 0, 1)]
    summary = requests.summarise(
        [*quick, request(1, 250, [250, 250, 8250])], [WORKLOAD.output_len] * WORKLOAD.requests, 10, WORKLOAD
    )
    assert (summary.output_tokens / summary.duration_s, summary.steady_tok_s) == (1.6, 7.5)
    assert summary.peak_concurrency == 2


@pytest.mark.parametrize(("n", "shown"), [(4, 1), (49, 1), (50, 2), (71, 2), (499, 2), (500, 3)])
def test_thin_percentiles_are_withheld(n, shown):
    found = requests.percentiles(range(n), lost=0)
    exact = [pytest.approx((n - 1) * share) for share in (0.5, 0.9, 0.99)]
    assert [found.p50, found.p90, found.p99] == exact[:shown] + [None] * (3 - shown)


@pytest.mark.slow
def test_an_interval_says_whether_it_covers_restarts(node, study):
    two = {"workloads": ONE, "matrix": [{"layout": ["1gpu", "tp2"]}]}
    node.write(**two)
    node.run()
    assert "one run" in text_of(cell(study(), "qwen-moe", "throughput"))
    assert "One run cannot show that it is ahead" in cell(study(), "qwen-moe", "takeaway")
    node.write(**two, repeats=3)
    node.run("--fresh")
    assert "across repeats on one server start" in text_of(cell(study(), "qwen-moe", "throughput"))
    assert "on one server start each; restarts may change that" in cell(study(), "qwen-moe", "takeaway")
    node.write(**two, repeats=3, restart=True)
    assert "4 new runs" in node.run().stdout  # the first repeats stand
    assert len(node.events("start")) == 2 + 2 + 4
    assert "one server start" not in text_of(cell(study(), "qwen-moe", "throughput"))
    assert "across server restarts" in text_of(cell(study(), "qwen-moe", "throughput"))
    assert "It is ahead of" in cell(study(), "qwen-moe", "takeaway")


@pytest.mark.parametrize(("counter", "doubts"), [(1, []), (187 / 327, ["energy readings differ"])])
def test_energy_is_read_both_ways_on_the_cards_in_use(node, study, counter, doubts):
    node.env |= {"FAKE_GPUS": "BBBB", "CUDA_VISIBLE_DEVICES": "3,1,0"}
    node.set(counter=counter)
    node.fault(a="real-time")
    node.write(workloads=ONE, matrix=[{"layout": "tp2"}])
    node.run()
    [run], watts = node.runs(), 510 + 490
    assert (run["power_w"], [d["name"] for d in run["doubts"]]) == (pytest.approx(counter * watts, rel=0.05), doubts)
    assert run["j_per_token"] == pytest.approx(run["power_w"] * 1.5 / 80)
    seen = json.loads(Path(run["path"], "run.json").read_text())["telemetry"]
    assert seen["integrated_j"] == pytest.approx(watts * 1.5)
    assert (seen["peak_temperature_c"], seen["mean_sm_clock_mhz"], seen["throttled"]) == (63, 2400, {"power cap": 1})
    readings = list(map(json.loads, gzip.decompress(Path(run["path"], "readings.jsonl.gz").read_bytes()).splitlines()))
    assert {(r["gpu"], r["power_w"], r["memory_clock_mhz"], r["memory_mib"]) for r in readings} == {
        (0, 510, 12000, 600),
        (1, 490, 12000, 600),
    }
    energy = cell(study(), "qwen-moe", "energy")
    assert energy.frame.query("metric == 'idle_power_w'")["mean"].tolist() == [100]
    assert f" {run['power_w']:,.0f}{'†' * len(doubts)} " in text_of(energy)
    assert "†" not in text_of(cell(study(), "qwen-moe", "throughput"))


def test_a_hot_card_and_a_silent_one_are_flagged(node):
    node.set(throttle0=0x20, lost1=1)
    node.fault(a="real-time")
    node.write(workloads=ONE, matrix=[{"layout": "tp2"}])
    [run] = json.loads(node.run("--json").stdout)
    assert ([d["name"] for d in run["doubts"]], run["power_w"]) == (["throttled", "gap in readings"], None)


def test_a_cold_start_is_marked_beside_its_cache_size(node, study):
    node.write("a", "b", workloads=ONE)
    node.run()
    assert [study().stored(run["id"]).start.compile_cache for run in node.runs()] == ["cold", "warm"]
    assert text_of(cell(study(), "qwen-moe", "kv-cache")).count("cold compile cache") == 1


@pytest.mark.slow
def test_a_variable_exported_in_the_shell_is_in_the_key_and_compare_shows_it(node):
    node.write(workloads=ONE, repeats=3, restart=True)
    node.env |= {"VLLM_CACHE_ROOT": "/somewhere", "VLLM_API_KEY": "not-to-be-stored"}
    node.run()
    node.env |= {"VLLM_CACHE_ROOT": "/elsewhere", "NCCL_SOCKET_IFNAME": "lo"}
    assert "0 new runs" in node.run().stdout
    node.env["VLLM_USE_DEEP_GEMM"] = "0"
    node.set(speed=435 / 654)
    assert "3 new runs" in node.run().stdout
    printed = node.cli("compare", node.runs()[0]["key"], "VLLM_USE_DEEP_GEMM=0", code=1).stdout
    assert "VLLM_USE_DEEP_GEMM: unset -> 0" in printed
    assert re.search(r"0\.67 \(0\.6\d to 0\.[67]\d\).*slower", printed)


def test_repeats_with_restarts_take_turns_so_that_drift_touches_both_sides(node):
    node.write("a", "b", workloads=ONE, repeats=2, restart=True)
    node.run()
    assert [start["command"].split()[0] for start in node.events("start")] == ["org/a", "org/b"] * 2
