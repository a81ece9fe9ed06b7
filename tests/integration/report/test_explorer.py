"""The results explorer: its table of points, and its page in real Chromium."""

import csv
import json
import re
import subprocess

import browser
import pytest
from support import INFERBOOK, ONE, keep_chapters

from inferbook import project, report
from inferbook.analysis.tables import benchmarks, explorer
from inferbook.errors import InputError
from inferbook.report.shipped import Notebook

HOSTILE = '=1+1,"<img src=x onerror=alert(1)></script><b>'


@pytest.fixture(scope="module")
def points(shipped):
    return explorer.points(shipped)


def test_every_figure_of_the_summary_is_in_the_points(shipped, points):
    for metric, figures in shipped.summary.query("metric != 'user_tok_s'").groupby("metric")["mean"]:
        assert sorted(points[metric].dropna()) == sorted(figures.dropna()), metric


def test_every_metric_is_offered_as_an_axis(shipped, points):
    offered = {name for titles in explorer.axes(points).values() for name in titles}
    assert set(shipped.summary["metric"]) <= offered


def test_the_default_axes_agree_with_the_chapters(shipped, points):
    def pairs(table):
        return set(
            table.dropna(subset=["tok_s_per_gpu", "user_tok_s"])[["tok_s_per_gpu", "user_tok_s"]].itertuples(False)
        )

    in_chapters = pairs(benchmarks.runs(shipped).query("output_len.fillna(0) != 1"))
    assert len(in_chapters) > 100
    assert in_chapters <= pairs(points)


def test_prefill_has_no_output_throughput_per_gpu(points):
    assert set(points.query("workload == 'prefill'")["tok_s_per_gpu"].isna()) == {True}


def test_a_run_that_fits_two_experiments_is_one_point(node, study):
    for name in ("x", "y"):
        node.write(file=f"experiments/{name}.yml", workloads=ONE, repeats=1)
    node.run()
    loaded = study("experiments")
    assert len(loaded.summary.query("model == 'a' and metric == 'tok_s'")) == 2
    assert explorer.points(loaded).query("model == 'a'")["tok_s"].count() == 1


def test_a_misspelt_metric_is_refused(points):
    with pytest.raises(InputError, match="Did you mean 'ttft_ms'"):
        report.explorer(points, "ttft_m", "tok_s")


def test_the_stored_notebook_holds_no_data_but_changes_with_any_figure(shipped, points):
    assert len(Notebook("explorer", shipped).output("explorer")) < 200
    changed = points.copy()
    middle = changed["output_tok_s"].dropna().sort_values().index[100]
    changed.loc[middle, "output_tok_s"] += 0.01
    assert not explorer.ranges(changed).equals(explorer.ranges(points))


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    """The explorer and the bibliography, on the shipped data and one imported run with hostile names."""
    project.init(root := tmp_path_factory.mktemp("explorer"))
    keep_chapters(root, "explorer", "sources")
    totals = {"completed": 4, "duration": 3, "total_input_tokens": 64, "total_output_tokens": 40, "mean_tpot_ms": 7}
    (root / "r.json").write_text(json.dumps(totals | {"model_id": HOSTILE, "gpu_name": HOSTILE, "num_prompts": 4}))
    subprocess.run([*INFERBOOK, "import", "r.json", "--source", HOSTILE, "--gpus", "1"], cwd=root, check=True)
    subprocess.run([*INFERBOOK, "book", "--no-measure"], cwd=root, check=True)
    return root / "_build/html"


@pytest.fixture
def page(html):
    with browser.tab() as (page, errors):
        page.goto((html / "notebooks/explorer.html").as_uri())
        yield page
        assert errors == []


def choose(page, **values):
    for name, value in values.items():
        page.select_option(f".explorer [name={name}]", value)


def downloaded(page):
    with page.expect_download() as waiting:
        page.click(".explorer .download")
    return list(csv.DictReader(waiting.value.path().read_text(encoding="utf-8-sig").splitlines()))


def point_at_a_marker(page):
    page.locator(".explorer .chart").evaluate("chart => chart.scrollIntoView({block: 'center', behavior: 'instant'})")
    box = page.locator(".explorer .point").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_selector(".explorer .details")


def click_there(page, address):
    page.mouse.down()
    page.mouse.up()
    page.wait_for_url(re.compile(address))


@pytest.mark.browser
def test_the_pages_work_offline_on_a_phone_and_only_the_explorer_loads_plotly(html):
    assert browser.faults(html) == []
    assert [file.name for file in html.rglob("*.html") if "plotly.min.js" in file.read_text()] == ["explorer.html"]


@pytest.mark.browser
def test_the_filters_select_the_same_results_for_the_chart_and_the_csv_and_survive_a_reload(page, points):
    choose(page, model="Qwen3.6-27B", gpu="RTX PRO 6000 Max-Q Workstation Edition", quantization="NVFP4")
    choose(page, engine="vLLM", evidence="published")
    page.reload()
    wanted = points.query("model == 'qwen3.6-27b' and gpu == 'rtx-pro-6000-max-q' and quantization == 'nvfp4'")
    wanted = wanted.query("engine == 'vllm'").dropna(subset=["tok_s_per_gpu", "user_tok_s"])
    rows = downloaded(page)
    assert page.locator(".explorer .point").count() == len(wanted) > 1
    assert [float(row["user_tok_s"]) for row in rows] == wanted["user_tok_s"].tolist()
    assert [(row["evidence"], row["link"]) for row in rows] == [("published", link) for link in wanted["link"]]
    assert page.get_attribute(".explorer tbody a", "href") == wanted.loc[wanted["tok_s_per_gpu"].idxmax(), "link"]


@pytest.mark.browser
def test_a_metric_without_a_partner_is_reached_by_model_and_leads_to_its_article(page):
    choose(page, y="monthly_cost")
    assert "none has a value on both axes" in page.inner_text(".explorer .status")
    choose(page, x="title")
    point_at_a_marker(page)
    assert "US$ per month): 2,800" in page.inner_text(".explorer .details")
    click_there(page, "sources.html#source-self-hosted-llm-inference$")
    assert "Self-Hosted LLM Inference on" in page.inner_text(":target")


@pytest.mark.browser
def test_the_page_is_not_searched_again_for_each_marker(page):
    page.evaluate("""() => {
      window.searches = 0;
      const search = Element.prototype.querySelectorAll;
      Element.prototype.querySelectorAll = function (selector) {
        searches += this.matches(".points");
        return search.call(this, selector);
      };
    }""")
    choose(page, x="ttft_ms_unstated", y="tpot_ms_unstated")
    page.locator(".explorer .point").nth(900).wait_for(state="attached")
    assert page.evaluate("searches") < 200


@pytest.mark.browser
def test_an_imported_runs_names_stay_text(page):
    choose(page, evidence="imported", x="title", colour="source")
    point_at_a_marker(page)
    for part in (".details", "tbody", ".colours"):
        assert HOSTILE in page.inner_text(f".explorer {part}")
    assert page.text_content(".explorer .xtick") == HOSTILE
    assert page.locator(".explorer :is(img, b)").count() == 0
    [row] = downloaded(page)
    assert (row["source"], float(row["tok_s_per_gpu"])) == (f"'{HOSTILE}", 40 / 3)


@pytest.mark.browser
def test_a_measured_result_leads_to_its_runs_in_a_book_without_a_bibliography(node):
    node.chapters("explorer")
    node.write(workloads=ONE, repeats=2)
    node.run()
    node.cli("book", "--no-measure")
    html = node.root / "_build/html"
    assert browser.faults(html) == []
    with browser.tab() as (page, errors):
        page.goto((html / "notebooks/explorer.html").as_uri() + "?evidence=measured")
        point_at_a_marker(page)
        assert "8 prompt tokens, 10 output tokens, concurrency 8" in page.inner_text(".explorer .details")
        assert "mean of 2 repeats" in page.inner_text(".explorer .details")
        click_there(page, "/runs/")
        assert "Runs on this machine (Fake GPU" in page.inner_text("article")
        assert errors == []
