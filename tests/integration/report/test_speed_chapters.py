"""The chapters on the speed model, scaling and hardware."""

from dataclasses import replace

import pytest
from pictures import overlaps
from support import ROOT, text_of

import inferbook
from inferbook.analysis.tables import predictions
from inferbook.report.shipped import Notebook
from inferbook.sizing.speed import fit


@pytest.fixture(scope="module")
def shipped():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        yield inferbook.run("experiments", measure=False)


@pytest.fixture(scope="module")
def speed(shipped):
    return Notebook("speed", shipped)


@pytest.fixture(scope="module")
def scaling(shipped):
    return Notebook("scaling", shipped)


@pytest.fixture(scope="module")
def hardware(shipped):
    return Notebook("hardware", shipped)


@pytest.mark.parametrize("chapter", ["speed", "scaling"])
def test_a_chapter_ends_in_a_takeaway_without_any_data(shipped, chapter):
    unused = next(one for one in shipped.observations if one.dataset == "power-sweep")
    assert "Takeaway" in Notebook(chapter, replace(shipped, experiments=[], observations=[unused])).output("takeaway")


def test_every_output_throughput_is_plotted(speed):
    [dots] = speed.output("ratios").figure.axes[0].collections
    assert len(dots.get_offsets()) == len(speed.output("points").frame) == 367


def test_the_errors_are_given_for_each_figure_and_kind_of_load(speed):
    by_load = speed.output("errors").frame.query("subset in ['single', 'batched', 'queued']")
    counts = by_load.groupby("metric")["points"].sum().to_dict()
    assert counts == {
        "output_tok_s": 367,
        "tpot_ms": 1451,
        "ttft_ms": 1325,
    }


def test_the_takeaway_gives_the_interval(speed):
    low, high = fit.load().factors["output_tok_s"]
    assert f"Plan for {low:.0%} to {high:.0%} of a predicted throughput" in speed.output("takeaway")


def test_what_limits_one_gpu_changes_with_the_load(speed):
    one_gpu = speed.output("example").frame.query("tp == 1 and replicas == 1")
    assert one_gpu["output_tok_s"].tolist() == pytest.approx([47, 484, 1025], rel=0.02)
    assert one_gpu["limit"].tolist() == ["reading weights", "reading weights", "compute"]


def test_the_example_follows_its_parameters(shipped):
    example = Notebook("speed", shipped, gpu="h200", concurrencies=[1]).output("example").frame
    assert example["output_tok_s"].min() > 60


def test_an_example_that_does_not_fit_is_no_error(shipped):
    notebook = Notebook("speed", shipped, model="deepseek-r1")
    assert "does not fit" in notebook.output("time-spent")
    assert not notebook.output("example")


def test_a_prediction_stands_beside_the_published_figure_of_its_own_configuration(speed):
    held = speed.output("against-evidence").frame.query("model == 'qwen3.8-27b' and workload == 'single-decode'")
    [row] = held.query("quantization == 'bf16' and parallelism == 'tp2'").itertuples()
    assert (row.speculative, row.mean, round(row.predicted)) == ("none", 45, 43)
    assert row.error == row.predicted / 45 - 1


def test_a_workload_that_lost_requests_is_not_held_to_the_model(speed):
    held = speed.output("against-evidence").frame
    assert held.query("model == 'gemma4-31b' and quantization == 'bf16'")["parallelism"].tolist() == ["tp2"]


def test_the_articles_four_prefill_figures_are_predicted_within_25_percent(speed):
    errors = speed.output("against-evidence").frame.query("phase == 'prefill'")["error"]
    assert errors.tolist() == pytest.approx([0] * 4, abs=0.25)


def test_the_articles_errors_are_summed_up_by_phase(speed):
    text = text_of(speed.output("agreement"))
    assert "12 published decode throughputs, the median error is 7%" in text
    assert "4 published prefill throughputs, the median error is 15%" in text


def test_a_measured_figure_is_held_to_the_prediction_for_its_gpu(node, monkeypatch):
    node.cli("run", "experiments/nemotron.yml", "--only", "nemotron-3-nano/fp8/1gpu")
    monkeypatch.chdir(node.root)
    unknown = inferbook.run("experiments/nemotron.yml", "results/local", measure=False)
    assert "measured" not in predictions.against_evidence(unknown)["evidence"].tolist()
    gpu = 'source="x", memory_mib=97887, bandwidth_gb_s=900, bf16_tflops=200, power_w=600, nvml_names=["Fake GPU"]'
    (node.root / "catalogue.toml").write_text(f"cards.mine = {{{gpu}}}")
    known = inferbook.run("experiments/nemotron.yml", "results/local", measure=False)
    held = Notebook("speed", known).output("against-evidence").frame
    assert held.query("evidence == 'measured' and phase == 'decode'")["gpu"].tolist() == ["mine", "mine"]


def test_replicas_add_capacity_and_leave_one_users_speed_alone(scaling):
    replicas = scaling.output("curves").frame.query("model == 'qwen3.8-27b' and way == 'a replica on each GPU'")
    assert replicas["requests"].tolist() == [21, 42, 84, 168]
    assert replicas["one"].tolist() == pytest.approx([replicas["one"].iloc[0]] * 4)


def test_the_gains_of_eight_gpus(scaling):
    assert "on each GPU, 8 GPUs give 8.0 times the throughput" in text_of(scaling.output("takeaway"))
    assert "all GPUs, 8 GPUs give 2.0 to 2.7 times the throughput" in scaling.output("takeaway")


def test_only_changes_of_parallelism_are_compared(scaling):
    assert sorted(scaling.output("seen").frame["ratio"].round(2)) == [1.28, 1.48, 2.15]


def test_a_model_is_drawn_only_where_it_fits(shipped):
    notebook = Notebook("scaling", shipped, models=["llama-3.3-70b"], quantization="bf16")
    assert notebook.output("curves").frame["gpus"].tolist() == [2, 4, 8]
    assert "None of these models fits on 1 GPU" in notebook.output("takeaway")


def test_no_texts_overlap_in_the_charts(speed, scaling):
    charts = [speed.output("time-spent"), speed.output("ratios"), scaling.output("curves")]
    assert [overlaps(chart) for chart in charts] == [[]] * 3


def test_no_gpu_is_offered_for_weights_that_it_cannot_hold(hardware):
    offered = hardware.output("fewest").frame.query("model == 'deepseek-r1'").dropna(subset="gpus")
    assert offered[["gpu", "parallelism"]].to_numpy().tolist() == [["h200", "tp8"]]


def test_the_fewest_gpus_for_each_use(hardware):
    ours = hardware.output("fewest").frame.query("gpu == 'rtx-pro-6000-server'")
    assert ours["gpus"].fillna(0).tolist() == [1, 1, 4, 1, 8, 0]


def test_the_grid_shows_each_count_under_its_gpu(hardware):
    [axes] = hardware.output("chart").figure.axes
    names = [label.get_text().replace("\n", " ") for label in axes.get_xticklabels()]
    counts = [text.get_text() for text in axes.texts]
    assert counts[names.index("RTX PRO 6000 Server") :: len(names)] == ["1", "1", "4", "1", "8", "over 8"]


def test_no_texts_overlap_in_the_grid(hardware):
    assert overlaps(hardware.output("chart")) == []


def test_replicas_are_named_in_words(hardware):
    assert hardware.output("uses").frame.query("gpus > 1")["label"].tolist() == [
        "4 replicas of 1 GPU",
        "4 replicas of TP2",
    ]


@pytest.mark.parametrize(
    ("slo_tok_s", "words"),
    [(20, "1 × H200 SXM is enough for chat"), (45, "2 × H200 SXM is enough for chat"), (5000, "No other GPU here")],
)
def test_a_stricter_slo_takes_more_gpus(shipped, slo_tok_s, words):
    uses = {"Chat": ["qwen3.8-27b", 2048, 512, 32, slo_tok_s]}
    assert words in text_of(Notebook("hardware", shipped, gpu="h200", other_gpus=[], uses=uses).output("takeaway"))
