"""The chapters on concurrency, goodput, conversations, traces, long prompts and disaggregation."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pictures import overlaps
from support import ONE, ROOT, text_of

from inferbook.analysis.results import Results, load_experiments
from inferbook.analysis.tables import forecasts, traffic
from inferbook.analysis.traffic import goodput as search_of
from inferbook.report.plots import Chart
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all
from inferbook.store.records import Production, Span

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")

CHAPTERS = ("concurrency", "goodput", "conversations", "trace", "long-context", "disaggregation", "power")
SEARCH = {"kind": "goodput", "input_len": 1000, "output_len": 200, "ttft_ms": 2000, "tpot_ms": 50, "seconds": 30}
TALK = {"kind": "conversations", "sessions": 2, "concurrency": 2, "turns": 3, "input_len": 90, "output_len": 10}


def tracked(name):
    return load_experiments(load_all(ROOT / "experiments" / f"{name}.yml"), ROOT, None)


@cache
def shipped(name, **parameters):
    return Notebook(name, tracked(name), **parameters)


def means(output, metric):
    return output.frame[output.frame["metric"] == metric].set_index("workload")["mean"]


def with_runs(results, change):
    """The results with each measured observation replaced by those that `change` returns for it."""
    observations = [new for one in results.observations for new in (change(one) if one.stored else [one])]
    return replace(results, observations=observations)


def on_two_machines(one):
    values = {metric: 2 * value if metric == "tok_s" else value for metric, value in one.values.items()}
    return [one, replace(one, source="another machine", deployment=f"other {one.deployment}", values=values)]


def undescribed(one):
    """As the run of a server that inferbook did not start."""
    settings = ("quantization", "parallelism", "tp", "pp", "dp", "ep", "replicas", "speculative", "gpus", "power_cap_w")
    return [replace(one, **dict.fromkeys(settings), running=True, variant="pod")]


def charts_of_every_chapter(results):
    outputs = [output for name in CHAPTERS for output in Notebook(name, results).outputs().values()]
    return [output for output in outputs if isinstance(output, Chart)]


def test_one_published_user_counts_in_both_panels():
    points = shipped("concurrency").output("curves").frame
    two_4090s = points[points["variant"].str.endswith("4090s")].set_index(["metric", "concurrency"])["mean"]
    assert two_4090s.to_dict() == {("tok_s", 1): 94, ("tok_s", 32): 435, ("user_tok_s", 1): 94, ("user_tok_s", 32): 17}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("concurrency", "64 concurrent requests give 18 to 48 times the throughput of one"),
        ("concurrency", "with prompts of 1,024 tokens, but 2.1 times with 8,192"),
        ("concurrency", "prefills at about a third of the speed of later builds"),
        ("concurrency", "from 94 to 435 tok/s with Qwen3.8-27B INT4 MTP on two RTX 4090s. published"),
        ("goodput", "Goodput is 66% to 94% of the peak throughput, over 4 configurations. predicted"),
        ("conversations", "sessions used ≈240 tok/s on average, or 4% of its benchmark throughput. published"),
        ("trace", "keeps up with the fastest replay, 296 requests in 75 s"),
        ("long-context", "256,000 tokens has a time to first token (TTFT) of 83.8 s cold"),
        ("long-context", "≈90 s until the first token of a 256k prompt. published"),
        ("disaggregation", "Prefill takes 6% to 55% of a server's time"),
    ],
)
def test_until_it_is_measured_the_takeaway_is_published_or_predicted(name, words):
    assert words in text_of(shipped(name).output("takeaway"))


def test_a_simulated_goodput_is_priced_by_the_gpus_that_it_uses():
    table = shipped("goodput").output("predicted").frame
    monthly_tokens = table["goodput_req_s"] * 256 * 30 * 86400
    assert (table["cost"] * monthly_tokens / 1e6).tolist() == pytest.approx((1400 * table["gpus"]).tolist())


def test_simulated_conversations_hit_the_prefix_cache_more_the_longer_they_are():
    hits = forecasts.simulated(tracked("conversations")).set_index("workload")["cached_fraction"]
    assert hits["rag"] < hits["coding-agent"] < 1


def test_without_prefix_caching_a_coding_agent_waits_many_times_as_long():
    waits = shipped("conversations").output("cache-chart").frame.query("workload == 'coding-agent'")
    on, off = waits.set_index("setting").loc[["Prefix caching on", "Prefix caching off"], "median_ttft_ms"]
    assert off > 10 * on


def test_a_warm_prompt_is_predicted_to_compute_only_its_last_block():
    longest = shipped("long-context").output("predicted").frame.query("input_len == 256000")
    assert (longest["warm_ttft_s"] / longest["ttft_s"]).between(0.005, 0.05).tolist() == [True, True]


def test_others_get_one_token_for_each_chunk_of_a_long_prompt():
    prompts = forecasts.long_prompts(tracked("long-context")).query("input_len == 131072")
    assert (prompts["ttft_s"] / prompts["chunk_s"]).tolist() == pytest.approx([16, 16])


def test_a_goodput_lies_inside_its_interval():
    table = shipped("goodput").output("predicted").frame
    assert table.eval("goodput_req_s_low < goodput_req_s < goodput_req_s_high").tolist() == [True] * 4


def test_the_busier_side_of_a_split_sets_the_pace():
    busy = shipped("disaggregation").output("busy").frame.query("workload == 'steady-answers'").set_index("split")
    prefill = busy["prefill_fraction"].iloc[0]
    expected = {"1P3D": 0.25 / prefill, "1P1D": 0.5 / (1 - prefill), "3P1D": 0.25 / (1 - prefill)}
    assert busy["busy_fraction"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("name", CHAPTERS[:-1])
def test_the_shipped_charts_are_legible(name):
    charts = [output for output in shipped(name).outputs().values() if isinstance(output, Chart)]
    assert [chart.alt for chart in charts if overlaps(chart) or len(chart.figure.axes) > 4] == []


@pytest.mark.parametrize("name", CHAPTERS[:-1])
def test_a_chapter_has_a_takeaway_with_no_data_of_its_own(name):
    results = tracked(name)
    unused = next(one for one in results.observations if one.dataset == "power-sweep")
    other = tracked("power").experiments  # they have none of these workloads
    assert "Takeaway" in Notebook(name, replace(results, observations=[unused], experiments=other)).output("takeaway")


def test_a_simulated_trace_is_slower_when_it_is_replayed_faster():
    usual, faster = shipped("trace").output("simulated").frame["tpot_ms_p50"]
    assert usual < faster


def test_users_who_ask_twice_as_often_are_half_as_many():
    usual = shipped("goodput").output("predicted").frame["users"]
    busy = shipped("goodput", requests_per_hour=60)
    assert busy.output("predicted").frame["users"].tolist() == pytest.approx((usual / 2).tolist())
    assert "example" not in busy.output("assumption")


@pytest.mark.parametrize(
    ("name", "cell", "figure"),
    [
        ("goodput", "predicted", "peak_req_s"),
        ("long-context", "predicted", "ttft_s"),
        ("disaggregation", "balance", "prefill_fraction"),
    ],
)
def test_another_gpu_moves_the_predictions(name, cell, figure):
    usual, other = (shipped(name, **parameters).output(cell).frame[figure] for parameters in ({}, {"gpu": "h200"}))
    assert other.iloc[0] != pytest.approx(usual.iloc[0], rel=0.01)


def test_a_faster_replay_asks_for_more():
    demand = traffic.demand(tracked("trace"))
    assert demand["busiest_minute"].tolist() == [70, 232]
    assert demand["output_tok_s"].round().tolist() == [281, 1124]


def in_production(seconds=100, spans=None, **changes):
    busy = Span(prefill_tok_s=250_000, decode_tok_s=5, running=1, waiting=0, kv_share=0.5)
    fields = {"name": "pod", "model": None, "began": datetime(2026, 1, 1, tzinfo=UTC), "spans": spans or [busy] * 50}
    fields |= {"seconds": seconds, "asked_s": seconds, "scraped_s": seconds, "busy_s": seconds}
    fields |= {"engines": 1, "resets": 0, "uncounted": 0, "gpus": None, "peak_tok_s": None}
    fields |= {"input_tokens": 1500, "cached_tokens": None, "output_tokens": 500}
    return Notebook("trace", replace(tracked("trace"), production=[Production(**fields | changes)]))


@pytest.mark.parametrize(("gpus", "monthly_cost"), [(None, 2800), (1, 1400)])
def test_production_pays_for_the_whole_server_unless_it_names_its_gpus(gpus, monthly_cost):
    table = in_production(gpus=gpus).output("production").frame
    assert table["cost"].item() == pytest.approx(monthly_cost * 1e6 / (5 * 30 * 86400))


def test_production_shows_its_utilization_and_what_was_missed():
    table = in_production(peak_tok_s=50, resets=2).output("production")
    assert table.frame["utilization"].item() == 0.1
    assert "Engine restarts: 2." in table.html


def test_an_idle_server_has_no_cost_for_a_token():
    assert in_production(output_tokens=0).output("production").frame["cost"].isna().all()


def test_a_gap_in_the_samples_is_drawn_as_a_gap():
    busy = Span(prefill_tok_s=6, decode_tok_s=2, running=1, waiting=0, kv_share=0.5)
    gap = Span(**dict.fromkeys(Span.model_fields))
    chart = in_production(spans=[busy] * 10 + [gap] * 20 + [busy] * 20).output("production-timelines")
    assert np.isnan(chart.figure.axes[1].lines[0].get_ydata()).sum() == 20
    assert "no samples" in [text.get_text() for text in chart.figure.legends[0].get_texts()]


@pytest.mark.parametrize("seconds", [0.012, 0.125, 90, 124_000])
def test_the_times_of_a_period_of_any_length_can_be_read(seconds):
    chart = in_production(seconds).output("production-timelines")
    assert overlaps(chart) == []
    assert len(chart.figure.axes[-1].get_xticks()) >= 3


def without_probes(results, keep):
    """The results as if the search's first repeat had tried only the rates that `keep` is true of."""

    def change(one):
        if one.workload != "search":
            return [one]
        run = one.stored.run
        offered = run.offered.model_copy(update={"probes": tuple(filter(keep, run.offered.probes))})
        first = replace(one.stored, run=run.model_copy(update={"offered": offered}))
        found = search_of(first.run)
        rates = {"goodput_req_s": found.rate, "missed_req_s": found.missed_at}
        values = {metric: value for metric, value in (one.values | rates).items() if value is not None}
        return [replace(one, stored=first, values=values), replace(one, repeat=1)]

    return with_runs(results, change)


@pytest.mark.slow
def test_each_kind_of_workload_is_shown(node, study, monkeypatch):
    (node.root / "experiments/t.csv").write_text("time_s,in,out\n0,10,5\n1,2000,49\n2,2000,48\n")
    workloads = {"search": SEARCH | {"precision": "30%"}, "talk": TALK | {"think_s": 1}}
    workloads |= {"mine": {"kind": "trace", "file": "t.csv"}, "long": {"kind": "resent", "input_len": "1k"}}
    workloads |= {"among": {"kind": "intruder", "input_len": 1000, "concurrency": 2, "output_len": 1000, "after_s": 1}}
    workloads |= {"users": {"input_len": 8, "output_len": 10, "requests": 4, "concurrency": [1, 8]}}
    node.write(workloads=workloads, family=False, defaults={"context": 2048, "prefix_caching": True})
    node.run()
    results, rate = study(), node.runs()[0]["goodput"]["rate"]

    goodput = Notebook("goodput", results)
    served = goodput.output("users").frame
    assert served["outcome"].item() == "limit found"
    assert served["users"].item() == pytest.approx(rate * 3600 / 30)
    assert served["cost_at_goodput"].item() == pytest.approx(1400e6 / (rate * 200 * 30 * 86400))
    assert goodput.output("attainment").frame.query("attainment >= required")["rate"].max() == rate

    never_missed = Notebook("goodput", without_probes(results, lambda probe: probe.passes(0.9)))
    assert f"is at least {rate:.3g}" in text_of(never_missed.output("takeaway"))
    never_met = traffic.searches(without_probes(results, lambda probe: not probe.passes(0.9)))
    assert never_met["outcome"].item() == "no rate met the SLO"
    assert never_met["goodput_req_s"].isna().all()

    conversations = Notebook("conversations", results)
    assert means(conversations.output("throughput"), "cached_fraction")["talk"] == (100 + 200) / (90 + 190 + 290)
    assert "2 of 2 and 1 too long" in text_of(conversations.output("throughput").html)
    assert len(conversations.output("timelines").figure.axes) == 4

    long_context = Notebook("long-context", results)
    assert means(long_context.output("resent"), "cached_fraction")["long"] == 1
    cold, warm = (means(long_context.output("resent"), metric)["long"] for metric in ("cold_ttft_s", "warm_ttft_s"))
    assert warm < cold
    assert means(long_context.output("interruptions"), "before_tok_s")["among"] > 0

    speeds = Notebook("concurrency", results).output("speeds")
    assert speeds.frame["concurrency"].unique().tolist() == [1, 4]  # only four requests were sent
    tpot_ms = results.summary.query("workload == 'users-1' and metric == 'tpot_ms'")["mean"].item()
    assert means(speeds, "user_tok_s")["users-1"] == pytest.approx(1000 / tpot_ms)

    two_machines = with_runs(results, on_two_machines)
    points = Notebook("concurrency", two_machines).output("curves").frame.query("evidence == 'measured'")
    assert points["legend"].nunique() == 2
    assert sorted(points.query("metric == 'tok_s' and concurrency == 1")["mean"]) == pytest.approx(
        means(speeds, "tok_s")["users-1"] * np.array([1, 2])
    )
    for changed in (two_machines, with_runs(results, undescribed)):
        assert [overlap for chart in charts_of_every_chapter(changed) for overlap in overlaps(chart)] == []

    # The cache hits of a prompt are counted before its tokens, which must not make a negative prefill.
    counters = {"input_tokens": [0, 0, 100, 100, 100, 300], "cached_tokens": [0, 60, 60, 160, 160, 160]}
    gauges = {"output_tokens": range(0, 60, 10), "running": 1, "waiting": 0, "kv_share": 0.5}
    samples = pd.DataFrame({"time_s": [0, 1, 2, 4, 5, 6], **counters, **gauges})
    monkeypatch.setattr(Results, "timeline", lambda self, run_id: samples)
    timeline = traffic.timelines(results).query("workload == 'talk'")
    assert timeline["prefill_tok_s"].tolist() == pytest.approx([40 / 3] * 3 + [100 / 3] * 3)


@pytest.mark.slow
def test_disaggregation_is_set_against_replicas_on_as_many_gpus(node, study):
    node.write(workloads=ONE, matrix=[{"layout": ["1gpu", "copies2", "1p1d"]}])
    node.run()
    notebook = Notebook("disaggregation", study())
    table = notebook.output("comparison").frame
    speeds = table.query("metric == 'tok_s'").set_index("parallelism")
    assert speeds["ratio"].dropna().to_dict() == {"1p1d": speeds["mean"]["1p1d"] / speeds["mean"]["copies2"]}
    assert table.query("metric == 'transferred_fraction'")["parallelism"].tolist() == ["1p1d"]
    assert text_of(notebook.output("takeaway")).count("the throughput of replicas (one run). The runs do not") == 1


@pytest.mark.slow
def test_failed_starts_and_lost_requests_are_shown_and_not_drawn(node, study):
    workloads = {"search": SEARCH | {"precision": "50%"}, "long": {"kind": "resent", "input_len": "1k"}}
    workloads |= {"talk": TALK | {"think_s": 1}} | ONE
    node.write("a", "b", workloads=workloads, defaults={"context": 2048})
    node.fault(a="oom", b="drops")
    node.run(code=1)
    results = study()
    assert [overlap for chart in charts_of_every_chapter(results) for overlap in overlaps(chart)] == []
    concurrency = Notebook("concurrency", results)
    assert set(concurrency.output("curves").frame["evidence"]) == {"published"}
    assert concurrency.output("speeds").frame["failed_fraction"].min() > 0
    searches = traffic.searches(results).set_index("model")
    assert searches["outcome"]["a"] == "search cut short"
