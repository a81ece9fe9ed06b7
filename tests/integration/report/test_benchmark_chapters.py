"""What the chapters show of the public benchmarks. Expected values are worked out from the sources' rows."""

import random
import re
from dataclasses import replace
from functools import cache

import nbformat
import pytest
from markupsafe import escape
from pictures import overlaps
from support import ROOT, text_of

from inferbook.analysis.results import load_experiments
from inferbook.report.plots import Chart
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all

FAMILIES = ["qwen-moe", "qwen-dense", "gemma", "nemotron", "other-models"]
OTHERS = ["overview", "quantization", "speculative-decoding", "long-context", "power", "scaling"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@cache
def tracked(name):
    own = ROOT / "experiments" / f"{name}.yml"
    return load_experiments(load_all(own if own.exists() else own.parent), ROOT, None)


@cache
def shown(name):
    return Notebook(name, tracked(name)).outputs()


@pytest.mark.parametrize(
    ("name", "cell", "words"),
    [
        ("qwen-moe", "public-findings", f"MTP-1) reaches {3851 / 2:,.0f} tok/s per GPU at a concurrency of 128"),
        ("qwen-dense", "public-findings", "(FP8 1 GPU) reaches 2,655 tok/s per GPU at a concurrency of 128"),
        ("other-models", "takeaway", "MiniMax-M2.5 (NVFP4 TP2) reaches 1,681 tok/s per GPU"),
        ("overview", "takeaway", "vLLM, it gives one user 1.2 to 2.1 times the throughput"),
        ("speculative-decoding", "takeaway", "llama.cpp, speculative decoding gives one user 2.0 to 3.6 times"),
        ("qwen-dense", "takeaway", f"2 replicas of that would be faster still, at {2 * 2710:,} tok/s"),
        ("quantization", "decode-findings", f"to {58.91 / 21.08:.1f} times BF16's speed. NVFP4 is fastest for Qwen3.6"),
        ("quantization", "prefill-findings", f"{423.65 / 913.8:.0%} to 70% with NVFP4"),
        ("quantization", "takeaway", f"and give only {2053 / 2367:.2f} to {1931 / 1972:.2f} times"),
        ("speculative-decoding", "depth-findings", "DFlash, llama.cpp 12 tried: 2 to 15 256 7.1"),
        ("speculative-decoding", "stated-ratios", f"tried (128), it gives {1061.5 / 2655.4:.2f} times"),
        ("long-context", "public-ttft-findings", "115,870 tokens has a TTFT of 7.8 s"),
        ("long-context", "public-decode-findings", f"{143.09 / 222.12:.0%} to {137.5 / 180.13:.0%} for Gemma4-26B"),
        ("scaling", "takeaway", f"and {3573.9 / 2 / 1866.2:.2f} times with 64"),
        ("scaling", "takeaway", f"DP4+EP gives {1289 / 1051:.2f} to {1593 / 1024:.2f} times"),
        ("power", "energy-findings", "At 300 W, a token takes 83% to 102% of its energy at 600 W"),
    ],
)
def test_a_finding_follows_from_the_sources_figures(name, cell, words):
    assert words in text_of(shown(name)[cell])


def test_the_first_page_gives_only_runs_in_which_each_user_is_fast_enough():
    table = Notebook("overview", tracked("overview"), user_tok_s=50).output("public-table").frame
    assert table.set_index("model").loc["qwen3.5-122b-a10b", "tok_s_per_gpu"] == pytest.approx(1909.9 / 2, abs=0.1)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("cell", ["public-table", "throughput"])
def test_no_main_table_of_a_family_is_mostly_dashes(name, cell):
    output = shown(name)["predicted" if isinstance(shown(name)[cell], str) else cell]
    figures = re.findall(r'<td class="n">([^<]*)', output.html)
    assert [text.strip() for text in figures].count("–") < len(figures) / 3


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_has_a_curve_of_throughput_against_speed(name):
    assert any(isinstance(shown(name)[cell], Chart) for cell in ("public-curves", "predicted-curves"))


def test_the_family_notebooks_share_their_code():
    def cells(name):
        notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
        return {cell.id: cell.source for cell in notebook.cells if cell.cell_type == "code"} | {"parameters": None}

    assert [name for name in FAMILIES if cells(name) != cells("qwen-moe")] == []


@pytest.mark.parametrize("name", [*FAMILIES, *OTHERS])
def test_no_texts_of_a_chart_overlap(name):
    assert [pair for output in shown(name).values() if isinstance(output, Chart) for pair in overlaps(output)] == []


def test_a_chart_links_to_its_sources_and_gives_each_caveat_once():
    caption = shown("gemma")["public-curves"].caption.html
    assert 'href="https://github.com/Visual-Synthesizer/rtx6kpro/blob/a4e197ca' in caption
    assert caption.count("Every request had the same prompt") == 1


def benchmark_rows(output):
    """The rows of a table or chart that come from a repository."""
    rows = getattr(output, "frame", None)
    if rows is None or "source" not in rows:
        return []
    rows = rows.reindex(columns=["source", "link", "note"]).astype("str").fillna("")
    return list(rows[rows["source"].str.contains("/|power sweep")].itertuples())


def html_of(output):
    return output.caption.html if isinstance(output, Chart) else output.html


@pytest.mark.parametrize("name", ["qwen-moe", "qwen-dense", "gemma", "other-models", *OTHERS])
def test_every_benchmark_figure_that_is_shown_links_to_its_file(name):
    links = [(row.link, html_of(output)) for output in shown(name).values() for row in benchmark_rows(output)]
    assert len(links) > 15
    assert [link for link, html in links if "/blob/" not in link or f'href="{escape(link)}"' not in html] == []


@pytest.mark.parametrize("name", ["qwen-moe", "qwen-dense", "gemma", "other-models", *OTHERS])
def test_every_benchmark_figure_that_is_shown_has_its_caveats_in_the_text(name):
    missing = []
    for output in filter(benchmark_rows, shown(name).values()):
        text = text_of(html_of(output))
        missing += [part for row in benchmark_rows(output) for part in row.note.split(". ") if part not in text]
    assert missing == []


def test_a_caveat_of_some_figures_is_not_said_of_all():
    common, partial = text_of(shown("quantization")["loaded-chart"].caption.html).split("For some of its figures only")
    assert "no router took time" in common
    assert "ran on a slower kernel" in partial


def with_a_second_source(results):
    """Each benchmark once more, as if someone else had run it and got other figures."""
    draw = random.Random(0).uniform
    again = [
        replace(
            one,
            source=f"again-{one.source}",
            deployment=f"again-{one.deployment}",
            values={metric: value * draw(1.1, 1.5) for metric, value in one.values.items()},
        )
        for one in results.observations
        if one.dataset in ("rtx-pro-6000", "ratios", "energy")
    ]
    return replace(results, observations=[*results.observations, *again])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("gemma", ["public-curves"]),
        ("quantization", ["decode", "prefill", "loaded-chart"]),
        ("long-context", ["public-ttft", "public-decode"]),
        ("scaling", ["replicas", "layouts"]),
        ("speculative-decoding", ["depth-chart", "under-load"]),
        ("power", ["energy-ratios", "joules-by-batch"]),
    ],
)
def test_no_chart_averages_two_sources(name, cells):
    notebook = Notebook(name, with_a_second_source(tracked(name)))
    for chart in map(notebook.output, cells):
        figures = {f"{value:.6g}" for value in chart.frame.select_dtypes("float").to_numpy().ravel()}
        lines = [line for axes in chart.figure.axes for line in axes.lines if line.get_marker() != "None"]
        bars = [bar for axes in chart.figure.axes for container in axes.containers for bar in container]
        drawn = [*(y for line in lines for y in line.get_ydata()), *(bar.get_width() for bar in bars)]
        assert drawn
        assert {f"{value:.6g}" for value in drawn} <= figures, chart.alt


@pytest.mark.parametrize("name", ["qwen-moe", *OTHERS])
def test_a_chapter_runs_in_a_project_without_the_benchmarks(name):
    kept = [one for one in tracked(name).observations if one.dataset in (None, "figures", "traffic", "power-sweep")]
    opening = "self-hosting pays from" if name == "overview" else "Takeaway"
    assert opening in Notebook(name, replace(tracked(name), observations=kept)).output("takeaway")
