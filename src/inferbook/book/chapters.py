"""Join notebooks and Markdown files into the book's pages, and keep links and old addresses working."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import nbformat
from markdown_it import MarkdownIt
from nbformat import NotebookNode

from inferbook import project
from inferbook.book.contents import Chapter
from inferbook.book.markup import render
from inferbook.store.files import write_file

_LINK = re.compile(r"\[(?P<text>[^\[\]]*)\]\((?P<target>[\w./-]+\.(?:ipynb|md))\)")


class Chapters:
    """Writes the pages that Jupyter Book reads."""

    def __init__(self, root: Path, chapters: Sequence[Chapter]) -> None:
        self._root = root
        self._chapters = chapters
        self._chapter_of = {file: chapter for chapter in chapters for file in chapter.files}

    def write(self, executed: Mapping[Path, NotebookNode], source: Path) -> None:
        """Write each chapter into `source`, from its executed notebooks and its Markdown files."""
        for chapter in self._chapters:
            parts = {file: executed.get(file) or self._as_notebook(file) for file in chapter.files}
            for file, part in parts.items():
                for cell in _prose(part):
                    cell.source = self._relinked(cell.source, file)
            first = chapter.files[0]
            (source / first).unlink(missing_ok=True)
            if len(parts) > 1:
                write_file(source / first.with_suffix(".ipynb"), nbformat.writes(_joined(chapter, parts)).encode())
            elif first.suffix == ".md":
                write_file(source / first, parts[first].cells[0].source.encode())
            else:
                write_file(source / first, nbformat.writes(parts[first]).encode())

    def write_redirects(self, html: Path) -> None:
        """Give each joined section a page at its own address, which leads to its place in the chapter."""
        for chapter in self._chapters:
            for file in chapter.files[1:]:
                page = os.path.relpath(chapter.files[0].with_suffix(".html"), file.parent)
                redirect = render("redirect", address=f"{quote(page)}#{_anchor(file)}", title=chapter.title or "")
                write_file(html / file.with_suffix(".html"), redirect.encode())

    def _as_notebook(self, file: Path) -> NotebookNode:
        text = project.read_text(self._root / file)
        notebook: NotebookNode = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])
        return notebook

    def _relinked(self, text: str, file: Path) -> str:
        """Point links at joined sections. A link to a chapter that this book leaves out becomes plain text."""

        def relink(link: re.Match[str]) -> str:
            target = Path(os.path.normpath(file.parent / link["target"]))
            chapter = self._chapter_of.get(target)
            if chapter is None:
                left_out = any((folder / target).is_file() for folder in (self._root, project.TEMPLATE))
                return link["text"] if left_out else link[0]  # Jupyter Book reports a mistyped one
            if len(chapter.files) > 1:
                return f"[{link['text']}](#{_anchor(target)})"
            return f"[{link['text']}]({os.path.relpath(target, self._chapter_of[file].files[0].parent)})"

        return _LINK.sub(relink, text)


def _anchor(file: Path) -> str:
    """Without the prefix, MyST could not tell a chapter's first section from the chapter's file."""
    return "topic-" + re.sub(r"[^a-z0-9]+", "-", file.stem.lower()).strip("-")


def _prose(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "markdown"]


def _joined(chapter: Chapter, parts: Mapping[Path, NotebookNode]) -> NotebookNode:
    """Return one notebook: the chapter's title, a list of its parts, and each part with its headings a level down."""
    entries = "\n".join(f"- [](#{_anchor(file)})" for file in parts)
    cells = [nbformat.v4.new_markdown_cell(f"# {chapter.title or chapter.files[0].stem}\n\n{entries}")]
    for file, part in parts.items():
        for cell in _prose(part):
            cell.source = _demoted(cell.source)
        for cell in _prose(part)[:1]:
            cell.source = f"({_anchor(file)})=\n{cell.source}"
        cells += part.cells
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    metadata = next((part.metadata for part in parts.values() if part.metadata), NotebookNode())
    joined: NotebookNode = nbformat.v4.new_notebook(metadata=metadata)
    joined.cells = cells
    return joined


def _demoted(text: str) -> str:
    lines = text.split("\n")
    for token in MarkdownIt().parse(text):
        if token.type == "heading_open" and token.map and token.markup.startswith("#"):
            lines[token.map[0]] = lines[token.map[0]].replace("#", "##", 1)
    return "\n".join(lines)
