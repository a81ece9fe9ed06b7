"""`decide`: its money against a calculation by hand, its verdicts, its experiment and its memo."""

import json
import re
from pathlib import Path

import pypdf
import pytest
import yaml
from support import ROOT, answer, invoke

from inferbook.engines import launch
from inferbook.errors import InputError
from inferbook.spec import experiment

# The documented file, so that the manual cannot drift from the reader.
EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/decide.md").read_text(), re.DOTALL)[1]
SMALL = """\
models: [qwen3.6-35b-a3b]
quantizations: [fp8]
traffic:
  chat: {rate: 3, input_len: 2k, output_len: 100, ttft_ms: 1000, tpot_ms: 50}
options:
  own: {gpu: rtx-pro-6000, gpus: 1, monthly_cost: 1000}
  api: {input_price: 0.30, output_price: 2}
"""
SERVERS_ONLY = SMALL.replace("api: {input_price: 0.30, output_price: 2}", "big: {gpu: h200, gpus: 1, hourly_cost: 3}")


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decide(text, flags="", code=0):
    Path("d.yml").write_text(text)
    found = answer(f"decide d.yml {flags}", code)
    return found | {"by_name": {option["name"]: option for option in found["options"]}}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("example"))
        return decide(EXAMPLE, "--write confirm.yml") | {"experiment": experiment.load(Path("confirm.yml"))}


# Bought: 62,000 / 36 = 1,722.22; 2.2 kW x 1.4 x 720 h x 0.15 = 332.64; and 600. Rented: 7 x 720.
# Agents: 120 x 60 x 176 = 1,267,200 requests at (4,096 x 0.30 + 45,056 x 0.03 + 512 x 2) / 1M = 4,567.60.
# Support: 3 x 3,600 x 720 = 7,776,000 requests at (2,048 x 0.30 + 300 x 2) / 1M = 9,443.17.
@pytest.mark.parametrize(("name", "by_hand"), [("buy-4", 2654.86), ("rent-h200", 5040), ("api", 14010.77)])
def test_the_monthly_costs_agree_with_a_calculation_by_hand(example, name, by_hand):
    assert example["by_name"][name]["monthly_cost"] == pytest.approx(by_hand, abs=0.01)


def test_payback_is_against_the_api_and_before_depreciation(example):
    paybacks = [option["payback_months"] for option in example["options"]]
    assert paybacks == [pytest.approx(62000 / (14010.77 - 932.64)), None, None]


def test_the_break_even_volume_agrees_with_a_calculation_by_hand(example):
    found = example["by_name"]["buy-4"]["break_even_requests_per_month"]
    assert found == pytest.approx(9_043_200 * 2654.86 / 14010.77, rel=1e-5)


def test_the_example_recommends_the_purchase(example):
    assert example["recommended"] == "buy-4"


def test_the_experiment_holds_the_chosen_configuration_as_it_is_served(example):
    (configuration,) = example["experiment"].configurations
    chosen, settings = example["by_name"]["buy-4"]["configuration"], configuration.settings
    assert chosen["checkpoint"] in launch(configuration).command()
    assert settings.layout.replace("copies", "replicas") == chosen["parallelism"]
    assert (settings.prefix_caching, settings.routing) == (True, "sticky")


def test_the_experiment_sends_each_load_with_its_rate_and_slo(example):
    found = {name: (load.rate, *load.slo) for name, load in example["experiment"].workloads.items()}
    assert found == {"agents": (2, 5000, 40, 0.95), "support": (3, 1000, 50, 0.95)}


def test_the_experiments_conversations_have_the_loads_mean_prompt(example):
    agents = example["experiment"].workloads["agents"]
    assert agents.first_len + (agents.turns - 1) * (agents.input_len + agents.output_len) / 2 == 48 * 1024


def test_the_shipped_example_is_the_documented_one():
    assert yaml.safe_load(invoke("decide --example").stdout) == yaml.safe_load(EXAMPLE) | {"example": True}


def test_a_missing_file_points_to_the_example():
    Path("_toc.yml").touch()
    with pytest.raises(InputError, match=r"nope\.yml does not exist\. `inferbook decide --example`"):
        invoke("decide nope.yml")


def test_a_decision_among_experiments_is_passed_over():
    Path("decision.yml").write_text(EXAMPLE)
    Path("smoke.yml").write_text((ROOT / "experiments/smoke.yml").read_text())
    assert [one.name for one in experiment.load_all(Path())] == ["smoke"]


def test_a_small_volume_stays_on_the_api_and_a_purchase_never_pays_back():
    bought = "purchase: 9000, years: 3, power_kw: 1, electricity: 0.2"
    found = decide(SMALL.replace("rate: 3", "rate: 0.01").replace("monthly_cost: 1000", bought))
    assert (found["recommended"], found["by_name"]["own"]["payback_months"]) == ("api", None)


def test_a_cheap_server_that_misses_the_slo_is_not_recommended():
    found = decide(SMALL.replace("tpot_ms: 50", "tpot_ms: 1"))
    assert (found["recommended"], found["by_name"]["own"]["meets_slo"]) == ("api", False)


def test_an_api_that_is_known_to_be_too_slow_is_not_recommended():
    slow = SMALL.replace("output_price: 2", "output_price: 2, ttft_ms: 3000").replace("cost: 1000", "cost: 99000")
    assert decide(slow)["recommended"] == "own"


def test_the_headroom_is_where_the_verdict_turns():
    most = 3 * decide(SMALL)["by_name"]["own"]["headroom"]
    verdicts = [decide(SMALL.replace("rate: 3", f"rate: {rate}"))["recommended"] for rate in (most, 1.2 * most)]
    assert verdicts == ["own", "api"]


def test_a_server_at_its_limit_loses_at_the_slow_end_of_the_interval():
    most = 3 * decide(SMALL)["by_name"]["own"]["headroom"]
    assert decide(SMALL.replace("rate: 3", f"rate: {most}"))["recommended_if_slower"] == "api"


def test_a_load_that_nothing_serves_names_the_nearest_miss():
    found = decide(SERVERS_ONLY.replace("rate: 3", "rate: 60"), code=1)
    assert (found["recommended"], found["nearest_miss"]) == (None, "big")
    assert found["recommendation"].startswith("No option meets every SLO; the nearest miss is big")


def test_a_server_too_small_for_any_model_says_so():
    assert "the weights need" in decide(SMALL.replace("rtx-pro-6000", "rtx-4090"))["by_name"]["own"]["reason"]


def test_the_text_leads_with_the_recommendation():
    sentence = decide(SMALL)["recommendation"]
    assert invoke("decide d.yml").stdout.splitlines()[0] == sentence


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("qwen3.6-35b-a3b", "qwen3.6-35b-a3", r"d.yml:1: models\[0\]: .*Did you mean"),
        ("[fp8]", "[fp9]", "d.yml:2: quantizations: "),
        ("[fp8]", "[mxfp4]", "d.yml:2: quantizations: the catalogue has no such"),
        ("rate: 3", "rte: 3", "d.yml:4: traffic.chat.rte: unknown key. Did you mean 'rate'"),
        ("rate: 3", "users: 3", "d.yml:4: traffic.chat: it has no rate"),
        ("rate: 3", "rate: 3, users: 2, requests_per_hour: 1", "d.yml:4: traffic.chat.rate: .*Keep one"),
        ("rate: 3", "rate: 5000", "d.yml:4: traffic.chat: .*limits"),
        ("rate: 3", "rate: 3, cached_len: 4k", "d.yml:4: traffic.chat.cached_len: it must be less"),
        ("rate: 3", "rate: 3, hours_per_month: 800", "d.yml:4: traffic.chat.hours_per_month: .*720"),
        ("rtx-pro-6000", "rtx-pro-600", "d.yml:6: options.own.gpu: .*Did you mean"),
        (", monthly_cost: 1000", "", "d.yml:6: options.own: it has no price"),
        ("cost: 1000", "cost: 1000, hourly_cost: 2", "d.yml:6: options.own.monthly_cost: .*Keep one"),
        ("cost: 1000", "cost: -1", "d.yml:6: options.own.monthly_cost: .*greater than"),
        ("cost: 1000", "cost: 1,000", "d.yml:6: options.own.*comma"),
        ("monthly_cost: 1000", "purchase: 9000", "d.yml:6: options.own.years: missing"),
        ("monthly_cost: 1000", "hourly_cost: 2, hours_per_month: 100", "d.yml:6: .*at least as many"),
        ("output_price: 2", "output_price: 2, gpus: 1", "d.yml:7: options.api.gpus: .*does not take"),
    ],
)
def test_bad_input_gets_its_file_line_and_remedy(old, new, words):
    with pytest.raises(InputError, match=words):
        decide(SMALL.replace(old, new))


def test_the_memo_will_not_replace_the_decision_file():
    with pytest.raises(InputError, match="not the name of a PDF"):
        decide(SMALL, "--pdf d.yml")


@pytest.mark.slow
def test_the_memo_has_the_users_own_words_and_the_money():
    title, name = 'R&D <b>$5</b> or $6 <img src="x"/> in Zürich', "<i>a&amp;b"
    decide(f"title: {json.dumps(title)}\n" + SMALL.replace("own:", f"{json.dumps(name)}:"), "--pdf memo.pdf")
    pages = pypdf.PdfReader("memo.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert 2 <= len(pages) <= 3
    assert title in text
    assert f"({name})" in text
    assert "$6,333" in text  # 7,776,000 requests at (2,048 x 0.30 + 100 x 2) / 1M
    assert text.count("it is predicted to meet") == 1


@pytest.mark.slow
def test_the_examples_memo_has_two_pages():
    decide(EXAMPLE, "--pdf memo.pdf")
    assert len(pypdf.PdfReader("memo.pdf").pages) == 2
