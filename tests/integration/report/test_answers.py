"""The takeaways of the chapters on models, which must turn when the data do."""

import pytest
from support import text_of

import inferbook
from inferbook.report.shipped import Notebook
from inferbook.spec.prices import Prices

PRICES = Prices(monthly_cost=2800, gpus=2)
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture
def chapter(node, monkeypatch):
    monkeypatch.chdir(node.root)

    def of(experiment, name):
        return Notebook(name, inferbook.run(experiment, "results/local", measure=False), PRICES)

    return of


def test_a_familys_takeaway_turns_with_the_data(node, chapter):
    def takeaway():
        return text_of(chapter("experiments/qwen-moe.yml", "qwen-moe").output("takeaway"))

    assert "DP2+EP gives 1.28 times the throughput for many users" in takeaway()
    figures = node.root / "results/published/figures.csv"
    figures.write_text(figures.read_text().replace(",8760,", ",3410,"))
    assert "DP2+EP gives 0.50 times the throughput for many users" in takeaway()


def test_a_contrast_differs_in_one_choice_and_never_mixes_sources(node, chapter):
    node.cli("run", "experiments/qwen-dense.yml", "--only", "qwen3.8-27b/bf16/1gpu")
    pairs = chapter("experiments/qwen-dense.yml", "qwen-dense").output("one-change").frame
    pairs = pairs.query("choice == 'parallelism'")
    assert set(zip(pairs["change"], pairs["evidence"], strict=True)) == {("TP2 against 1 GPU", "published")}
    assert sorted(pairs["ratio"].round(2)) == [1.48, 2.15]


def test_a_family_without_throughputs_ends_on_predictions(chapter):
    notebook = chapter("experiments/nemotron.yml", "nemotron")
    text = text_of(notebook.output("takeaway"))
    predicted = notebook.output("predicted").frame.query("workload == 'concurrent-decode'")
    fastest = predicted.loc[predicted["mean"].idxmax()]
    assert f"fastest with {fastest.label}, at {fastest['mean'].round(-2):,.0f} tok/s. predicted" in text
