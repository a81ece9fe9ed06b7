"""How `_toc.yml`, notebooks and Markdown files become the book's pages."""

import nbformat
import pytest
import yaml
from nbformat.v4 import new_markdown_cell, new_notebook

from inferbook.book.chapters import Chapters
from inferbook.book.contents import Contents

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
        "# Both\n\n- [](#topic-a)\n- [](#topic-b)",
        "(topic-a)=\n## A\n\n### Part",
        "(topic-b)=\n## B\n\n```sh\n# a comment\n```",
    ]


def test_sections_keep_their_own_pages_unless_the_book_asks(tmp_path):
    toc = {key: value for key, value in TOC.items() if key != "meta"}
    write(tmp_path, toc)
    assert [len(chapter.files) for chapter in Contents(tmp_path).chapters] == [1, 1, 1]
    assert Contents(tmp_path).for_sphinx == toc


@pytest.mark.parametrize(
    ("link", "becomes"),
    [
        ("[x](../book/b.md)", "[x](#topic-b)"),
        ("[the method](method.ipynb)", "the method"),
        ("[x](mistyped.ipynb)", "[x](mistyped.ipynb)"),
    ],
)
def test_a_link_follows_its_chapter(tmp_path, link, becomes):
    write(tmp_path, start=link)
    assert prose(tmp_path, "start") == [becomes]


def test_a_link_from_a_section_in_another_folder_starts_at_its_page(tmp_path):
    write(tmp_path, b="[x](../notebooks/start.ipynb)")
    assert prose(tmp_path, "a")[-1] == "(topic-b)=\n[x](start.ipynb)"


def test_a_sections_address_leads_to_its_place(tmp_path):
    write(tmp_path)
    Chapters(tmp_path, Contents(tmp_path).chapters).write_redirects(tmp_path / "html")
    assert 'content="0; url=../notebooks/a.html#topic-b"' in (tmp_path / "html/book/b.html").read_text()
