"""The first page, the calculator's form, and takeaways that must turn when the data do."""

import json
import re

import pytest
from support import ONE, ROOT, text_of

import inferbook
from inferbook.report.shipped import Notebook
from inferbook.spec.prices import Prices

PRICES = Prices(monthly_cost=2800, gpus=2)
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def shipped():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return inferbook.run("experiments", measure=False)


@pytest.fixture(scope="module")
def overview(shipped):
    return Notebook("overview", shipped, PRICES)


@pytest.fixture
def chapter(node, monkeypatch):
    monkeypatch.chdir(node.root)

    def of(experiment, name="overview"):
        return Notebook(name, inferbook.run(experiment, "results/local", measure=False), PRICES)

    return of


def choices(notebook):
    return notebook.output("choices").frame.set_index("use")


def calculator_data(form):
    return json.loads(re.search(r'application/json">(.*?)</script>', form)[1])


@pytest.mark.parametrize(
    ("use", "title", "label", "figure", "users"),
    [
        ("shared", "Qwen3.6-35B-A3B", "BF16 DP2+EP", 8760, 138),
        ("fast", "Qwen3.6-35B-A3B", "BF16 TP2 MTP", 348, 1),
        ("long", "Nemotron-3-Super-120B-A12B", "NVFP4 TP2", 17_800_000, 67),
    ],
)
def test_each_use_gets_a_configuration_and_a_number_of_users(overview, use, title, label, figure, users):
    row = choices(overview).loc[use]
    assert row[["title", "label", "mean", "users", "evidence"]].tolist() == [title, label, figure, users, "published"]


def test_each_use_gets_a_cost(overview):
    table = choices(overview)
    assert table.loc["shared", "cost"] == pytest.approx(2800 / 8760 / 0.3 / 2.592)
    assert table.loc["fast", "cost"] == pytest.approx(2800 / 348 / 0.3 / 2.592)
    assert table.loc["long", "monthly_cost_per_user"] == pytest.approx(2800 / 67)


@pytest.mark.parametrize(
    "words",
    [
        "8,760 tok/s for all users together published",
        "138 concurrent users at most predicted",
        "$0.41 per 1M output tokens predicted",
        "reports ≈12,000 tok/s for Qwen3.6-35B-A3B (2 GPUs, best for decode), but does not state",
        "The cheapest dense model is Qwen3.8-27B (NVFP4 1 GPU), at 2,710 tok/s",
        "348 tok/s output speed published On random prompts, which may flatter",
        "67 concurrent requests predicted",
        "$41.79 a month for each of them predicted",
    ],
)
def test_the_cards_show_their_evidence_and_caveats(overview, words):
    assert words in text_of(overview.output("cards"))


def test_the_first_page_says_that_its_gpu_was_not_measured(overview):
    assert "We have no RTX PRO 6000" in overview.output("basis")


def test_a_higher_speed_for_each_user_leaves_fewer_users(shipped):
    assert choices(Notebook("overview", shipped, PRICES, user_tok_s=100)).loc["shared", "users"] == 87


def test_shorter_requests_leave_more_users(shipped):
    assert choices(Notebook("overview", shipped, PRICES, typical_context=8192)).loc["shared", "users"] > 138


def test_a_kv_cache_size_counts_only_at_its_own_context_length(shipped):
    assert "long" not in choices(Notebook("overview", shipped, PRICES, long_context=200_000)).index


def test_the_headline_never_splices_two_configurations(overview):
    figures = overview.output("headline-table").frame.set_index(["title", "workload"])["mean"]
    # The 55,900 tok/s of its prefill are another configuration's, and so are the 17,100 of the dense model on one GPU.
    assert figures["Qwen3.6-35B-A3B"].to_dict() == {"concurrent-decode": 12000}
    assert figures["Qwen3.8-27B"].to_dict() == {"concurrent-decode": 4000, "prefill": 15700}


def test_the_choice_turns_with_the_data(node, chapter):
    figures = node.root / "results/published/figures.csv"
    figures.write_text(figures.read_text().replace(",8760,", ",3410,"))
    assert "shared endpoint, run Qwen3.6-35B-A3B as BF16 TP2." in chapter("experiments").output("takeaway")


def test_a_run_on_gpus_takes_the_place_of_faster_published_figures_unless_it_lost_requests(node, chapter):
    node.write("a", "b", workloads=ONE)
    node.fault(a="drops")
    node.run(code=1)
    table = choices(chapter("experiments"))
    assert table.loc["shared", ["model", "evidence"]].tolist() == ["b", "measured"]
    assert table.loc["long", "evidence"] == "published"  # nothing was measured at that context length


def test_without_figures_nothing_is_recommended(node, chapter):
    node.write()
    shown = chapter("experiments/x.yml").outputs()
    assert shown["cards"].count("No configuration on record") == 3
    assert "No GPU figure is on record" in shown["takeaway"]
    assert shown["headline"] == ""


def test_each_replica_holds_whole_requests_and_a_barred_model_is_never_chosen(node, chapter):
    models = {name: {"architecture": "moe", "checkpoints": {"bf16": f"org/{name}"}} for name in "ab"}
    models["a"]["recommend"] = False
    matrix = [{"model": "a"}, {"model": "b", "layout": "dp2"}]
    node.write(models=models, matrix=matrix, workloads=ONE, defaults={"context": "256k"})
    node.run()
    notebook = chapter("experiments/x.yml")
    assert choices(notebook)["model"].to_dict() == {"shared": "b", "long": "b"}
    assert choices(notebook).loc["long", ["mean", "users"]].tolist() == [2_469_134, 8]  # 4.7 on each replica
    assert "Left out by its experiment: a." in notebook.output("cards")


def test_a_throughput_that_may_be_inflated_wins_nothing_and_a_lowered_one_keeps_its_mark(node, chapter):
    node.write("cached", "storm", workloads=ONE)
    node.fault(cached="cached", storm="storm")
    node.run()
    shown = chapter("experiments/x.yml").outputs()
    assert shown["headline-table"].frame["model"].tolist() == ["storm"]
    assert re.search(r"\d†", shown["headline-table"].html)
    assert "† preemption storm" in shown["headline"].figure.axes[0].get_yticklabels()[0].get_text()

    costs = chapter("experiments/x.yml", "economics").outputs()
    assert costs["by-utilization"].frame["model"].tolist() == ["storm"]
    assert re.search(r"\d†", costs["takeaway"])
    assert "† cached prompts" in costs["by-workload"].html
    assert "† preemption storm" in " ".join(text.get_text() for text in costs["curves"].figure.legends[0].get_texts())


def test_the_calculator_opens_on_the_shared_endpoints_model_and_the_prices(shipped):
    form = Notebook("calculator", shipped, PRICES).output("form")
    assert next(iter(calculator_data(form)["models"])) == "Qwen3.6-35B-A3B"
    values = dict(re.findall(r'<input name="(\w+)"[^>]* value="([^"]*)"', form))
    assert values == {"context": "32K", "price": "1400", "utilization": "30", "api": ""}
    assert "<option selected>2</option>" in form


@pytest.mark.parametrize("change", [{"gpu": "h200"}, {"concurrency": 8}])
def test_the_calculators_gpu_and_load_move_its_throughput(chapter, change):
    data = inferbook.run("experiments/gemma.yml", measure=False)

    def throughputs(**parameters):
        models = calculator_data(Notebook("calculator", data, PRICES, **parameters).output("form"))["models"]
        return models["Gemma4-31B"]["weights"]["bf16"]["2"]["tok_s"]

    assert throughputs(**change) != throughputs()


def test_the_calculator_says_so_if_it_knows_no_model(node, chapter):
    node.write()
    assert "none can be sized" in chapter("experiments/x.yml", "calculator").output("form")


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
