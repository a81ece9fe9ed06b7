"""Prepare an executed notebook for the book: fold its code, put its findings first, and offer its downloads."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import quote

import nbformat
from markupsafe import Markup
from nbformat import NotebookNode

from inferbook.book.execute import without_outputs
from inferbook.book.markup import render
from inferbook.spec.experiment import Experiment
from inferbook.store.files import write_file

SHOW_FIRST = "show-first"  # the tag of a cell that is computed late, and shown under the notebook's introduction
WEB_ONLY = "web-only"  # the tag of a cell that the PDF leaves out
_CSV = "text/csv"
_LINK_SPOT = "<!--download-->"  # where the report's templates leave room for the link
_DATA_LINK = Markup('<a class="data" download href="{}">Data as CSV</a>')


@dataclass(frozen=True)
class Pages:
    """Prepares the notebooks of one build."""

    root: Path
    downloads: Path  # what is copied into the site as it is

    def prepare(self, name: Path, page: Path, executed: NotebookNode, experiments: Sequence[Experiment]) -> None:
        """Change the executed copy of the notebook at `name`, which measures `experiments` and stands on `page`.

        Both paths are within the project.
        """
        self._offer_data(name, page, executed)
        self._offer_notebook(name)
        cells = _joined(executed.cells)
        for cell in cells:
            if cell.cell_type == "code":
                _fold(cell)
        introduction, rest = cells[:1], cells[1:]
        rest.sort(key=lambda cell: SHOW_FIRST not in cell.metadata.get("tags", ()))
        footer = render(
            "rerun",
            experiment=os.path.relpath(experiments[0].path, self.root) if experiments else None,
            command=rerun_command(experiments, make=(self.root / "Makefile").is_file()),
            notebook=quote(os.path.relpath(name, page.parent)),
        )
        executed.cells = [*introduction, *rest, nbformat.v4.new_markdown_cell(footer)]

    def _offer_data(self, name: Path, page: Path, executed: NotebookNode) -> None:
        numbers = count(1)
        for cell in executed.cells:
            for output in cell.get("outputs", ()):
                formats = output.get("data", {})
                if _CSV in formats and _LINK_SPOT in formats.get("text/html", ""):
                    file = f"data/{name.stem}-{next(numbers)}.csv"
                    # Without the byte order mark, Excel misreads all but ASCII.
                    write_file(self.downloads / page.parent / file, formats.pop(_CSV).encode("utf-8-sig"))
                    formats["text/html"] = formats["text/html"].replace(_LINK_SPOT, str(_DATA_LINK.format(quote(file))))

    def _offer_notebook(self, name: Path) -> None:
        """The download is the project's own file without outputs: the executed copy holds this machine's paths."""
        write_file(self.downloads / name, nbformat.writes(without_outputs(self.root / name)).encode())


def rerun_command(experiments: Sequence[Experiment], make: bool) -> str:
    """Return the command that measures a notebook's experiment again and rebuilds the book. A clone has `make`."""
    if not experiments:
        return "make html" if make else "inferbook book --no-measure"
    only = shlex.quote(experiments[0].name)
    caps = any(configuration.settings.power_cap_w for configuration in experiments[0].configurations)
    words = ["make book", f"ONLY={only}", "FRESH=1"] if make else ["inferbook book", f"--only {only}", "--fresh"]
    if caps:
        words.append("CAPS=1" if make else "--set-power-caps")
    return " ".join(words)


def _joined(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Put the code of each cell that shows nothing before the next code's, so that every fold has an output."""
    joined: list[NotebookNode] = []
    silent = None
    for cell in cells:
        if _is_plain_code(cell):
            if silent is not None:
                cell.source = f"{silent.source}\n\n{cell.source}"
                joined = [other for other in joined if other is not silent]
            silent = cell if _shows_nothing(cell) else None
        joined.append(cell)
    return joined


def _is_plain_code(cell: NotebookNode) -> bool:
    return bool(cell.cell_type == "code" and set(cell.metadata.get("tags", ())) <= {SHOW_FIRST, WEB_ONLY})


def _shows_nothing(cell: NotebookNode) -> bool:
    """A table or chart without rows leaves empty HTML."""
    return all(output.get("data", {}).get("text/html") == "" for output in cell.outputs)


def _fold(cell: NotebookNode) -> None:
    tags = cell.metadata.setdefault("tags", [])
    tags.append("remove-cell" if "injected-parameters" in tags else "hide-input")
    options = cell.metadata.setdefault("mystnb", {})
    if "parameters" in tags:
        options.setdefault("code_prompt_show", "Show parameters")
        options.setdefault("code_prompt_hide", "Hide parameters")
    for output in cell.outputs:  # MyST-NB takes a picture's alt text from its cell
        alt = output.get("metadata", {}).get("image/png", {}).get("alt")
        if alt:
            options.setdefault("image", {"alt": alt})
