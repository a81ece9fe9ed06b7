"""How `_toc.yml`, notebooks and Markdown files become the book's pages."""

from pathlib import Path

import nbformat
import pytest
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from support import ROOT

from inferbook.book.chapters import Chapters
from inferbook.book.contents import Contents
from inferbook.book.pages import Pages, rerun_command
from inferbook.spec.experiment import load_all

TOC = {
    "format": "jb-book",
    "root": "notebooks/start",
    "meta": {"join_sections": True},
    "chapters": [{"file": "notebooks/a", "title": "Both", "sections": [{"file": "book/b"}]}],
}


def write(root, toc=TOC, start="# Start", b="# B"):
    (root / "notebooks").mkdir()
    (root / "book").mkdir()
    (root / "_toc.yml").write_text(yaml.safe_dump(toc, sort_keys=False))
    (root / "book/b.md").write_text(b)
    for name, text in (("start", start), ("a", "# A\n\n## Part")):
        nbformat.write(new_notebook(cells=[new_markdown_cell(text)]), root / f"notebooks/{name}.ipynb")


def prose(root, name):
    contents = Contents(root)
    executed = {file: nbformat.read(root / file, 4) for file in contents.notebooks}
    Chapters(root, contents.chapters).write(executed, root / "source")
    return [cell.source for cell in nbformat.read(root / f"source/notebooks/{name}.ipynb", 4).cells]


def test_sections_are_joined_under_the_title_and_only_headings_move_down(tmp_path):
    write(tmp_path, b="# B\n\n```sh\n# a comment\n```")
    assert prose(tmp_path, "a") == [
        "# Both\n\n- [](#a)\n- [](#b)",
        "(a)=\n## A\n\n### Part",
        "(b)=\n## B\n\n```sh\n# a comment\n```",
    ]


def test_sections_keep_their_own_pages_unless_the_book_asks(tmp_path):
    toc = {key: value for key, value in TOC.items() if key != "meta"}
    write(tmp_path, toc)
    assert [len(chapter.files) for chapter in Contents(tmp_path).chapters] == [1, 1, 1]
    assert Contents(tmp_path).for_sphinx == toc


@pytest.mark.parametrize(
    ("link", "becomes"),
    [
        ("[x](../book/b.md)", "[x](#b)"),
        ("[the method](method.ipynb)", "the method"),
        ("[x](mistyped.ipynb)", "[x](mistyped.ipynb)"),
    ],
)
def test_a_link_follows_its_chapter(tmp_path, link, becomes):
    write(tmp_path, start=link)
    assert prose(tmp_path, "start") == [becomes]


def test_a_link_from_a_section_in_another_folder_starts_at_its_page(tmp_path):
    write(tmp_path, b="[x](../notebooks/start.ipynb)")
    assert prose(tmp_path, "a")[-1] == "(b)=\n[x](start.ipynb)"


def test_a_sections_address_leads_to_its_place(tmp_path):
    write(tmp_path)
    Chapters(tmp_path, Contents(tmp_path).chapters).write_redirects(tmp_path / "html")
    assert 'content="0; url=../notebooks/a.html#b"' in (tmp_path / "html/book/b.html").read_text()


def test_the_takeaway_comes_first_with_the_code_that_computes_it(tmp_path):
    write(tmp_path)
    shown = [new_output("display_data", {"text/html": "<p>shown</p>"})]
    cells = [
        new_markdown_cell("# A"),
        new_code_cell("table", outputs=shown),
        new_code_cell("findings = 1"),
        new_code_cell("takeaway", outputs=shown, metadata={"tags": ["show-first"]}),
    ]
    executed, name = new_notebook(cells=cells), Path("notebooks/a.ipynb")
    Pages(tmp_path, tmp_path / "downloads").prepare(name, name, executed, [])
    assert [cell.source for cell in executed.cells[:-1]] == ["# A", "findings = 1\n\ntakeaway", "table"]


@pytest.mark.parametrize(
    ("file", "make", "command"),
    [
        ("goodput", True, "make book ONLY=goodput FRESH=1"),
        ("power", True, "make book ONLY=power FRESH=1 CAPS=1"),
        ("power", False, "inferbook book --only power --fresh --set-power-caps"),
    ],
)
def test_the_command_that_reruns_an_experiment(file, make, command):
    assert rerun_command(load_all(ROOT / f"experiments/{file}.yml"), make) == command
