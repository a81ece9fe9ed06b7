"""Every "published" mark leads to its source or to the bibliography, and inferred settings show as inferred."""

from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook, new_output
from support import ROOT, text_of

import inferbook
from inferbook import report
from inferbook.analysis.tables import provenance
from inferbook.book import source_links
from inferbook.book.contents import Chapter

POST = {"evidence": "published", "source": "“A post”", "link": None, "label": "BF16 TP2", "mean": 10.0}
FILE = POST | {"source": "a/b", "link": "https://example.org/file"}


def rows(*lines):
    return pd.DataFrame(lines)


def links(output, selector="a.published"):
    html = getattr(getattr(output, "caption", output), "html", output)
    return [link.get("href") for link in BeautifulSoup(html, "html.parser").select(selector)]


def chart(frame):
    return report.chart(report.subplots()[0], frame, "A chart")


@pytest.fixture(scope="module")
def shipped():
    return inferbook.load(ROOT)


@pytest.mark.parametrize(
    ("lines", "address"),
    [([POST], "#source-a-post"), ([FILE], "https://example.org/file"), ([POST, FILE], "#all-sources")],
)
@pytest.mark.parametrize(
    "draw",
    [
        chart,
        lambda frame: report.say("Text", frame),
        lambda frame: report.show(frame.drop(columns="evidence"), {"mean": ""}, evidence="published"),
        lambda frame: report.show(frame.drop(columns="evidence"), {"mean": ""}, evidence={"mean": "published"}),
    ],
)
def test_a_mark_for_several_figures_leads_to_their_one_source_or_to_the_bibliography(draw, lines, address):
    assert links(draw(rows(*lines))) == [address]


def test_each_row_of_a_table_leads_to_its_own_source():
    assert links(report.show(rows(POST, FILE), {"mean": ""})) == ["#source-a-post", "https://example.org/file"]


def test_a_table_with_one_mark_for_several_sources_lists_them():
    table = report.show(rows(POST, FILE), {"mean": ""}, evidence="published")
    assert links(table, "details a") == ["#source-a-post", "https://example.org/file"]


def test_a_mark_without_rows_leads_to_the_bibliography():
    assert links(report.say("Text", "published")) == ["#all-sources"]


def resolved(mark, entries):
    def notebook(html):
        return new_notebook(cells=[new_code_cell(outputs=[new_output("display_data", {"text/html": str(html)})])])

    executed = {Path("notebooks/a.ipynb"): notebook(mark), Path("more/c.ipynb"): notebook(entries)}
    chapters = [Chapter([Path("notebooks/a.ipynb")], None), Chapter([Path("more/b.md"), Path("more/c.ipynb")], None)]
    source_links.resolve(executed, chapters)
    return links(executed[Path("notebooks/a.ipynb")].cells[0].outputs[0].data["text/html"])


@pytest.mark.parametrize(
    ("entries", "address"),
    [
        ('<div id="all-sources"><li id="source-a-post">', "../more/b.html#source-a-post"),
        ('<div id="all-sources">', "../more/b.html#all-sources"),
        ("<p>No bibliography</p>", None),
    ],
)
def test_the_book_points_a_mark_at_the_page_of_its_bibliography_or_at_nothing(entries, address):
    assert resolved(report.say("Text", rows(POST)), entries) == [address]


def test_every_shipped_source_has_its_own_entry(shipped):
    listed = BeautifulSoup(report.bibliography(provenance.bibliography(shipped)).html, "html.parser")
    entries = [f"#{entry['id']}" for entry in listed.select("li")]
    one_each = shipped.summary.query("evidence == 'published'").drop_duplicates("source").assign(link=None)
    assert set(links(report.show(one_each, {"mean": ""}))) <= set(entries)
    assert len(entries) == len(set(entries))


def test_only_the_articles_lack_an_address_and_their_entries_say_so(shipped):
    listed = BeautifulSoup(report.bibliography(provenance.bibliography(shipped)).html, "html.parser")
    without = [text_of(str(entry)) for entry in listed.select("li") if not entry.a]
    assert ["Its web address is unknown to us" in text for text in without] == [True] * 4
    assert "By Jerry James. 31 August 2026." in without[-1]


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda frame: report.show(frame, {"label": "", "mean": ""}), "BF16 TP2 inferred: quantization"),
        (lambda frame: report.say("Text", frame.iloc[0]), "(inferred: quantization)"),
        (lambda frame: chart(frame).caption, "not stated by the source: quantization (BF16 TP2)"),
    ],
)
def test_an_inferred_setting_shows_as_inferred(draw, words):
    assert words in text_of(draw(rows(POST | {"inferred": "quantization"})))


def test_a_setting_that_is_inferred_for_one_figure_of_a_line_shows_beneath_that_figure():
    frame = rows(POST | {"workload": "a"}, POST | {"workload": "b", "mean": 20.0, "inferred": "parallelism"})
    assert " 10 20 inferred: parallelism" in text_of(report.show(frame, {"label": ""}, across="workload"))


def test_the_inferred_absence_of_speculative_decoding_does_not_read_as_its_presence():
    frame = rows(POST | {"inferred": "speculative decoding", "speculative": "none"})
    assert "inferred: no speculative decoding" in text_of(report.show(frame, {"label": ""}))


def test_a_kv_cache_size_has_the_context_that_its_article_states(shipped):
    sizes = shipped.summary.query("dataset == 'figures' and metric == 'kv_tokens'").dropna(subset="context")
    assert dict(zip(sizes["mean"], sizes["context"], strict=True)) == dict.fromkeys(
        [1_700_000, 1_840_000, 2_300_000, 17_800_000], 262_144
    )
