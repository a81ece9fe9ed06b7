"""The calculator in real Chromium, held to the Python functions and to the tables of the built report."""

import random
import subprocess
from urllib.parse import urlencode

import browser
import pandas as pd
import pytest
from support import INFERBOOK, answer, keep_chapters

from inferbook import project
from inferbook.analysis.tables import economics
from inferbook.sizing import capacity, cards, models
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed.case import Case, DoesNotFit, Load
from inferbook.sizing.speed.prediction import predict
from inferbook.spec.layout import Layout
from inferbook.spec.prices import Prices

pytestmark = pytest.mark.browser
CARD = cards.find("rtx-pro-6000")
# Limits on the interpolation's error, which docs/report.md states.
ERRORS = {"output_tok_s": 0.02, "mean_tpot_ms": 0.02, "mean_ttft_ms": 0.03}
ENTER = """(values) => {
  const form = document.querySelector("form.calculator");
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  form.elements.prompt.dispatchEvent(new Event("input", { bubbles: true }));
}"""
FIGURES = "(all) => Object.assign({}, ...all.map((output) => JSON.parse(output.dataset.figures)))"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    project.init(root := tmp_path_factory.mktemp("shipped"))
    keep_chapters(root, "overview", "calculator", "economics", "capacity")
    subprocess.run([*INFERBOOK, "book", "--no-measure"], cwd=root, check=True)
    return root / "_build/html/notebooks"


@pytest.fixture(scope="module")
def tab():
    with browser.tab() as (page, errors):
        yield page
        assert errors == []


@pytest.fixture
def form(tab, pages):
    tab.goto((pages / "calculator.html").as_uri())
    return tab


def figures(form, **values):
    """Enter the values at once, and return the results at full precision."""
    if values:
        form.evaluate(ENTER, values)
    return form.eval_on_selector_all(".calculator output", FIGURES)


def problems(form):
    return form.locator(".problem li").all_inner_texts()


def note(form, name):
    return form.inner_text(f".calculator [name={name}] + small")


def built_table(pages, chapter, *columns):
    """The CSV download of the chapter's table that has these columns."""
    tables = [pd.read_csv(path) for path in sorted(pages.glob(f"data/{chapter}-*.csv"))]
    return next(table for table in tables if set(columns) <= set(table))


def random_cases(form, count):
    """The calculator's figures and the speed model's case, for seeded inputs over all models and parallelisms."""
    draw = random.Random(0)
    offered = form.evaluate("JSON.parse(document.querySelector('.calculator script').textContent).models")
    for _ in range(count):
        name = draw.choice(list(offered))
        quantization, replica = (draw.choice(list(offered[name][key])) for key in ("quantizations", "footprints"))
        layout, kv_dtype = Layout.parse(replica), draw.choice(["", "bf16", "fp8"])
        gpus = layout.gpus if layout.ep else draw.choice([size for size in (1, 2, 4, 8) if size >= layout.gpus])
        prompt, output, concurrency = (int(2 ** draw.uniform(*powers)) for powers in ((6, 16.8), (5, 12), (0, 10)))
        concurrency = max(concurrency, layout.dp)
        cached = draw.choice([0, int(prompt * draw.uniform(0.3, 0.95))])
        server = {"model": name, "quantization": quantization, "gpus": gpus, "layout": replica, "kv": kv_dtype}
        shown = figures(form, **server, prompt=prompt, cached=cached, output=output, concurrency=concurrency)
        replicas = gpus // (layout.tp * layout.pp)
        serving = Serving(tp=layout.tp, pp=layout.pp, dp=replicas, ep=layout.ep, kv_dtype=kv_dtype or "auto")
        load = Load(prompt, output, concurrency, cached_len=cached)
        yield shown, Case(models.find(name, quantization), CARD, quantization, serving, load)


def test_capacity_and_speeds_are_those_of_the_python_models(form):
    errors = []
    for shown, case in random_cases(form, 300):
        if not shown:
            with pytest.raises(DoesNotFit):
                predict(case)
            continue
        assert shown["capacity"] == capacity.whole_sessions(case.model, case.serving, case.load.context, case.left.gib)
        speeds = predict(case).speeds
        errors.append({name: abs(shown[name] / getattr(speeds, name.removeprefix("mean_")) - 1) for name in ERRORS})
    errors = pd.DataFrame(errors)
    print(errors.describe(percentiles=[0.5, 0.9]))
    assert len(errors) > 200
    assert errors.median().max() < 0.01
    assert {name: worst for name, worst in errors.max().items() if worst > ERRORS[name]} == {}


@pytest.mark.parametrize("seed", range(5))
def test_the_bill_is_that_of_the_python_functions(form, seed):
    draw = random.Random(seed)
    users, hourly, hours, tok_s, gpu_price = (draw.randint(10, most) for most in (2000, 60, 720, 9000, 3000))
    api = {"input_price": draw.randint(1, 300) / 100, "cached_input_price": 0.05, "output_price": 3}
    task, activity = {"input_len": 1, "output_len": 1}, {"requests_per_hour": hourly, "hours_per_month": hours}
    prices = Prices(monthly_cost=1, gpus=1, task=task, activity=activity, api=api)
    expected = economics.bill(prices, 2 * gpu_price, tok_s, users, hourly, 6000, 400, 4000)
    traffic = {"users": users, "hourly": hourly, "hours": hours, "prompt": 6000, "cached": 4000, "output": 400}
    typed = {"price": gpu_price, "api_input": api["input_price"], "api_cached": 0.05, "api_output": 3}
    shown = figures(form, gpus=2, speed=tok_s, **traffic, **typed)
    names = ["cost", "monthly_cost", "deployments", "utilization", "api_monthly_cost"]
    names += ["break_even_requests", "break_even_utilization"]
    assert [shown[name] for name in names] == pytest.approx([expected[name] for name in names])


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        ({"demand": "tokens", "tokens": "30B"}, "--tokens-per-month 30B"),
        ({"demand": "utilization", "utilization": "30"}, "--utilization 30%"),
    ],
)
def test_monthly_tokens_and_a_utilization_cost_what_the_command_says(form, values, flag):
    expected = answer(f"cost --monthly-cost 2800 --tok-s 4000 {flag}")
    shown = figures(form, gpus=2, speed="4k", **values)
    assert shown["cost"] == pytest.approx(expected["cost_per_million_tokens"])
    assert shown["utilization"] == pytest.approx(expected["utilization"])


@pytest.mark.parametrize(("model", "gpus", "users"), [("qwen3.8-27b", 4, 256), ("qwen3.8-27b", 2, 1)])
def test_the_default_parallelism_is_the_first_of_a_plan(form, model, gpus, users):
    load = f"--input-len 8k --output-len 1k --users {users}"
    first = answer(f"plan {model} --quantization nvfp4 --gpu-counts {gpus} {load}")["ranked"][0]
    shown = figures(form, model=model, quantization="nvfp4", gpus=gpus, concurrency=users)
    assert shown["output_tok_s"] == pytest.approx(first["output_tok_s"], rel=0.02)
    assert shown["layout"] == first["parallelism"].replace(f"dp{gpus}", "1gpu")


def test_capacity_is_that_of_the_capacity_chapter(form, pages):
    table = built_table(pages, "capacity", "gpus", "tp", "replicas", "requests").query("requests > 0")
    shown = []
    for row in table.itertuples():
        server = {"model": row.model, "quantization": row.quantization, "gpus": row.gpus}
        layout = str(Layout(tp=int(row.tp)))
        shown.append(figures(form, **server, layout=layout, context=row.context).get("capacity"))
    assert len(shown) > 50
    assert shown == table["requests"].tolist()
    assert "prefix caching on" in note(form, "capacity")


def test_each_number_of_users_costs_what_the_economics_chapter_says(form, pages):
    table = built_table(pages, "economics", "users", "million_tokens")
    shown = pd.DataFrame(figures(form, users=users) for users in table["users"])
    assert shown["cost"].tolist() == pytest.approx(table["cost"].tolist())
    assert shown["deployments"].tolist() == table["gpus"].tolist()
    assert shown["utilization"].tolist() == pytest.approx(table["utilization"].tolist(), rel=0.01)


def test_the_break_even_is_that_of_the_economics_chapter(form, pages):
    table = built_table(pages, "economics", "volume", "own_tok_s")
    shown = pd.DataFrame(figures(form, gpus=row.gpus, speed=row.own_tok_s) for row in table.itertuples())
    assert shown["break_even_requests"].tolist() == pytest.approx(table["volume"].tolist())
    assert shown["break_even_utilization"].tolist() == pytest.approx(table["utilization"].tolist())


@pytest.mark.parametrize("number", range(4))
def test_a_cards_link_opens_the_calculator_with_the_cards_figures(tab, pages, number):
    row = built_table(pages, "overview", "serve", "mean_ttft_ms").iloc[number]
    tab.goto((pages / "overview.html").as_uri())
    card = tab.locator(".answer").nth(number)
    words = card.inner_text()
    card.get_by_text("Open this load in the calculator").click()
    tab.wait_for_selector(".verdict")
    shown = figures(tab)
    exact = ["cost", "monthly_cost", "api_monthly_cost", "break_even_requests"]
    assert [shown[name] for name in exact] == pytest.approx(row[exact].tolist())
    assert [shown[name] for name in ERRORS] == pytest.approx(row[list(ERRORS)].tolist(), rel=0.02)
    rounded = [tab.inner_text(f"output[name={name}]").split()[0] for name in ("cost", "ttft", "tpot", "tok_s")]
    assert [figure for figure in rounded if figure not in words.replace(", ", " ").split()] == []


def test_the_findings_fit_the_first_screen(tab, pages):
    size = tab.viewport_size
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto((pages / "overview.html").as_uri())
    box, findings = tab.locator(".findings").bounding_box(), tab.locator(".findings li").count()
    tab.set_viewport_size(size)
    assert (findings, box["y"] + box["height"] < 800) == (5, True)


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("price", " $1,400 ", "$1,400"),
        ("price", "1 400.5 €", "$1,400.50"),
        ("price", "1.4K", "$1,400"),
        ("prompt", "32k", "32,768 tokens"),
        ("context", "1M", "1,048,576 tokens"),
        ("tokens", "1.2b", "1,200,000,000 tokens"),
        ("utilization", "30 %", "30%"),
        ("utilization", "0.3%", "0.3%"),
        ("api_input", "0.125", "$0.125"),
    ],
)
def test_a_value_is_shown_as_it_was_read(form, name, text, read):
    figures(form, model="deepseek-v4-flash", quantization="fp8", gpus=4)
    figures(form, demand=name if name in ("tokens", "utilization") else "users")
    form.fill(f"input[name={name}]", text)
    assert (note(form, name), problems(form)) == (f"Read as {read}", [])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("utilization", "12,5", "decimal comma"),
        ("utilization", "0.3", "Write 30% or 0.3%"),
        ("utilization", "130", "more than 100"),
        ("price", "1.400", "the point may separate thousands. Write 1400"),
        ("price", "", "give a number"),
        ("price", "1constructor", "is not a number"),
        ("api_output", "1,250", "decimal comma"),
        ("api_output", "", "give this price too"),
        ("prompt", "-1", "above zero"),
        ("prompt", "1M", "at most 262,144 tokens"),
        ("cached", "9k", "longer than the whole prompt"),
        ("concurrency", "2.5", "whole number"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(form, name, text, cause):
    assert figures(form, demand="utilization", **{name: text}) == {}
    [problem] = problems(form)
    assert cause in problem
    assert form.get_attribute("[aria-invalid]", "name") == name


def test_all_bad_fields_are_reported_at_once(form):
    figures(form, users="many", price="1.400", cached="9k")
    names = [problem.partition(":")[0] for problem in problems(form)]
    assert names == ["Users", "One GPU, per month", "Cached part of the prompt"]


def test_a_demand_above_the_peak_throughput_is_said_and_paid_for(form):
    assert figures(form, users=500, speed=1000)["monthly_cost"] == 5 * 1400
    assert "The demand is 427% of what 1 GPU can serve, so the costs are for 5 GPUs." in form.inner_text(".verdict")


def test_another_model_keeps_the_quantization_and_says_if_it_lacks_it(form):
    form.select_option("[name=model]", "gpt-oss-120b")
    assert form.input_value("[name=quantization]") == "nvfp4"
    assert problems(form) == ["Quantization: no NVFP4 checkpoint of gpt-oss-120b is listed. Choose MXFP4."]


def test_expert_parallelism_needs_a_request_for_each_gpu(form):
    assert figures(form, gpus=4, layout="dp4+ep", concurrency=3) == {}
    assert "at least one request for each GPU" in problems(form)[0]


def test_other_hardware_drops_an_own_throughput(form):
    form.fill("[name=speed]", "4000")
    form.select_option("[name=gpus]", "2")
    assert form.input_value("[name=speed]") == ""
    assert note(form, "speed") == "Cleared: “4000” was for another server"


def test_a_reload_keeps_every_input(form):
    opening = figures(form)
    entered = figures(form, model="qwen3.8-27b", gpus=4, layout="tp2", demand="tokens", tokens="2 000M", api_cached="")
    form.reload()
    assert figures(form) == entered != opening
    assert form.input_value("[name=tokens]") == "2 000M"


@pytest.mark.parametrize("text", ["<img src=x onerror=alert(1)>", "__proto__"])
def test_a_value_in_the_address_stays_text(form, text):
    form.goto(f"{form.url}?{urlencode({'model': text, 'price': text, text: '1'})}")
    assert [text in problem for problem in problems(form)] == [True, True]
    assert form.locator(".calculator img").count() == 0
