"""The README and the manual."""

import re
import shutil
import subprocess

import pytest
import yaml
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return [link for link in re.findall(r'(?:\]\(|src=")([^)"]+)', text) if "://" not in link]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## plan: a `name`\n[a](#plan-a-name) [b](page.md#gone) [c](gone.md)\n```sh\n# gone\n```\n")
    assert [link for link in links(page) if not resolves(page, link)] == ["page.md#gone", "gone.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_index_lists_every_page():
    unlisted = {page.name for page in ROOT.glob("docs/*.md")} - set(links(ROOT / "docs/README.md"))
    assert unlisted == {"README.md"}


def test_the_commands_that_add_a_chapter_add_one_for_the_readers_experiment(tmp_path):
    shutil.copytree(ROOT / "src/inferbook/blank", tmp_path / "src/inferbook/blank")
    shutil.copy(ROOT / "_toc.yml", tmp_path)
    (tmp_path / "notebooks").mkdir()
    [commands] = re.findall(r"```sh\n([^`]*)make book ONLY=mine", (ROOT / "docs/experiments.md").read_text())
    subprocess.run(["bash", "-ec", commands], cwd=tmp_path, check=True)
    chapter = yaml.safe_load((tmp_path / "_toc.yml").read_text())["parts"][-1]["chapters"][-1]
    assert "experiments/mine.yml" in (tmp_path / f"{chapter['file']}.ipynb").read_text()
