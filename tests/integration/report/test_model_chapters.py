"""What the chapters on models lead with, from the shipped figures and from fake runs."""

import re
from functools import cache

import pytest
import yaml
from graded import add_throughput, run_for
from pictures import overlaps
from support import ROOT, text_of

import inferbook
from inferbook import report
from inferbook.analysis.results import load_experiments
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")
MODEL = "qwen3.6-35b-a3b"
# The seconds that each configuration takes for many users, and for one.
SECONDS = {
    "bf16/1gpu": (40, 10),
    "bf16/tp2": (25, 8),
    "bf16/dp2+ep": (20, 10),
    "bf16/tp2/mtp": (50, 4),
    "fp8/1gpu": (32, 8),
}


@cache
def shipped(name):
    return Notebook(name, load_experiments(load_all(ROOT / "experiments" / f"{name}.yml"), ROOT, None)).outputs()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The shipped figures, and fake runs that are all slower than the published winners."""
    root = tmp_path_factory.mktemp("project")
    (root / "experiments").mkdir()
    (root / "results").mkdir()
    (root / "results/published").symlink_to(ROOT / "results/published")
    (root / "_toc.yml").symlink_to(ROOT / "_toc.yml")
    load = {"input_len": 100, "output_len": 100, "requests": 100}
    workloads = {"concurrent-decode": load | {"concurrency": 100}, "single-decode": load | {"concurrency": 1}}
    experiment = yaml.safe_load((ROOT / "experiments/qwen-moe.yml").read_text())
    file = root / "experiments/qwen-moe.yml"
    file.write_text(yaml.safe_dump(experiment | {"workloads": workloads}))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        for name, seconds in SECONDS.items():
            for workload, duration_s in zip(workloads, seconds, strict=True):
                add_throughput(root / "results/local", run_for(file, f"{MODEL}/{name}", workload), duration_s)
        return inferbook.run(file, "results/local", measure=False)


@pytest.fixture(scope="module")
def measured(results):
    return Notebook("qwen-moe", results).outputs()


def test_the_measured_winners_replace_the_published_ones(measured):
    winners = measured["winners"].frame.set_index("workload")["label"]
    assert winners.to_dict() == {"concurrent-decode": "BF16 DP2+EP", "single-decode": "BF16 TP2 MTP"}


def test_the_winners_table_gives_the_shape_of_its_workloads(measured):
    assert "100 tokens in, 100 out, concurrency 100" in text_of(measured["winners"])


def test_only_the_winners_and_the_summed_up_effects_of_the_runs_are_unfolded(measured):
    tables = {name: output for name, output in measured.items() if hasattr(output, "html")}
    unfolded = {name for name, table in tables.items() if not table.html.startswith("<details>")}
    assert unfolded == {"winners", "effects", "public-table"}


def test_the_chart_names_each_configuration_with_the_fastest_first(measured):
    names = [label.get_text() for label in measured["trade-off"].figure.axes[0].get_yticklabels()]
    assert names == ["BF16 DP2+EP", "BF16 TP2", "FP8 1 GPU", "BF16 1 GPU", "BF16 TP2 MTP"]


def test_no_texts_of_the_chart_overlap(measured):
    assert overlaps(measured["trade-off"]) == []


def test_the_full_table_is_sorted_by_throughput(measured):
    means = measured["throughput"].frame.query("workload == 'concurrent-decode'")["mean"]
    assert means.is_monotonic_decreasing


def test_an_effect_is_the_ratio_of_two_runs(measured):
    effects = measured["effects"].frame.set_index("change")
    assert effects.loc["DP2+EP against TP2", "concurrent-decode"] == pytest.approx(25 / 20)


@pytest.mark.parametrize("words", ["TP2 (tensor parallelism)", "EP (expert parallelism)", "MTP (multi-token"])
def test_the_takeaway_explains_what_it_recommends(measured, words):
    assert words in text_of(measured["takeaway"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("quantization", f"In our runs with many users, quantization multiplies BF16's throughput by {40 / 32:.2f}"),
        ("speculative-decoding", f"In our runs, MTP gives {25 / 50:.2f} times the throughput for many users"),
    ],
)
def test_measured_runs_reach_the_chapters_on_settings(results, name, words):
    assert words in text_of(Notebook(name, results).output("takeaway"))


@pytest.mark.parametrize("name", ["qwen-moe", "qwen-dense", "gemma"])
def test_the_takeaway_gives_the_highest_figures_of_the_winners_table(name):
    best = shipped(name)["winners"].frame.query("workload != 'prefill'").groupby("workload")["mean"].max()
    said = re.findall(r"is fastest, at ≈?([\d,]+) tok/s", text_of(shipped(name)["takeaway"]))
    assert said == [f"{mean:,.0f}" for mean in best]


def test_a_figure_without_its_settings_is_reported_but_does_not_win():
    words = "(BF16 DP2+EP) is fastest, at 8,760 tok/s. The source also reports ≈12,000 tok/s, but does not say"
    assert words in text_of(shipped("qwen-moe")["takeaway"])


def test_a_chapter_without_winners_leads_with_the_top_of_its_public_table():
    top = shipped("other-models")["public-table"].frame.iloc[0]
    assert f"reaches {top.tok_s_per_gpu:,.0f} tok/s per GPU" in text_of(shipped("other-models")["takeaway"])


def test_a_published_figure_beside_a_prediction_names_its_configuration():
    checked = shipped("qwen-moe")["against-evidence"].frame.set_index("mean")
    assert checked.loc[8760, "configuration"] == f"{MODEL}/bf16/dp2+ep"


def test_a_published_kv_cache_has_the_context_length_that_its_source_states():
    assert "1,840,000 262,144" in text_of(shipped("qwen-dense")["kv-cache"])


def test_a_workload_has_the_shape_that_the_chapters_on_models_give_it():
    everything = load_experiments(load_all(ROOT / "experiments"), ROOT, None)
    assert report.shapes(everything, ["single-decode"]) == "`single-decode`: 128 tokens in, 1,024 out, concurrency 1."
