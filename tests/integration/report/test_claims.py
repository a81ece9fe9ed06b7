"""The chapter on the articles' claims."""

import re

import pytest
from support import ROOT

import inferbook
from inferbook.errors import InputError
from inferbook.report.shipped import Notebook
from inferbook.store import published

HOLDS, FAILS, UNCHECKED = "✓ reproduces", "✗ does not reproduce", "? cannot be checked"
HEAD = "source,section,claim,value,unit,check,given\n"
THREE = "two-cards,A,Right,2,×,ratio,a=4 b=2\ntwo-cards,A,Wrong,2.2,×,ratio,a=4 b=2\ntwo-cards,A,Open,1,×,,\n"
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def shipped():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return Notebook("claims", inferbook.run("experiments", measure=False)).outputs()


@pytest.fixture(scope="module")
def claims(shipped):
    tables = [shipped[source].frame for source in ("two-cards", "4090s", "four-cards", "eight-cards")]
    return [claim for table in tables for claim in table.itertuples()]


@pytest.fixture
def chapter(node, monkeypatch):
    monkeypatch.chdir(node.root)

    def of(lines=None, **parameters):
        if lines is not None:
            (node.root / "results/published/claims.csv").write_text(HEAD + lines)
        return Notebook("claims", inferbook.run("experiments/gemma.yml", "results/local", measure=False), **parameters)

    return of


@pytest.mark.parametrize(
    ("words", "ours", "verdict"),
    [
        ("27B: cost of 1M output tokens at full", 2800 / 4000 / 2.592, HOLDS),
        ("at 16 tok/s", 2800 / 16 / 2.592, FAILS),
        ("NVFP4, TP2: concurrent requests of 32K", 61, FAILS),
        ("FP8, TP4: concurrent requests of 8K", 105, HOLDS),
        ("27B FP8, one GPU: concurrent requests of 4K", 206, FAILS),
        ("DFlash: output speed for one user", float("nan"), UNCHECKED),
    ],
)
def test_known_verdicts(claims, words, ours, verdict):
    [claim] = [claim for claim in claims if words in claim.claim and "FP8 KV cache" not in claim.claim]
    assert (claim.ours, claim.verdict) == (pytest.approx(ours, nan_ok=True), verdict)


def test_a_claim_that_does_not_reproduce_states_our_assumptions_and_another_reading(claims):
    doubted = [claim for claim in claims if claim.verdict == FAILS]
    assert len(doubted) == 7
    assert all(claim.assumed and claim.ours_otherwise > 0 for claim in doubted)


def test_the_claims_that_fail_are_listed_together_with_the_largest_difference_first(shipped, claims):
    listed = shipped["failing"].frame
    assert set(listed["claim"]) == {claim.claim for claim in claims if claim.verdict == FAILS}
    assert listed["error"].abs().is_monotonic_decreasing


def test_the_chart_draws_our_difference_from_each_claim_that_fails(shipped):
    ours = shipped["failing-chart"].figure.axes[0].lines[0]
    assert list(ours.get_xdata()) == pytest.approx(list(100 * shipped["failing"].frame["error"]))


def test_a_claim_that_is_computed_for_a_model_names_it():
    for claim in published.claims(ROOT / "results/published"):
        for name in re.findall(r"model=(\S+)", claim.given):
            assert name.split("-")[0] in f"{claim.claim} {claim.assumed}".lower(), claim


def test_the_cost_for_one_user_names_its_model(claims):
    [claim] = [claim for claim in claims if (claim.theirs, claim.unit) == (6, "$")]
    assert claim.claim.startswith("Qwen3.8-27B")


def test_the_summary_counts_each_articles_verdicts(shipped):
    counts = shipped["summary"].frame.drop(columns="Article")
    assert counts.to_numpy().tolist() == [[15, 6, 2], [4, 0, 2], [8, 0, 0], [4, 1, 1]]


def test_the_verdict_is_computed(chapter):
    takeaway = chapter(THREE).output("takeaway")
    assert "Of 3 claims, 1 reproduce, 1 do not under our assumptions, and 1 cannot" in takeaway


def test_a_wider_tolerance_lets_more_claims_reproduce(chapter):
    assert chapter(THREE, tolerance=0.1).output("two-cards").frame["verdict"].tolist() == [HOLDS, HOLDS, UNCHECKED]


def test_a_project_may_have_no_claims(chapter):
    assert "Of 0 claims" in chapter("").output("takeaway")


@pytest.mark.parametrize(
    ("check", "message"),
    [("ration,a=1 b=2", "Did you mean 'ratio'"), ("ratio,a=1", "lacks an input"), ("ratio,a=1 b=0", "lacks an input")],
)
def test_a_wrong_line_is_named(chapter, check, message):
    with pytest.raises(InputError, match=message):
        chapter(f"two-cards,A,B,2,×,{check}\n").outputs()


def test_without_runs_the_measurements_stay_unchecked(shipped):
    assert "We have not checked the 41 throughputs" in shipped["measured"]


def test_a_measurement_is_set_against_the_published_figure_of_its_own_configuration(node, chapter):
    node.cli("run", "experiments/gemma.yml", "--only", "gemma4-31b/bf16/tp2")
    shown = chapter().outputs()
    [pair] = shown["measured"].frame.itertuples()
    assert (pair.workload, pair.published, pair.label) == ("concurrent-decode", 1935, "BF16 TP2")
    assert pair.difference == pytest.approx(pair.mean / 1935 - 1)
    assert "over 1 throughput" in shown["takeaway"]


def test_a_published_failure_is_set_against_a_run_that_lost_nothing(node, chapter):
    node.cli("run", "experiments/gemma.yml", "--only", "gemma4-31b/bf16/1gpu")
    [pair] = chapter().output("lost-requests").frame.itertuples()
    assert (pair.workload, pair.published, pair.mean) == ("concurrent-decode", 0.36, 0)
