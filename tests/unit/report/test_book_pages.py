"""What the book does to an executed notebook."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from support import ROOT

from inferbook import report
from inferbook.book.pages import Pages, rerun_command
from inferbook.spec.experiment import load_all

NAME = Path("a.ipynb")


def code(source, html=None, **metadata):
    outputs = [] if html is None else [new_output("display_data", {"text/html": html})]
    return new_code_cell(source, outputs=outputs, metadata=metadata)


def prepared(root, *cells):
    nbformat.write(new_notebook(cells=[code("written", "<p>old</p>")]), root / NAME)
    executed = new_notebook(cells=[new_markdown_cell("# A"), *cells])
    Pages(root, root / "site").prepare(NAME, NAME, executed, [])
    return executed.cells[1:-1]


def test_each_frames_csv_is_written_and_linked(tmp_path):
    table = report.show(pd.DataFrame({"tok_s": [1 / 3]}), evidence="predicted")
    [cell] = prepared(tmp_path, new_code_cell("t", outputs=[new_output("execute_result", table._repr_mimebundle_())]))
    assert "0.3333333333333333" in (tmp_path / "site/data/a-1.csv").read_text()
    assert 'href="data/a-1.csv"' in cell.outputs[0].data["text/html"]


def test_code_is_folded_and_the_injected_paths_are_dropped(tmp_path):
    cells = prepared(tmp_path, code("results = '/home/me'", tags=["injected-parameters"]), code("a", "<p>A</p>"))
    assert [cell.metadata.tags[-1] for cell in cells] == ["remove-cell", "hide-input"]


def test_the_download_is_the_notebook_as_it_was_written(tmp_path):
    prepared(tmp_path, code("executed"))
    [cell] = nbformat.read(tmp_path / "site" / NAME, 4).cells
    assert (cell.source, cell.outputs) == ("written", [])


def test_code_that_shows_nothing_shares_the_next_codes_fold(tmp_path):
    silent = [code("a"), new_markdown_cell("text"), code("b", "")]
    cells = prepared(tmp_path, code("p", tags=["parameters"]), *silent, code("c", "<p>C</p>"), code("d"))
    assert [cell.source for cell in cells] == ["p", "text", "a\n\nb\n\nc", "d"]


def test_the_takeaway_comes_first_with_the_code_that_computes_it(tmp_path):
    last = code("takeaway", "<p>T</p>", tags=["show-first"])
    cells = prepared(tmp_path, code("table", "<p>A</p>"), code("findings"), last)
    assert [cell.source for cell in cells] == ["findings\n\ntakeaway", "table"]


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
