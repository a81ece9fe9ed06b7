"""The first page: its findings agree with the chapters, and its cards with the commands."""

import json
import re
from dataclasses import replace

import pytest
import yaml
from pictures import overlaps
from support import ONE, ROOT, answer, text_of

import inferbook
from inferbook.report.shipped import Notebook

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")
USES = ["A shared endpoint", "Coding agents", "One fast user", "Long contexts"]


def tracked(experiment):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return inferbook.run(experiment, measure=False)


@pytest.fixture(scope="module")
def shown(shipped):
    return Notebook("overview", shipped).outputs()


@pytest.fixture
def chapter(node, monkeypatch):
    monkeypatch.chdir(node.root)

    def of(experiment, name="overview", **parameters):
        return Notebook(name, inferbook.run(experiment, "results/local", measure=False), **parameters)

    return of


def answer_to(command):
    return answer(command.removeprefix("inferbook "))


@pytest.mark.parametrize("use", USES)
def test_a_cards_commands_give_its_figures(shown, use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = shown["choices"].frame.set_index("name").loc[use]
    first, predicted = answer_to(row["plan"])["ranked"][0], answer_to(row["predict"])
    assert (" ".join(first["command"]), first["accuracy"]["kept"]) == (row["serve"], row["accuracy_kept"])
    for figures in (first, predicted):
        speeds = [figures[name] for name in ("output_tok_s", "ttft_ms", "tpot_ms")]
        assert speeds == pytest.approx(row[["output_tok_s", "mean_ttft_ms", "mean_tpot_ms"]].tolist())
    assert answer_to(row["price"])["cost_per_million_tokens"] == pytest.approx(row["cost"])


def test_a_card_states_the_traffic_that_its_cost_assumes(shown):
    cost = 1400 / (100 * 30 * 176 * 1024) * 1e6
    words = f"${cost:.2f} per 1M output tokens or $1,400 a month predicted For 100 users at 30 requests an hour, 176"
    assert words in text_of(shown["cards"])


def test_a_card_says_whether_the_api_is_cheaper(shown):
    endpoint, one_user = 100 * 30 * 176 * (8192 * 0.3 + 1024 * 2) / 1e6, 60 * 176 * (2048 * 0.3 + 1024 * 2) / 1e6
    assert f"The API costs more: ${endpoint:,.0f} a month" in text_of(shown["cards"])
    assert f"The API is cheaper: ${one_user:.2f} a month" in text_of(shown["cards"])


@pytest.mark.parametrize(
    "words",
    [
        "We have no RTX PRO 6000",
        "1.2 to 2.8 times as fast as BF16",
        "At our example prices, self-hosting pays from 59 users",
        "$1,400 a month for 1 GPU, its share of a server with 2,",
        f"and {3573.9 / 2 / 1866.2:.2f} times with 64",
        "64 to 128 concurrent users 0.4 to 1.4 times",
    ],
)
def test_a_finding_follows_from_the_evidence(shown, words):
    assert words in text_of(shown["takeaway"])


def test_the_finding_on_power_is_the_power_chapters(shown):
    kept = Notebook("power", tracked("experiments/power.yml")).output("public-table").frame.set_index("power_cap_w")
    words = (
        f"keep {kept.loc[300, 'median']:.0%} of their throughput on the median load, and {kept.loc[300, 'worst']:.0%}"
    )
    assert words in shown["takeaway"]


def test_accuracy_against_cost_is_the_quality_chapters(shipped, shown):
    columns = ["model", "format", "accuracy", "cost"]
    theirs = Notebook("quality", shipped).output("accuracy-against-cost").frame
    assert shown["accuracy-against-cost"].frame[columns].equals(theirs[columns])


@pytest.mark.parametrize("cell", ["public-curves", "accuracy-against-cost"])
def test_no_texts_overlap_in_a_chart(shown, cell):
    assert overlaps(shown[cell]) == []


def test_a_tighter_limit_takes_more_gpus_and_an_impossible_one_gets_no_choice(shipped):
    uses = {"Tight": [8192, 0, 1024, 32, 5000, 16, 1, 1], "Impossible": [8192, 0, 1024, 32, 5000, 0.1, 1, 1]}
    notebook = Notebook("overview", shipped, other_uses=uses)
    assert notebook.output("choices").frame.set_index("name")["gpus"].to_dict() == {USES[0]: 1, "Tight": 2}
    assert notebook.output("cards").count("is predicted to meet the limits") == 1


def test_a_run_under_a_cards_load_takes_the_place_of_the_prediction(node, study):
    model = {"architecture": "dense", "checkpoints": {"fp8": "Qwen/Qwen3.8-27B-FP8"}}
    load = {"input_len": 64, "output_len": 8, "requests": 8, "concurrency": 4}
    experiment = {"models": {"qwen3.8-27b": model}, "matrix": [{"model": "qwen3.8-27b", "weights": "fp8"}]}
    (node.root / "experiments/x.yml").write_text(yaml.safe_dump(experiment | {"workloads": {"mine": load}}))
    node.run()
    results = study()
    as_if_real = [replace(one, gpu="rtx-pro-6000-server") if one.local else one for one in results.observations]
    uses = {"Mine": [64, 0, 8, 4, 5000, 20, 1, 1]}
    notebook = Notebook("overview", replace(results, observations=as_if_real), other_uses=uses)
    row = notebook.output("choices").frame.set_index("name").loc["Mine"]
    assert (row["evidence"], row["quantization"]) == ("measured", "fp8")
    assert f"speed={row['output_tok_s']:.1f}" in notebook.output("cards")
    assert "We measured 1 configuration on RTX PRO 6000" in notebook.output("takeaway")


def test_a_run_on_gpus_takes_the_place_of_published_benchmarks_unless_it_lost_requests(node, chapter):
    node.write("a", "b", workloads=ONE)
    node.fault(a="drops")
    node.run(code=1)
    table = chapter("experiments").output("benchmarked").frame.set_index("workload")
    assert table.loc["concurrent-decode", ["model", "evidence"]].tolist() == ["b", "measured"]


def test_a_barred_model_is_never_chosen(node, chapter):
    file = node.root / "experiments/gemma.yml"
    experiment = yaml.safe_load(file.read_text())
    experiment["models"]["gemma4-26b-a4b"]["recommend"] = False
    file.write_text(yaml.safe_dump(experiment))
    notebook = chapter("experiments/gemma.yml", other_uses={})
    assert notebook.output("choices").frame["model"].tolist() == ["gemma4-31b"]
    assert "Excluded as candidates: Gemma4-26B-A4B." in notebook.output("basis")


def test_without_a_model_of_the_catalogue_nothing_is_recommended_or_sized(node, chapter):
    node.write()
    assert chapter("experiments/x.yml").outputs()["cards"].count("No model of these experiments") == 4
    assert "none can be sized" in chapter("experiments/x.yml", "calculator").output("form")


def test_the_calculators_gpu_moves_its_step_times():
    def steps(**parameters):
        form = Notebook("calculator", tracked("experiments/gemma.yml"), **parameters).output("form")
        models = json.loads(re.search(r'application/json">(.*?)</script>', form)[1])["models"]
        return models["gemma4-31b"]["quantizations"]["bf16"]["steps"]["1gpu"]["decode"]

    assert steps(gpu="h200")[0] < steps()[0]
