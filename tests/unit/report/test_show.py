"""Tables, charts and sentences: their evidence marks, their CSV, and that users' text stays text."""

import csv

import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from pictures import overlaps
from support import text_of

from inferbook import report
from inferbook.errors import InputError
from inferbook.mathml import render

HOSTILE = "=cmd()<script>alert(1)</script>"


def summary_rows(**changes):
    row = {"deployment": "d", "evidence": "measured", "label": "FP8", "workload": "w", "mean": 1000.0}
    return pd.DataFrame([row | {"low": 950.0, "high": 1050.0, "count": 3} | changes])


def downloaded(table):
    return list(csv.DictReader(table._repr_mimebundle_()["text/csv"].splitlines()))


def test_figures_without_a_kind_of_evidence_are_refused():
    with pytest.raises(InputError, match="measured, published or predicted"):
        report.show(pd.DataFrame({"tok_s": [1.5]}))


def test_a_misspelt_kind_of_evidence_is_refused():
    with pytest.raises(InputError, match="Did you mean 'predicted'"):
        report.show(pd.DataFrame({"tok_s": [1.5]}), evidence="predictd")


def test_the_evidence_column_is_shown_even_if_it_is_not_asked_for():
    assert "measured" in text_of(report.show(summary_rows(), {"mean": "Throughput"}).html)


def test_a_misspelt_column_is_refused():
    with pytest.raises(InputError, match="Did you mean 'label'"):
        report.show(summary_rows(), {"lable": "Configuration"})


@pytest.mark.parametrize(
    ("changes", "cell"),
    [
        ({}, "1,000 ±5.0%"),
        ({"restarts": True}, "1,000 ±5.0% R"),
        ({"low": np.nan, "high": np.nan, "count": 1}, "1,000 one run"),
        ({"warnings": "throttled"}, "1,000† ±5.0%"),
        ({"failed_fraction": 0.25}, "1,000 25% lost"),
        ({"failed_fraction": 1.0, "mean": np.nan}, "– failed"),
        ({"evidence": "published", "approximate": True, "high": np.nan}, "≈1,000"),
        ({"evidence": "predicted"}, "1,000 950 to 1,050"),
    ],
)
def test_a_mean_carries_its_marks(changes, cell):
    html = report.show(summary_rows(**changes), {"label": ""}, across="workload").html
    assert text_of(html.partition('<td class="n">')[2].partition("</td>")[0]) == cell


def test_two_rows_never_share_a_cell():
    with pytest.raises(InputError, match="would share a cell"):
        report.show(pd.concat([summary_rows(), summary_rows(mean=5.0)]), {"label": ""}, across="workload")


def test_a_published_row_links_to_its_source():
    row = summary_rows(evidence="published", source="a post", link="https://example.org/post")
    assert 'href="https://example.org/post"' in report.show(row, {"mean": ""}).html


def test_the_csv_has_full_precision():
    [row] = downloaded(report.show(summary_rows(mean=1234.56789012345), {"mean": "Throughput"}))
    assert float(row["mean"]) == 1234.56789012345


def test_a_named_index_is_part_of_the_table():
    grouped = summary_rows().groupby(["evidence", "label"])[["mean"]].max()
    assert downloaded(report.show(grouped)) == [{"evidence": "measured", "label": "FP8", "mean": "1000.0"}]


def test_text_is_no_formula_in_the_csv():
    assert downloaded(report.show(summary_rows(label=HOSTILE)))[0]["label"] == f"'{HOSTILE}"


@pytest.mark.parametrize(
    "shown",
    [
        lambda: report.show(summary_rows(label=HOSTILE, title=HOSTILE), by="title", caption=HOSTILE).html,
        lambda: report.show(summary_rows(workload=HOSTILE), {"label": HOSTILE}, across="workload").html,
        lambda: report.say(HOSTILE, lead=HOSTILE, note=f"`{HOSTILE}`"),
        lambda: report.takeaway(HOSTILE, [HOSTILE]),
    ],
)
def test_text_is_no_markup_in_a_page(shown):
    assert "<script" not in shown()
    assert "&lt;script" in shown()


def test_an_empty_frame_gives_the_sentence():
    assert text_of(report.show(summary_rows()[:0], empty="Nothing yet.")) == "Nothing yet."


def test_labels_of_crowded_points_do_not_overlap():
    points = pd.DataFrame({"x": np.linspace(50, 52, 8), "y": 50.0, "text": [f"configuration {n}" for n in range(8)]})
    figure, axes = report.subplots()
    sns.scatterplot(points, x="x", y="y", ax=axes).set(xlim=(0, 100), ylim=(0, 100))
    report.label_points(axes, points, "x", "y", "text")
    assert overlaps(report.chart(figure, points, "Points", evidence="predicted")) == []


@pytest.mark.parametrize(("last", "kept"), [(8, range(9)), (8_000_000, range(0, 9, 3))])
def test_only_crowded_axes_lose_ticks(last, kept):
    figure, panels = report.subplots(1, 2, height=2)
    ticks = np.linspace(0, last, 9)
    for axes in panels:
        axes.set_xticks(ticks)
    report.chart(figure, summary_rows(), "Two panels")
    assert [list(axes.get_xticks()) for axes in panels] == [list(ticks[kept])] * 2


@pytest.mark.parametrize(("amount", "text"), [(0.0069, "$0.0069"), (0.27, "$0.27"), (4.5, "$4.50"), (2800, "$2,800")])
def test_money(amount, text):
    assert report.money(amount) == text


def test_bad_tex_is_an_error():
    assert "<mfrac>" in render(r"\frac{a}{b}", block=False)
    with pytest.raises(Exception, match="cannot be rendered"):
        render(r"\frak_{a}\nosuch{b}", block=False)
