"""The fit of the speed model: its points, its errors on sources left out, its intervals and its file."""

import json
from dataclasses import astuple, replace

import pytest
from support import ROOT

from inferbook.analysis import speed_points
from inferbook.errors import InputError
from inferbook.sizing.speed import accuracy, fit, fitting, intervals, points
from inferbook.sizing.speed.points import Residual
from inferbook.sizing.speed.prediction import predict
from inferbook.sizing.speed.waves import FIGURES, speeds

PUBLISHED = ROOT / "results/published"
FIT = fit.load(fit.SHIPPED)
COLUMNS = "model,weights,card,tp,copies,input_len,output_len,concurrency,output_tok_s,mean_ttft_ms,source"
MTP_COLUMNS = f"{COLUMNS},speculative,draft_tokens,acceptance_length"
FIRST_RELEASE = {
    **{"bandwidth_share": 1.0, "bandwidth_falloff": 0.4649, "compute_share": 0.5994, "compute_falloff": 0.2949},
    **{"expert_share": 0.3094, "fp8_cache_share": 0.5455, "layer_us": 44.51, "routing_us": 38.07},
    **{"sequence_us": 36.57, "pcie_hop_us": 11.98, "pcie_share": 0.2236, "pipeline_overlap": 0.6512},
    "imbalance": 1.715,
}


@pytest.fixture(scope="module")
def table():
    return speed_points.read(PUBLISHED).points


@pytest.fixture(scope="module")
def residuals(table):
    return fitting.judged(table, FIT)


def read(folder, *lines):
    (folder / "mine.csv").write_text("\n".join(lines))
    return speed_points.read(folder / "mine.csv")


def stored(folder, data):
    (folder / fit.NAME).write_text(json.dumps(data))
    return fit.load(folder / fit.NAME)


@pytest.mark.parametrize(("figure", "target"), [("output_tok_s", 0.15), ("tpot_ms", 0.15), ("ttft_ms", 0.25)])
def test_the_median_error_on_sources_left_out(residuals, figure, target):
    assert accuracy.by_subset(residuals[figure])["all"].median <= target


@pytest.mark.parametrize("figure", FIGURES)
def test_the_80_percent_interval_holds_70_to_90_percent_of_sources_left_out(residuals, figure):
    assert 0.7 <= accuracy.by_subset(residuals[figure])["all"].coverage <= 0.9


@pytest.mark.parametrize("left_out", [None, "loswald/rtxpro6000-bench"])
def test_the_shipped_fit_is_what_the_tables_give(table, left_out):
    """After a change to the model, its points or the catalogue, run `make fit`."""
    again = fitting.constants([point for point in table if point.source != left_out])
    assert astuple(again) == pytest.approx(astuple(FIT.without[left_out] if left_out else FIT.constants), rel=0.02)


@pytest.mark.parametrize("figure", FIGURES)
def test_the_shipped_intervals_are_what_the_tables_give(residuals, figure):
    shipped = {group: pytest.approx(ends, rel=0.01) for group, ends in FIT.intervals[figure].items()}
    assert intervals.factors(residuals[figure]) == shipped


@pytest.mark.parametrize("figure", FIGURES)
def test_a_residual_is_what_predict_gives_without_its_source(residuals, figure):
    some = residuals[figure][::25]
    expected = [getattr(speeds(one.point.case, FIT.without[one.point.source]), figure) for one in some]
    assert [one.predicted for one in some] == pytest.approx(expected)


def test_many_points_of_one_deployment_count_as_one(table):
    assert points.weights([table[0]] * 4 + [table[-1]]) == [0.25] * 4 + [1]


def test_a_large_source_counts_as_five_deployments(table):
    assert sum(
        points.weights([point for point in table if point.source == "ai-dynamo/aiconfigurator"])
    ) == pytest.approx(5)


def test_a_quantile_follows_the_weights():
    assert points.quantile([1, 2, 3, 4, 9], [0.25] * 4 + [1], 0.6) == 9


def test_a_source_is_judged_by_an_interval_that_it_did_not_widen(table):
    found = [Residual(table[0], fold, ("single",), 1, seen, 1) for fold, seen in zip("abc", (1, 1, 5), strict=True)]
    assert intervals.inside(found) == [True, True, False]


def test_an_interval_spans_those_of_its_groups():
    known = {"all": [0.7, 1.3], "single": [0.9, 1.4], "split": [0.8, 1.1]}
    assert intervals.ends(known, ["single", "split"]) == (0.8, 1.4)


def test_a_table_with_the_first_releases_columns_is_read(tmp_path):
    [point] = read(tmp_path, COLUMNS, "qwen3-32b,fp8,h200,2,4,100,50,8,900,250,mine").points
    assert (point.case.card.id, point.case.serving.tp, point.case.serving.dp) == ("h200", 2, 4)
    assert point.published == {"output_tok_s": 900, "ttft_ms": 250}


def test_an_acceptance_length_becomes_the_rate_that_gives_it(tmp_path):
    [point] = read(tmp_path, MTP_COLUMNS, "qwen3.8-27b,fp8,h200,1,1,100,50,8,900,250,mine,mtp,2,1.75").points
    assert point.case.acceptance == pytest.approx(0.5)


def test_a_run_with_speculative_decoding_needs_its_acceptance(tmp_path):
    with pytest.raises(InputError, match=r"mine.csv:2: .* an acceptance length or rate"):
        read(tmp_path, MTP_COLUMNS, "qwen3.8-27b,fp8,h200,1,1,100,50,8,900,250,mine,mtp,2,")


def test_a_line_for_the_chapters_that_cannot_be_predicted_is_counted(tmp_path):
    found = read(tmp_path, f"{COLUMNS},use", "qwen3-32b,gguf-q4,h200,1,1,100,50,8,900,250,mine,caution")
    assert (found.points, found.skipped) == ([], {"GGUF quantizations are not modelled.": 1})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("qwen3-32b,,h200,1,1,100,50,8,900,250,mine", "`quantization` is missing"),
        ("qwen3-32b,fp8,h200,1,1,100,50,8,,,mine", "there is no figure"),
        ("qwen3-32b,fp8,h200,1,1,100,50,8,0,250,mine", "output_tok_s: 0.0 is not valid"),
        ("qwen3-32b,fp8,h200,1,1,100,50,8,fast,250,mine", "output_tok_s.*fast"),
        ("qwen3-32b,fp8,h200,1,1,100,50,8,nan,250,mine", "output_tok_s"),
        ("qwen3-32b,fp8,h200,1,1,1.997,50,8,900,250,mine", "input_len.*1.997"),
        ("qwen3-32b,fp8,h200,1,1,100,50,,900,250,mine", "`concurrency` is missing"),
        ("qwen3-32b,fp7,h200,1,1,100,50,8,900,250,mine", "`quantization` or `kv_dtype` is not a known"),
        ("qwen3-32b,fp8,h900,1,1,100,50,8,900,250,mine", "The GPU 'h900' is not in the catalogue"),
        ("deepseek-r1,fp8,h200,1,1,100,50,8,900,250,mine", "DeepSeek-R1 in fp8 does not fit"),
    ],
)
def test_a_line_that_is_no_point_is_refused_with_its_place(tmp_path, line, words):
    with pytest.raises(InputError, match=f"mine.csv:2: .*{words}"):
        read(tmp_path, COLUMNS, line)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 3}, "has format 3"),
        ({"constants": {"layer_us": -1}}, "is not a fit"),
        ({"intervals": {}}, "is not a fit"),
        ({"format": 1}, "is not a fit"),
    ],
)
def test_a_fit_that_cannot_be_used_is_refused(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        stored(tmp_path, json.loads(FIT.as_text()) | change)


def test_what_a_fit_of_the_first_release_learned_carries_over(tmp_path):
    theirs = stored(tmp_path, {"format": 1, "constants": FIRST_RELEASE | {"bandwidth_share": 0.5}})
    halved = replace(FIT.constants, bandwidth_share=FIT.constants.bandwidth_share / 2)
    assert astuple(theirs.constants) == pytest.approx(astuple(halved))


def test_a_fit_of_the_first_release_asks_for_a_refit(tmp_path, table):
    theirs = stored(tmp_path, {"format": 1, "constants": FIRST_RELEASE})
    assert "Run `inferbook refit`" in " ".join(predict(table[0].case, theirs).warnings())
