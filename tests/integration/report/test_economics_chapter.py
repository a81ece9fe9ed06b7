"""The chapter on what a token, a request and a task cost."""

import re

import pytest
from support import ONE, ROOT, text_of

import inferbook
from inferbook.analysis.tables import economics
from inferbook.report.shipped import Notebook
from inferbook.spec import prices as price_files

PRICES = (ROOT / "experiments/prices.yml").read_text()
RENT_ONLY = "monthly_cost: 2800\ngpus: 2\n"
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def shown(shipped):
    return Notebook("economics", shipped).outputs()


@pytest.fixture
def priced(shipped, tmp_path):
    def chapter(text, **parameters):
        (tmp_path / "prices.yml").write_text(text)
        return Notebook("economics", shipped, price_files.load(tmp_path / "prices.yml"), **parameters)

    return chapter


def html_of(output):
    return getattr(output, "html", output)


def test_each_gpu_pays_its_part_and_a_cpu_has_no_price(shipped):
    table = economics.monthly_costs(shipped.deployments, price_files.Prices(monthly_cost=2800, gpus=2))
    priced = table["gpus"].fillna(0) > 0
    assert table.loc[priced, "monthly_cost"].tolist() == (1400 * table.loc[priced, "gpus"]).tolist()
    assert table.loc[~priced, "monthly_cost"].isna().tolist() == [True] * (~priced).sum()
    assert (table["gpus"] == 0).any()


def test_the_worked_example_fills_in_the_formula(shown):
    assert "$2,800 × 10⁶ / (12,000 × 0.3 × 2,592,000) = $0.30" in shown["worked-example"]


def test_each_model_is_priced_by_its_cheapest_configuration(shown):
    table = shown["by-utilization"].frame
    assert table["mean"].tolist() == [12000, 7740, 2710, 1202]
    assert table["cost_at_0.3"].round(2).tolist() == [0.30, 0.47, 0.66, 1.50]


def test_the_curves_are_those_of_the_cheapest_and_the_dearest_model(shown):
    at_full_use = shown["curves"].frame.query("utilization_percent == 100")
    assert at_full_use["cost"].round(2).tolist() == [0.09, 0.45]


def test_each_workload_is_priced_as_if_the_gpus_did_nothing_else(shown):
    rows = shown["by-workload"].frame.query("title == 'Qwen3.8-27B' and label == 'NVFP4 TP2'")
    costs = dict(zip(rows["workload"], rows["mean"].round(3), strict=True))
    assert costs == {"prefill": 0.069, "concurrent-decode": 0.27, "single-decode": 13.336}


def test_owning_adds_up_its_parts(shown):
    assert shown["owning"].frame["monthly_cost"].tolist() == pytest.approx([1000, 403.2, 400, 1803.2, 2800])


def test_a_request_pays_for_prefill_and_decode_and_a_success_for_failed_attempts(shown):
    cheapest = shown["requests"].frame.iloc[0]
    request = 1400 / (0.3 * 2_592_000) * (8192 / 17100 + 1024 / 2710)
    assert cheapest["cost_per_1000"] == pytest.approx(1000 * request)
    assert cheapest["success_cost"] == pytest.approx(10 * request / 0.7)


def test_the_break_even_has_a_volume_and_a_utilization(shown):
    table = shown["break-even"].frame
    assert table["volume"].round().tolist() == [310_724, 621_449]
    assert table["utilization"].round(2).tolist() == [0.10, 0.19]


@pytest.mark.parametrize(
    ("cell", "column"),
    [
        ("curves", "cost"),
        ("by-utilization", "cost_at_1"),
        ("by-workload", "mean"),
        ("requests", "success_cost"),
        ("break-even", "volume"),
    ],
)
def test_the_price_changes_every_cost(shown, priced, cell, column):
    dearer = priced(PRICES.replace("2800", "28000")).output(cell).frame[column]
    assert dearer.tolist() == pytest.approx((10 * shown[cell].frame[column]).tolist())


def test_the_utilizations_are_a_parameter(priced):
    table = priced(PRICES, utilizations=[0.6]).output("by-utilization").frame.filter(like="cost_at")
    assert table.iloc[0].round(2).to_dict() == {"cost_at_0.6": 0.15, "cost_at_0.3": 0.30}


def test_a_price_of_ones_own_is_not_credited_to_the_article(shown, priced):
    assert "published" in shown["assumptions"]
    assert "published" not in priced(RENT_ONLY.replace("2800", "2900")).output("assumptions")


def test_example_prices_are_labelled_until_the_user_says_otherwise(shown, priced):
    own = priced(re.sub(r" +example: true\n", "", PRICES)).outputs()
    cells = ["owning", "task", "api", "takeaway"]
    assert [cell for cell in cells if "made-up examples" in html_of(shown[cell])] == cells
    assert [cell for cell in cells if "made-up examples" in html_of(own[cell])] == []


def test_without_a_rent_the_report_is_priced_by_owning(priced):
    text = text_of(priced(PRICES.replace("monthly_cost: 2800", "")).output("assumptions"))
    assert "$1,803 a month. That is the cost of owning it, by the prices file. These prices are made-up" in text


def test_the_takeaway_follows_the_apis_price(shown, priced):
    assert "cheaper than the API from 310,724 requests a month" in shown["takeaway"]
    cheap = priced(re.sub(r"put_price: [\d.]+", "put_price: 0.001", PRICES)).outputs()
    assert "The API is cheaper even if the GPUs are busy" in cheap["takeaway"]
    assert "never" in cheap["break-even"].html


def test_a_prices_file_needs_only_a_rent(priced):
    shown = priced(RENT_ONLY).outputs()
    assert all("Add <code>" in shown[cell] for cell in ("owning", "task", "api"))
    assert "API" not in shown["takeaway"]


def test_without_a_throughput_nothing_is_priced(node, monkeypatch):
    monkeypatch.chdir(node.root)
    node.write()
    shown = Notebook("economics", inferbook.run("experiments/x.yml", measure=False)).outputs()
    assert "No configuration on a known number of GPUs" in shown["takeaway"]
    assert "No configuration on GPUs has both" in shown["break-even"]


def test_staff_give_a_volume_a_utilization_and_a_cost(shown):
    row = shown["by-staff"].frame.set_index("users").loc[50]
    tokens = 50 * 30 * 176 * 1024
    assert row["million_tokens"] == pytest.approx(tokens / 1e6)
    assert row["cost"] == pytest.approx(1400 / tokens * 1e6)
    assert row["utilization"] == pytest.approx(tokens / 1455 / 2_592_000, rel=0.01)


def test_staff_who_exceed_the_peak_in_their_working_hours_get_more_gpus(shown):
    # 500 users ask for 4,267 tok/s, which over the whole month would be less than one GPU's 1,455.
    assert shown["by-staff"].frame.set_index("users").loc[500, "gpus"] == 3


def test_the_takeaway_gives_the_first_pages_cost(shipped, shown):
    first = Notebook("overview", shipped).output("choices").frame.iloc[0]
    assert f"{first['title']} in NVFP4 costs ${first['cost']:.2f} per 1M output tokens" in shown["takeaway"]


def test_the_highest_throughputs_never_splice_two_configurations(shown):
    figures = shown["headline-table"].frame.set_index(["title", "workload"])["mean"]
    # The 55,900 tok/s of its prefill are another configuration's, and so are the 17,100 of the dense model on one GPU.
    assert figures["Qwen3.6-35B-A3B"].to_dict() == {"concurrent-decode": 12000}
    assert figures["Qwen3.8-27B"].to_dict() == {"concurrent-decode": 4000, "prefill": 15700}


def test_a_throughput_that_may_be_inflated_wins_nothing_and_a_lowered_one_keeps_its_mark(node, monkeypatch):
    monkeypatch.chdir(node.root)
    node.write("cached", "storm", workloads=ONE)
    node.fault(cached="cached", storm="storm")
    node.run()
    shown = Notebook("economics", inferbook.run("experiments/x.yml", "results/local", measure=False)).outputs()
    assert shown["headline-table"].frame["model"].tolist() == ["storm"]
    assert re.search(r"\d†", shown["headline-table"].html)
    assert "† preemption storm" in shown["headline"].figure.axes[0].get_yticklabels()[0].get_text()
    assert shown["by-utilization"].frame["model"].tolist() == ["storm"]
    assert re.search(r"\d†", shown["takeaway"])
    assert "† cached prompts" in shown["by-workload"].html
    assert "† preemption storm" in " ".join(text.get_text() for text in shown["curves"].figure.legends[0].get_texts())
