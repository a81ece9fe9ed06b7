"""The shipped report in real Chromium."""

import csv
import re
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import browser
import pytest
from support import INFERBOOK, ROOT

from inferbook import project

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    project.init(root := tmp_path_factory.mktemp("shipped"))
    subprocess.run([*INFERBOOK, "book", "--no-measure"], cwd=root, check=True)
    return root / "_build/html"


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1366, "light")])
def test_every_page_works(html, width, theme):
    assert browser.faults(html, width=width, color_scheme=theme) == []


def test_the_check_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/sources.html").write_text(
        r"""<article><h1>Title</h1><section><h2>Empty</h2></section><p style="width: 500px">$\frac a b$ is nan</p>
        <a href="gone.html">a</a><a href="#nowhere">b</a><img src="gone.png"><div class="cell_input"></div>
        <section><h1>Topic</h1><div class="rerun"></div></section><a class="evidence published">published</a>
        <div class="sheet" style="width: 9px; overflow: auto">wide</div>
        <script>missing()</script><script src="http://127.0.0.1:9/x.js"></script></article>"""
    )
    found = "\n".join(browser.faults(tmp_path))
    kinds = ("sideways", "raw TeX", "Python value", "gone.html", "#nowhere", "no picture", "no alt text", "no CSV")
    kinds += ("shows code", "under: Empty", "takeaway", "missing is not", "console:", "9/x.js")
    kinds += ("off the screen", "has no link")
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


def test_a_figure_from_several_sources_is_two_clicks_from_each(html):
    with browser.tab() as (page, errors):
        page.goto((html / "notebooks/overview.html").as_uri())
        page.locator(".findings li", has_text="Speculative decoding helps").locator(".published").click()
        listed = page.locator(".cited")
        for source in ("Visual-Synthesizer/rtx6kpro", "jasl/vllm-ds4-sm120-harness", "local-inference-lab/rtx6kpro"):
            link = listed.locator("p", has_text=source).locator("a").first
            assert link.get_attribute("href").startswith(f"https://github.com/{source}/blob/")
        page.keyboard.press("Escape")
        listed.wait_for(state="detached")

        page.goto((html / "notebooks/hardware.html").as_uri())
        page.locator(".aside", has_text="which rating").locator(".published").first.click()
        listed.get_by_text("Running 8x").click()
        assert "By Jerry James" in page.inner_text(":target")
        assert errors == []


def test_every_address_of_the_first_release_leads_to_its_topic(html):
    with tarfile.open(ROOT / "tests/compat/282615d/project.tar.gz") as archive:
        names = re.findall(r"(?:file|root): (\S+)", archive.extractfile("./_toc.yml").read().decode())
    assert len(names) == 27
    with browser.tab() as (page, _):
        for name in names:
            page.goto((html / f"{name}.html").as_uri())
            page.locator("article.bd-article h1").first.wait_for(state="attached")
        page.goto((html / "notebooks/goodput.html").as_uri())
        page.wait_for_url("**/concurrency.html#topic-goodput")
        assert page.locator("h2", has_text="How many users can a server handle").bounding_box()["y"] < 400


def test_the_menu_names_the_topics(html):
    with browser.tab(width=1366) as (page, _):
        page.goto((html / "notebooks/overview.html").as_uri())
        menu = page.inner_text(".bd-sidebar-primary").lower()
    words = ("calculator", "goodput", "concurrency", "disaggregation", "claims", "glossary", "bibliography", "explorer")
    assert [word for word in words if word not in menu] == []


@pytest.fixture(scope="module")
def served(html):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=html)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("words", "chapter"),
    [("TTFT", "concurrency"), ("TPOT", "concurrency"), ("ITL", "glossary"), ("expert parallel", "glossary")],
)
def test_a_search_from_a_folder_finds_the_fields_words(html, words, chapter):
    with browser.tab() as (page, errors):
        page.goto(f"{(html / 'search.html').as_uri()}?q={words}")
        page.locator(f"#search-results a[href*='{chapter}.html']").first.wait_for()
        assert errors == []


def test_a_search_result_quotes_no_table(html, served):
    # This checkpoint is named in the tables of the chapter on quantization, and in none of its sentences.
    name = "cyankiwi"
    assert name in (html / "notebooks/quantization.html").read_text()
    with browser.tab(offline=False) as (page, _):
        page.goto(f"{served}/search.html?q={name}")
        quoted = page.locator("#search-results li:has(a[href*='quantization.html']) p.context").inner_text()
    assert "Quantization" in quoted
    assert name not in quoted


def test_a_printed_page_has_its_folded_tables_and_no_code(html):
    with browser.tab(width=1366) as (page, _):
        page.goto((html / "notebooks/qwen-moe.html").as_uri())
        table = page.locator("details", has_text="KV cache size of").locator("table")
        assert not table.is_visible()
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert table.is_visible()
        assert page.get_by_text("Show code").locator("visible=true").count() == 0
