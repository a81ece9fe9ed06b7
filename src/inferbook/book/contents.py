"""A project's `_toc.yml`: which files make up each page of the book."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inferbook.spec.yamlfile import YamlFile


@dataclass(frozen=True)
class Chapter:
    """One page of the book. It has the address of its first file."""

    files: list[Path]  # notebooks and Markdown files, as paths within the project
    title: str | None  # in the menu


class Contents:
    """The chapters of a book. With `meta: {join_sections: true}`, a chapter's sections stand on its own page."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._toc = YamlFile(root / "_toc.yml")
        self.for_sphinx = copy.deepcopy(self._toc.data)  # without the sections that were joined
        meta = self.for_sphinx.get("meta") if isinstance(self.for_sphinx, dict) else None
        self._joins = isinstance(meta, dict) and bool(meta.get("join_sections"))
        self.chapters = list(self._chapters(self.for_sphinx))
        self.notebooks = [file for chapter in self.chapters for file in chapter.files if file.suffix == ".ipynb"]

    def _chapters(self, entry: Any) -> Iterator[Chapter]:
        if isinstance(entry, list):
            for item in entry:
                yield from self._chapters(item)
        elif isinstance(entry, dict):
            name = entry.get("root") or entry.get("file")
            if name:
                files = [self._file(str(name))]
                if self._joins and "file" in entry:
                    files += [file for section in self._chapters(entry.pop("sections", [])) for file in section.files]
                yield Chapter(files, entry.get("title"))
            yield from self._chapters(list(entry.values()))

    def _file(self, name: str) -> Path:
        stem = name.removesuffix(".ipynb").removesuffix(".md")
        notebook = Path(f"{stem}.ipynb")
        file = notebook if (self._root / notebook).is_file() else Path(f"{stem}.md")
        if not (self._root / file).is_file():
            self._toc.fail((), f"there is no {stem}.ipynb or {stem}.md. Correct or remove its line.")
        return file
