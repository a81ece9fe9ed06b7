"""The shipped report in real Chromium."""

import csv
import subprocess

import browser
import pytest
from support import INFERBOOK

from inferbook import project

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    project.init(root := tmp_path_factory.mktemp("shipped"))
    subprocess.run([*INFERBOOK, "book", "--no-measure"], cwd=root, check=True)
    return root / "_build/html"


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
