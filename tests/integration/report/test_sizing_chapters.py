"""The chapters on capacity, the machine room, the report's limits and the pitfalls."""

from dataclasses import replace

import pytest
from pictures import overlaps
from support import ONE, ROOT, answer, text_of

import inferbook
from inferbook.analysis.tables import capacity
from inferbook.engines import launch
from inferbook.errors import InputError
from inferbook.report.shipped import Notebook
from inferbook.spec import prices

PRICES = (ROOT / "experiments/prices.yml").read_text()


@pytest.fixture(scope="module")
def shipped():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        yield inferbook.run("experiments", measure=False)


@pytest.fixture(scope="module")
def nothing(shipped):
    """Results without experiments, and with one published line that no chapter here uses."""
    unused = next(one for one in shipped.observations if one.dataset == "power-sweep")
    return replace(shipped, experiments=[], observations=[unused])


@pytest.fixture(scope="module")
def sizes(shipped):
    return Notebook("capacity", shipped)


@pytest.fixture(scope="module")
def room(shipped):
    return Notebook("machine-room", shipped)


@pytest.mark.parametrize("chapter", ["capacity", "machine-room", "limits", "pitfalls"])
def test_a_chapter_ends_in_a_takeaway_without_any_data(nothing, chapter):
    assert "Takeaway" in Notebook(chapter, nothing).output("takeaway")


def test_a_model_outside_the_catalogue_is_named(sizes):
    assert "Qwen3.5-2B" in text_of(sizes.output("basis"))


def test_without_a_model_the_chapter_says_so(nothing):
    notebook = Notebook("capacity", nothing)
    assert all("no capacity is predicted" in notebook.output(cell) for cell in ("memory", "curves", "by-gpus"))


@pytest.mark.parametrize("context", [32_768, 131_072])
def test_every_count_is_the_one_that_the_command_prints_by_default(sizes, context):
    table = sizes.output("by-gpus").frame.query("context == @context")
    assert len(table) == 12 * 4
    for row in table.itertuples():
        server = f"--gpu rtx-pro-6000-server --gpus {row.gpus} --tp {row.tp}"
        printed = answer(f"capacity {row.model} --quantization {row.quantization} {server} --context {context}")
        whole = printed["dp"] * int(printed["sessions_per_copy"])
        assert (whole, printed["kv_dtype"], printed["prefix_caching"]) == (
            row.requests,
            row.kv_dtype,
            row.prefix_caching,
        ), row


def test_the_counts_by_length_are_those_by_gpus(sizes):
    by_length = sizes.output("by-context").frame.query("context == 32768").set_index("model")["requests"]
    by_gpus = sizes.output("by-gpus").frame.query("context == 32768 and gpus == 2").set_index("model")["requests"]
    assert by_length.to_dict() == by_gpus.to_dict()


def test_the_memory_of_a_model_on_two_gpus(sizes):
    llama = sizes.output("memory").frame.set_index("model").loc["llama-3.3-70b"]
    figures = llama[["weights_gib", "kv_cache_gib", "short_gib", "request_gib"]].tolist()
    assert figures == pytest.approx([19.9, 64.16, 0.3125, 2.5], abs=0.001)


def test_the_rules_of_thumb_promise_too_much_with_sliding_windows(sizes):
    counts = sizes.output("curves").frame.query("title == 'Gemma4-31B' and context == 32768")
    assert counts["mean"].round(1).tolist() == [9, 59, 25.1, 4.9]


def test_no_count_is_given_beyond_a_models_context(sizes):
    assert sizes.output("by-context").frame.query("title == 'Llama 3.3 70B'")["context"].max() == 131_072


def test_each_server_gets_the_split_that_holds_the_most(sizes):
    most = sizes.output("by-gpus").frame.query("model == 'qwen3.8-27b' and context == 32768")
    assert most[["replicas", "tp", "requests"]].to_numpy().tolist() == [
        [1, 1, 23],
        [1, 2, 56],
        [1, 4, 120],
        [2, 4, 240],
    ]


def test_the_published_starts_that_agree_are_counted(sizes):
    assert "for 18 of 19 published logs. The textbook formula is within 1% for only 8." in sizes.output("agreement")


def test_the_start_that_misses_is_shown_with_its_reason(sizes):
    [miss] = sizes.output("starts").frame.query("error > 0.01").itertuples()
    assert (miss.model, miss.max_concurrency, round(miss.predicted, 2)) == ("nemotron-3-nano", 6.17, 18.67)
    assert "the smaller" in miss.note


def test_the_errors_of_the_kv_cache_memory(sizes):
    misses = sizes.output("stated-memory").frame["error_gib"].abs()
    assert (len(misses), round(misses.median(), 1), round(misses.max(), 1)) == (27, 1.1, 33.3)


def test_the_shipped_cpu_start_is_predicted_from_its_memory_alone(sizes):
    start = sizes.output("measured").frame
    assert start["given_memory"].tolist() == pytest.approx([2.8125])
    assert start["from_weights"].isna().all()


def test_a_gpus_start_is_set_beside_both_predictions(shipped):
    configurations = [one for experiment in shipped.experiments for one in experiment.configurations]
    llama = next(one for one in configurations if one.name == "llama-3.3-70b/fp8/tp2")
    start = next(one for one in shipped.observations if one.stored and "max_concurrency" in one.values)
    run, logged = start.stored.run, start.stored.start.capacity.model_copy(update={"pool_gib": 50.0})
    gpu = {"kind": "gpu", "name": "NVIDIA RTX PRO 6000 Blackwell Server Edition"}
    changes = {"hardware": run.identity.hardware.model_copy(update=gpu), "flags": launch(llama).flags}
    stored = replace(
        start.stored,
        configuration=llama,
        run=run.model_copy(update={"identity": run.identity.model_copy(update=changes)}),
        start=start.stored.start.model_copy(update={"capacity": logged}),
    )
    moved = replace(start, stored=stored, values={"max_concurrency": 10.0})
    [check] = capacity.measured_starts(replace(shipped, observations=[moved])).itertuples()
    assert (check.max_concurrency, check.given_memory) == (10, 10)
    overhead_gib = 0.78 + 0.9 + 0.7  # activations, CUDA graphs, and the buffers for one other GPU
    assert check.from_weights == pytest.approx((0.92 * 94.97 - 67.7 / 2 - overhead_gib) / 5, abs=0.01)


@pytest.mark.parametrize("context", [32_768, 131_072])
def test_the_takeaway_names_the_most_that_the_table_has_for_its_gpus(sizes, context):
    table = sizes.output("by-gpus").frame.query("context == @context and gpus == 2")
    most = table.loc[table["requests"].idxmax()]
    assert f"to {most.requests:,} ({most.title})" in sizes.output("takeaway")


def test_smaller_batches_make_room_with_sliding_windows(sizes):
    assert "raises DeepSeek-V4-Flash from 1 to 12 requests" in sizes.output("smaller-batches")


def test_the_gpu_and_the_length_move_the_sizes(shipped):
    notebook = Notebook("capacity", shipped, gpu="h200", typical=16_384)
    llama = notebook.output("memory").frame.set_index("model").loc["llama-3.3-70b"]
    assert llama["kv_cache_gib"] > 100
    assert llama["request_gib"] == 1.25


def test_the_room_chapter_works_the_articles_example(room):
    assert "83.04 GiB" in room.output("rule")
    assert "105 concurrent requests, or 211" in room.output("rule")
    assert "3.4 kW, and needs a 230 V 32 A" in room.output("takeaway")


def test_a_failed_gpu_takes_its_whole_replica(room):
    four = room.output("failure-table").frame.query("gpus == 4")
    assert four[["requests", "requests_after_failure"]].to_numpy().tolist() == [[24, 18], [80, 40], [105, 0]]


def test_prefill_pays_most_for_pcie(room):
    pcie = room.output("all-reduces").frame.query("tp == 2 and interconnect == 'PCIe 5 x16'")
    assert pcie["mean"].round(1).tolist() == pytest.approx([3.0, 5.6, 338.5], abs=0.1)


def test_each_further_model_on_a_gpu_costs_capacity(room):
    assert room.output("tenants").frame["total"].tolist() == [305, 260, 216, 172, 270, 192]


def test_full_fine_tuning_fits_only_when_offloaded_on_four_gpus(room):
    full = room.output("fine-tuning").frame.query("fits and method.str.startswith('full')")
    assert full[["method", "gpus"]].to_numpy().tolist() == [["full, offloaded", 4], ["full, offloaded", 8]]


def test_the_rooms_parameters_move_the_power_and_the_feed(shipped):
    notebook = Notebook("machine-room", shipped, gpu="h200", cpu_w=500, gpu_counts=[8, 32], example_gpus=8)
    power = notebook.output("power-table").frame.query("cap_w == 700")
    assert power["wall_kw"].tolist() == pytest.approx([1.15 * 6.6, 1.15 * 23.4])
    assert power["feed"].tolist() == ["400 V 16 A three-phase", "more than one feed"]


def test_no_texts_overlap_in_the_charts(sizes, room):
    charts = [sizes.output("curves"), sizes.output("ratios"), room.output("failure-chart"), room.output("power-chart")]
    assert [overlaps(chart) for chart in charts] == [[]] * 4


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("evidence", "41 throughputs published by others, and none that inferbook measured"),
        ("evidence", "For 14 of the 29 published configurations"),
        ("traffic", "4% of its benchmark throughput"),
        ("capacity-errors", "18 of 19 logs"),
        ("takeaway", "No GPU throughput in this report was measured"),
    ],
)
def test_the_limits_of_the_shipped_report(shipped, cell, words):
    assert words in Notebook("limits", shipped).output(cell)


def test_the_published_failures_are_counted(shipped):
    takeaway = Notebook("pitfalls", shipped).output("takeaway")
    assert "8 configurations lost requests or did not start, 6 of them with speculative decoding" in takeaway


def test_runs_on_gpus_change_the_limits_and_the_pitfalls(node, monkeypatch):
    node.write("a", "b", workloads=ONE)
    node.fault(a="drops")
    node.run(code=1)
    monkeypatch.chdir(node.root)
    data = inferbook.run("experiments", "results/local", measure=False)
    assert "No GPU throughput" not in Notebook("limits", data).output("takeaway")
    takeaway = text_of(Notebook("pitfalls", data).output("takeaway"))
    assert "1 configuration lost requests or did not start, 0 of them with speculative decoding. measured" in takeaway


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpus: 2\n", "no price"),
        (PRICES.replace("70%", "70"), r"task\.success_rate"),
        (PRICES.replace("pue: 1.4", "pue: 0.5"), r"owned\.pue"),
        ("monthly_cost: 1\ngpus: 1\napi: {input_price: 1, output_price: 1}\n", "Add `task`"),
    ],
    ids=["no price", "success rate", "pue", "api without task"],
)
def test_a_bad_prices_file_is_refused(tmp_path, text, message):
    (tmp_path / "prices.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        prices.load(tmp_path / "prices.yml")
