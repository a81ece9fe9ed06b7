"""The shipped report, and its calculator, in real Chromium."""

import csv
import random
import subprocess
from dataclasses import replace

import browser
import pytest
from support import INFERBOOK

from inferbook import project
from inferbook.sizing import cards, cost, layouts, models, pool
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed.case import Case, Load
from inferbook.sizing.speed.prediction import predict

pytestmark = pytest.mark.browser
CARD = cards.find("rtx-pro-6000")
LOAD = Load(200, 1000, 256)  # that of the calculator's notebook


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    project.init(root := tmp_path_factory.mktemp("shipped"))
    subprocess.run([*INFERBOOK, "book", "--no-measure"], cwd=root, check=True)
    return root / "_build/html"


@pytest.fixture
def form(html):
    with browser.tab() as (page, errors):
        page.goto((html / "notebooks/calculator.html").as_uri())
        yield page
        assert errors == []


def choose(form, **values):
    for name, value in values.items():
        form.select_option(f"select[name={name}]", str(value))


def write(form, **values):
    for name, value in values.items():
        form.fill(f"input[name={name}]", str(value))


def outputs(form):
    pairs = form.eval_on_selector_all("output", "all => all.map((one) => [one.name, one.dataset.value])")
    return {name: float(value) for name, value in pairs if value}


def test_every_page_works(html):
    assert browser.faults(html) == []


def test_the_check_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/bad.html").write_text(
        r"""<article><h1>Title</h1><section><h2>Empty</h2></section><p style="width: 500px">$\frac a b$ is nan</p>
        <a href="gone.html">a</a><a href="#nowhere">b</a><img src="gone.png"><div class="cell_input"></div>
        <script>missing()</script><script src="http://127.0.0.1:9/x.js"></script></article>"""
    )
    found = "\n".join(browser.faults(tmp_path))
    kinds = ("sideways", "raw TeX", "Python value", "gone.html", "#nowhere", "no picture", "no alt text", "no CSV")
    kinds += ("shows code", "under: Empty", "no question", "takeaway", "missing is not", "console:", "9/x.js")
    assert [kind for kind in kinds if kind not in found] == []


def test_a_measured_figure_leads_to_its_data_command_versions_and_log(html):
    with browser.tab() as (page, _):
        page.goto((html / "notebooks/this-machine.html").as_uri())
        chart, table = (html / "notebooks" / a.get_attribute("href") for a in page.locator("a.data").all()[:2])
        drawn, listed = (list(csv.DictReader(x.read_text(encoding="utf-8-sig").splitlines())) for x in (chart, table))
        prefill = [float(row["value"]) for row in drawn if row["workload"] == "prefill"]
        assert float(listed[0]["mean"]) == pytest.approx(sum(prefill) / 3)
        page.locator(".sheet a.measured").first.click()
        assert "vllm serve HuggingFaceTB/SmolLM2-135M-Instruct" in page.inner_text("article")
        assert "vLLM 0.33.0, cpu build" in page.inner_text("article")
        page.get_by_text("The server’s log").first.click()
        assert "KV cache size" in page.inner_text("body")


def test_the_calculator_gives_the_python_functions_answers(form):
    draw, compared = random.Random(0), 0
    known = form.evaluate("JSON.parse(document.querySelector('.calculator script').textContent).models")
    for title, offered in [*known.items()] * 4:
        model, weights = models.find(offered["id"]), draw.choice(list(offered["weights"]))
        gpus, cache, context = draw.choice([1, 2, 4, 8]), draw.choice(["bf16", "fp8"]), draw.randint(500, 32768)
        price, share, api = draw.randint(300, 3000), draw.randint(1, 100), draw.randint(1, 500) / 100
        serving = Serving(kv_dtype=cache)
        splits = layouts.options(model, pool.weights(model, weights), CARD, gpus, context, serving)
        split = draw.choice([None, *splits])
        choose(form, model=title, weights=weights, cards=gpus, cache=cache, layout=split.tp if split else "")
        write(form, context=context, price=price, utilization=share, api=api)
        split = split or max(splits, key=lambda one: one.sessions, default=None)
        if not split or not split.sessions:
            assert (outputs(form), form.inner_text(".problem")[:20]) == ({}, "Not one session fits")
            continue
        load = replace(LOAD, concurrency=LOAD.concurrency * split.copies)
        case = Case(model.quantized(weights), CARD, weights, replace(serving, tp=split.tp, dp=split.copies), load)
        tok_s = float(f"{predict(case).figure('output_tok_s').value:.3g}")
        assert outputs(form) == pytest.approx(
            {
                "sessions": split.sessions,
                "tok_s": tok_s,
                "cost": cost.cost_per_million_tokens(gpus * price, tok_s, share / 100),
                "even": cost.break_even(gpus * price, api / 1e6, 1 / tok_s).utilization,
            }
        ), (title, weights, gpus, cache, context, split)
        compared += 1
    assert compared > 3 * len(known)


def test_the_calculator_answers_each_keystroke_and_names_bad_input(form):
    choose(form, cards=2)
    write(form, price="$1,400", utilization="30 %", context="32k")
    form.locator("input[name=speed]").press_sequentially("4000")
    assert form.inner_text("output[name=cost]") == "$0.90"  # as in “Self-Hosted LLM Inference”
    for name, text in (("utilization", "130"), ("price", "1,4"), ("context", "-1"), ("context", "9999k"), ("api", "0")):
        before = form.input_value(f"input[name={name}]")
        write(form, **{name: text})
        assert "give a number above 0" in form.inner_text(".problem")
        assert (form.get_attribute("[aria-invalid]", "name"), "even" in outputs(form)) == (name, False)
        write(form, **{name: before})
    assert (form.inner_text(".problem"), len(outputs(form))) == ("", 4)
