"""The chapter on power caps."""

import pytest
from pictures import overlaps
from support import ONE, ROOT, text_of

from inferbook.analysis.results import load_experiments
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def tracked():
    return load_experiments(load_all(ROOT / "experiments/power.yml"), ROOT, None)


@pytest.fixture(scope="module")
def chapter(tracked):
    return Notebook("power", tracked)


def test_it_says_that_no_cap_was_measured(chapter):
    assert "No power cap was measured" in chapter.output("basis")


def test_the_articles_figures_are_quoted(chapter):
    claims = chapter.output("claims").frame.query("metric == 'tok_s_per_rated_w'")
    assert claims.set_index("variant")["mean"].to_dict() == {"450 W": 4.8, "600 W": 3.8}


def test_the_public_sweep_is_shown_in_ratios_to_its_highest_cap(chapter):
    kept = chapter.output("public-table").frame.set_index("power_cap_w")[["worst", "median", "best"]]
    assert kept.index.tolist() == list(range(200, 601, 50))
    assert kept.loc[600].tolist() == [1, 1, 1]
    assert kept.loc[300].round(2).tolist() == [0.60, 0.86, 1.00]


def test_the_public_sweep_has_its_caveats(chapter):
    assert "63 loads" in chapter.output("public-caveats")
    assert "prefix cache" in chapter.output("public-caveats")


@pytest.mark.parametrize(
    ("cap_w", "words"),
    [
        (450, "450 W cap kept 100% of the throughput at 600 W on the median load, and 83% on the worst"),
        (300, "300 W cap kept 86% of the throughput at 600 W on the median load, and 60% on the worst"),
        (333, "No source gives the throughput under a cap of 333 W"),
    ],
)
def test_the_takeaway_is_about_the_chosen_cap(tracked, cap_w, words):
    assert words in text_of(Notebook("power", tracked, cap_w=cap_w).output("takeaway"))


@pytest.mark.parametrize(
    "words",
    [
        "at a concurrency of 64, a 300 W cap is 23% slower than 600 W and takes 17% less energy per token",
        f"a token takes {(1002.06 / 1557.83) / (577.39 / 90.89):.0%} of the energy",  # the source's watts over tok/s
        "sums the watts of the host's three GPUs",
    ],
)
def test_the_takeaway_gives_the_energy_per_token_with_its_caveat(chapter, words):
    assert words in text_of(chapter.output("takeaway"))


def test_each_cap_is_set_against_the_highest(node, study):
    node.env |= {"FAKE_GPUS": "BBB", "CUDA_VISIBLE_DEVICES": "2,1,0"}
    node.write(workloads=ONE, matrix=[{"power_cap_w": [450, 300, 600], "layout": "tp2"}], repeats=2)
    node.run("--set-power-caps")
    notebook = Notebook("power", study())
    assert "3 of 3 configurations" in notebook.output("basis")
    at_300_w = notebook.output("table").frame.query("power_cap_w == 300").set_index("metric")
    speed = at_300_w.loc["tok_s"]
    assert speed["ratio"] == pytest.approx(0.93, abs=0.005)  # the fake GPU keeps 0.5 ** 0.1
    assert speed["ratio_low"] < speed["ratio"] < speed["ratio_high"]
    assert speed["idle_w"] == pytest.approx(100)
    assert at_300_w.loc["power_w", "mean"] == pytest.approx(510, abs=0.5)
    assert "at the highest cap: 97% under concurrent-decode" in text_of(notebook.output("takeaway"))
    assert overlaps(notebook.output("curves")) == []


def test_a_cap_whose_server_failed_is_listed_and_is_no_base(node, study):
    node.write(workloads=ONE, matrix=[{"power_cap_w": [450, 300]}])
    node.run("--set-power-caps")
    node.write(workloads=ONE, matrix=[{"power_cap_w": [450, 300, 600]}])
    node.fault(a="oom")
    node.run("--set-power-caps", code=1)
    notebook = Notebook("power", study())
    speeds = notebook.output("table").frame.query("metric == 'tok_s'").set_index("power_cap_w")
    assert speeds["ratio"].dropna().to_dict() == {300: speeds["mean"][300] / speeds["mean"][450]}
    assert notebook.output("failures").frame["power_cap_w"].tolist() == [600]


@pytest.mark.parametrize(
    ("flags", "state", "cap_w", "reason"),
    [
        ((), {}, 450, "needs --set-power-caps"),
        (("--set-power-caps",), {"not_root": 1}, 450, "needs root"),
        (("--set-power-caps",), {}, 250, "range of 300 to 600 W"),
    ],
)
def test_a_skipped_cap_says_what_it_needs(node, study, flags, state, cap_w, reason):
    node.set(**state)
    node.write(workloads=ONE, matrix=[{"power_cap_w": [cap_w]}])
    node.run(*flags)
    assert reason in Notebook("power", study()).output("matrix").frame["state"].item()
