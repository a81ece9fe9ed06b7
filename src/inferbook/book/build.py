"""Execute a project's notebooks, and build its HTML from the executed copies."""

import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path

import nbformat
import yaml

from inferbook import project
from inferbook.analysis.metrics import METRICS
from inferbook.book import plotly_js, source_links
from inferbook.book.chapters import Chapters
from inferbook.book.contents import Contents
from inferbook.book.execute import FEWER_COLLECTIONS, defaults, execute, kernel
from inferbook.book.pages import Pages
from inferbook.errors import InferbookError, InputError
from inferbook.runtime import processes
from inferbook.spec import prices as price_files
from inferbook.spec.experiment import Experiment, load_all
from inferbook.store import published
from inferbook.store.files import write_file
from inferbook.store.folder import Store

_TO_MEASURE = ("results", "only", "measure")  # the parameters of a notebook that names an experiment file
_KERNELS = 2  # at once; each holds all stored runs in memory


def _taken(waiting: deque[Path]) -> Iterator[Path]:
    """Take notebooks from a queue that several threads share, until it is empty."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class Book:
    """A project's book. It reads every input at once, so that a mistake shows before a weekend of measuring."""

    def __init__(self, root: Path, results: Path, prices: Path | None) -> None:
        self.root = root
        self.results = results
        self.experiments: list[Experiment] = []  # those that a notebook measures
        self._parameters: dict[str, object] = {"results": str(results)}
        if prices:
            self._parameters["prices"] = str(prices)
        self._contents = Contents(root)
        self._measured_by: dict[Path, Path] = {}  # experiment file: its notebook
        self._measures: dict[Path, list[Experiment]] = {}  # by notebook, as a path within the project
        self._shown: dict[Path, list[Experiment]] = {}  # by the file or folder that a notebook names
        self._given: dict[Path, dict[str, object]] = {}  # each notebook's share of the parameters
        published.read_folder(root / project.PUBLISHED, METRICS)
        for name in self._contents.notebooks:
            self._read_inputs(name, prices)

    def _read_inputs(self, name: Path, prices: Path | None) -> None:
        notebook = self.root / name
        given = defaults(notebook)
        self._given[notebook] = {key: value for key, value in self._parameters.items() if key in given}
        if "prices" in given:
            price_files.load(prices or self.root / given["prices"])
        path = self.root / given.get("experiment", "experiments")
        if path not in self._shown:
            self._shown[path] = load_all(path)
        if path.is_file():
            for parameter in _TO_MEASURE:
                if parameter not in given:
                    raise InputError(
                        f"{notebook} names an experiment, but lacks the parameter '{parameter}' to measure it with. "
                        "Start from a shipped notebook."
                    )
            self._measures[name] = self._shown[path]
            if path not in self._measured_by:
                self._measured_by[path] = notebook
                self.experiments += self._shown[path]

    def measure(self, experiment: Experiment, only: Sequence[str], measure: object) -> nbformat.NotebookNode:
        """Have the experiment's notebook measure these configurations, and return the executed notebook.

        `measure` becomes the notebook's parameter of that name: see `sweep.options.Options.from_parameter`.
        """
        notebook = self._measured_by[experiment.path]
        executed = execute(notebook, self._given[notebook] | {"only": list(only), "measure": measure}, self.root)
        copy = self.root / "_build" / "measured" / notebook.relative_to(self.root)
        write_file(copy, nbformat.writes(executed).encode())
        return executed

    def build(self) -> Path:
        """Build from stored runs, and return the first page. The previous report stays until the new one is whole."""
        build = self.root / "_build"
        build.mkdir(exist_ok=True)
        print(f"Executing {len(self._contents.notebooks)} notebooks and building the report", file=sys.stderr)
        with processes.scratch(build) as draft:
            source, downloads, html = draft / "source", draft / "downloads", draft / "_build" / "html"
            shutil.copytree(self.root / "book", source / "book")
            shutil.copy(self.root / "_config.yml", source)
            write_file(source / "_toc.yml", yaml.safe_dump(self._contents.for_sphinx, sort_keys=False).encode())
            downloads.mkdir()
            chapters = Chapters(self.root, self._contents.chapters)
            executed = self._execute_all(Pages(self.root, downloads))
            source_links.resolve(executed, self._contents.chapters)
            plotly_js.copy(executed.values(), downloads)
            chapters.write(executed, source)
            chapters.write_redirects(downloads)
            with ThreadPoolExecutor(1) as beside:
                written = beside.submit(self._write_run_pages, downloads)
                _jupyter_book(source, draft)
            written.result()
            shutil.copytree(downloads, html, copy_function=shutil.move, dirs_exist_ok=True)
            for new in (html, source):
                if (build / new.name).exists():
                    (build / new.name).rename(draft / f"old-{new.name}")
                new.rename(build / new.name)
        return build / "html" / "index.html"

    def _write_run_pages(self, downloads: Path) -> None:
        # These imports take seconds, which here pass while Jupyter Book works.
        from inferbook.analysis.results import load_experiments
        from inferbook.book import run_pages

        shown = {experiment.path: experiment for some in self._shown.values() for experiment in some}
        results = load_experiments(list(shown.values()), self.root, Store(self.results))
        run_pages.write(results, downloads / run_pages.FOLDER)

    def _execute_all(self, pages: Pages) -> dict[Path, nbformat.NotebookNode]:
        """Return each notebook, executed and prepared for its page."""
        waiting = deque(self._contents.notebooks)
        page_of = {file: chapter.files[0] for chapter in self._contents.chapters for file in chapter.files}
        executed, prepared = {}, []

        def work() -> None:
            try:
                with kernel() as shared:
                    for name in _taken(waiting):
                        executed[name] = shared.execute(self.root / name, self._given[self.root / name], self.root)
                        measures = self._measures.get(name, [])
                        prepared.append(beside.submit(pages.prepare, name, page_of[name], executed[name], measures))
            finally:
                waiting.clear()

        # papermill changes the whole process's directory, and back.
        with chdir(self.root), ThreadPoolExecutor(1) as beside, ThreadPoolExecutor(_KERNELS) as pool:
            try:
                for worker in [pool.submit(work) for _ in self._contents.notebooks[:_KERNELS]]:
                    worker.result()
            finally:
                waiting.clear()
        for page in prepared:
            page.result()
        return executed


def _jupyter_book(source: Path, output: Path) -> None:
    program = [sys.executable, "-c", f"{FEWER_COLLECTIONS}; from jupyter_book.cli.main import main; main()"]
    command = [*program, "build", str(source), f"--path-output={output}", "--warningiserror", "--keep-going", "--quiet"]
    code, _, errors = processes.run(command, os.environ | {"NO_COLOR": "1"})
    if code:
        lines = errors.replace(f"{source}/", "").strip().splitlines()
        warnings = [line for line in lines if any(word in line for word in ("WARNING", "ERROR", "CRITICAL"))]
        raise InferbookError(
            "\n".join(["Jupyter Book failed; a warning counts as an error:", *(warnings or lines[-25:])])
        )
