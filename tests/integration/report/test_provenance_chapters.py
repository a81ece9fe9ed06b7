"""The chapters that say where figures come from: the method, the sources, and this machine."""

import json
import platform

import pandas as pd
import pytest
from support import ONE, ROOT, answer

import inferbook
from inferbook.report.shipped import Notebook

SMOKE = "experiments/smoke.yml"
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def sources(shipped):
    return Notebook("sources", shipped).outputs()


@pytest.fixture
def chapter(node, monkeypatch):
    monkeypatch.chdir(node.root)
    return lambda name, experiment: Notebook(name, inferbook.run(experiment, "results/local", measure=False)).outputs()


def described(shown):
    return shown["description"].frame.set_index("item")["value"]


def test_every_figure_of_the_articles_is_listed_once(sources):
    lines = (ROOT / "results/published/figures.csv").read_text().splitlines()
    assert len(sources["figures"].frame) == len(lines) - 1


def test_a_fraction_is_listed_in_percent(sources):
    lost = sources["figures"].frame.query(
        "model == 'gemma4-31b' and label == 'BF16 1 GPU' and workload == 'concurrent-decode'"
    )
    assert lost[["figure", "unit"]].to_numpy().tolist() == [[36, "% of requests failed"]]


def test_the_shipped_runs_are_listed(sources):
    assert sources["runs"].frame.groupby("experiment")["runs"].sum().to_dict() == {"quality-cpu": 8, "smoke": 15}


def test_each_credit_has_a_licence(sources):
    assert sources["credits"].frame.set_index("name").loc["vLLM", "licence"] == "Apache-2.0"


def test_this_machines_versions_show_only_beside_its_results(shipped, sources):
    assert sources["builders"] == ""
    assert set(sources["versions"].frame["purpose"]) == {"measure"}
    notebook = Notebook("sources", shipped)
    notebook.output("imports")
    notebook.names["results"] = "results/local"
    built = notebook.output("builders").frame.set_index("name")
    assert built.loc["Python", "version"] == platform.python_version()


def test_experiments_with_the_same_workloads_share_a_table(shipped):
    method = Notebook("method", shipped)
    table = pd.concat(method.output(cell).frame for cell in ["workloads", "other-workloads"])
    table = table.query("workload == 'concurrent-decode'")
    assert dict(zip(table["heading"], table["tokens"], strict=True)) == {
        "gemma, nemotron, other-models, qwen-dense, qwen-moe: 3 repeats": 1_200_000,
        "power: 3 repeats": 307_200,
        "smoke: 3 repeats": 144,
    }


@pytest.mark.parametrize("name", ["method", "sources", "this-machine", "economics", "claims"])
def test_a_chapter_runs_on_an_experiment_without_plain_workloads_or_runs(chapter, name):
    assert "Takeaway" in chapter(name, "experiments/conversations.yml")["takeaway"]


def test_imported_text_stays_text_and_enters_no_ranking(node, chapter):
    before, markup = chapter("economics", "experiments"), "<img src=x onerror=alert(1)>"
    totals = {"completed": 4, "duration": 2, "total_input_tokens": 64, "total_output_tokens": 40}
    (node.root / "r.json").write_text(json.dumps(totals | {"model_id": markup, "gpu_name": markup, "num_prompts": 5}))
    answer(f"import r.json --source '{markup}'")
    table = chapter("method", "experiments")["imported"]
    assert "<img" not in table.html
    [run] = table.frame.itertuples()
    assert (run.output_tok_s, run.mean_input_tokens, run.mean_output_tokens) == (20, 16, 10)
    assert "Requests that failed: 1." in run.status_note
    assert run.unstated == "parallelism, quantization, engine, flags"
    assert chapter("economics", "experiments")["headline-table"].html == before["headline-table"].html


def test_the_shipped_smoke_run_never_passes_for_this_machine(node, chapter):
    shown = chapter("this-machine", SMOKE)
    assert "was not measured" in shown["basis"]
    assert "that ships with inferbook, 51 of 51 requests completed. Every run passed" in shown["takeaway"]
    node.cli("run", SMOKE)
    shown = chapter("this-machine", SMOKE)
    assert "was not measured" not in shown["basis"]
    assert "this machine (Fake GPU" in shown["basis"]
    assert described(shown)["GPUs"].startswith("2 × Fake GPU")


def test_the_table_gives_the_mean_of_the_charts_repeats(chapter):
    shown = chapter("this-machine", SMOKE)
    drawn = shown["chart"].frame.groupby("workload")["value"].mean()
    assert shown["throughput"].frame.set_index("workload")["mean"].to_dict() == pytest.approx(drawn.to_dict())


@pytest.mark.parametrize(("fault", "completed"), [("oom", 0), ("drops", 6)])
def test_a_smoke_test_that_failed_says_so(node, chapter, fault, completed):
    node.write(workloads=ONE)
    node.fault(a=fault)
    node.run(code=1)
    shown = chapter("this-machine", "experiments/x.yml")
    assert f"{completed} of 8 requests completed. This page lists what went wrong" in shown["takeaway"]
    assert shown["throughput"].frame[["sent", "completed"]].to_numpy().tolist() == [[8, completed]]
    assert len(shown["problems"].frame) >= 1
    assert str(node.root) not in described(shown)["Command"]
