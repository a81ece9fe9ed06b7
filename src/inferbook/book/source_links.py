"""Point each "published" mark without an address of its own at the bibliography, wherever this book has it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from nbformat import NotebookNode

from inferbook.book.contents import Chapter

_WHOLE_LIST = "all-sources"
# The ids of `report.marks.anchor`. In users' text the quotation marks are escaped, so it never matches.
_ID = rf"(?P<id>source-[\w-]*|{_WHOLE_LIST})"
_ENTRY = re.compile(rf' id="{_ID}"')
_LINK = re.compile(rf' href="#{_ID}"')


def resolve(executed: Mapping[Path, NotebookNode], chapters: list[Chapter]) -> None:
    """Change the links in the outputs of the executed notebooks. In a book without a bibliography they are removed."""
    outputs = [
        (chapter.files[0].with_suffix(".html"), output)
        for chapter in chapters
        for file in chapter.files
        if file in executed
        for output in html_outputs(executed[file])
    ]
    pages = {name: page for page, output in outputs for name in _ENTRY.findall(output["text/html"])}
    for page, output in outputs:
        output["text/html"] = _relinked(output["text/html"], page, pages)


def html_outputs(notebook: NotebookNode) -> Iterator[dict[str, str]]:
    """Yield the formats of each output that has HTML."""
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if "text/html" in output.get("data", {}):
                yield output["data"]


def _relinked(html: str, page: Path, pages: Mapping[str, Path]) -> str:
    def address(link: re.Match[str]) -> str:
        name = link["id"] if link["id"] in pages else _WHOLE_LIST
        if name not in pages:
            return ""
        return f' href="{quote(os.path.relpath(pages[name], page.parent))}#{name}"'

    return _LINK.sub(address, html)
