"""Executing notebooks, checking them with nbval, and building the book."""

import json
import re
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from support import ONE, ROOT, invoke, page

import inferbook
from inferbook.book.execute import defaults, execute
from inferbook.errors import InferbookError, InputError
from inferbook.sweep import entry

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_ran_whole_and_measures_nothing_by_default(path):
    given = defaults(path)
    assert list(given)[:5] == ["experiment", "results", "prices", "only", "measure"]
    assert (given["results"], given["measure"]) == (None, False)
    cells = nbformat.read(path, 4).cells
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    # A digit in prose belongs to a name or a formula; figures are computed.
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert (
        re.findall(r"(?<![\w.^-])\d[\d,.]*", re.sub(r"RTX PRO 6000|“[^”]+”|`[^`]+`|\$\$[^$]+\$\$|\$[^$]+\$", "", prose))
        == []
    )


def test_nbval_fails_when_a_stored_number_changes(node):
    def nbval():
        command = [sys.executable, "-m", "pytest", "notebooks/this-machine.ipynb"]
        return subprocess.run(command, cwd=node.root, capture_output=True, text=True)

    shutil.copy(ROOT / "pyproject.toml", node.root)  # the options that `make test` runs with
    (node.root / "tests").mkdir()
    shutil.copy(ROOT / "tests/nbval.cfg", node.root / "tests")
    assert nbval().returncode == 0
    shipped = node.root.glob("results/shipped/runs/*/*/run.json")
    stored = next(path for path in shipped if json.loads(path.read_text())["experiment"] == "smoke")
    run = json.loads(stored.read_text())
    run["summary"]["duration_s"] *= 1.05
    stored.write_text(json.dumps(run))
    changed = nbval()
    assert changed.returncode == 1
    assert "Cell outputs differ" in changed.stdout


def test_an_unknown_parameter_is_refused():
    with pytest.raises(InputError, match="Did you mean 'measure'"):
        execute(NOTEBOOKS[0], {"mesure": True}, ROOT)


def test_a_dead_kernel_is_an_error(tmp_path):
    cells = [nbformat.v4.new_code_cell(source) for source in ("a = 1", "import os; os._exit(1)", "a")]
    cells[0].metadata.tags = ["parameters"]
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}}), tmp_path / "n.ipynb"
    )
    with pytest.raises(InferbookError, match="interrupted"):
        execute(tmp_path / "n.ipynb", {}, tmp_path)


@pytest.mark.slow
def test_without_a_cpu_engine_the_report_says_why_and_shows_the_shipped_run(node):
    node.chapters("this-machine")
    node.env |= {"CUDA_VISIBLE_DEVICES": "", "PATH": str(node.root)}
    assert "the CPU engine cannot be built here" in node.cli("book").stderr
    text = page(node.root, "this-machine")
    assert "was not measured. The reason: the CPU engine cannot be built here" in text
    assert "concurrent-decode" in text


@pytest.mark.slow
def test_faults_stop_the_sweep_across_notebooks_and_the_report_is_still_built(node):
    node.chapters("gemma", "nemotron")
    node.write("a", "b", file="experiments/gemma.yml")
    node.write("c", "d", file="experiments/nemotron.yml")
    node.fault(a="disk", b="disk", c="disk")
    assert "Stopped after 3 disk faults" in node.cli("book", code=1).stderr
    assert len(node.events("start")) == 3
    assert "skipped: OSError: [Errno 28] No space left" in page(node.root, "gemma")


@pytest.mark.slow
def test_a_new_price_needs_no_measuring_and_a_warning_keeps_the_old_report(node):
    node.chapters("economics")
    prices = node.root / "experiments/prices.yml"
    prices.write_text(prices.read_text().replace("2800", "5600"))
    node.cli("book", "--no-measure")
    assert "$0.54" in page(node.root, "economics")
    assert not (node.root / "results/local").exists()
    notebook = node.root / "notebooks/economics.ipynb"
    notebook.write_text(notebook.read_text().replace("A server costs", "[A server](nowhere.md) costs"))
    assert "nowhere.md" in node.cli("book", "--no-measure", code=1).stderr
    assert "$0.54" in page(node.root, "economics")


def test_a_blank_project_has_none_of_our_chapters_or_runs(tmp_path):
    invoke(f"init --blank {tmp_path}")
    assert [path.name for path in tmp_path.glob("notebooks/*")] == ["results.ipynb"]
    assert "measured" not in set(inferbook.load(tmp_path).measurements["evidence"])


@pytest.mark.slow
def test_a_blank_project_builds_before_and_after_it_is_measured(node):
    shutil.rmtree(node.root)
    invoke(f"init --blank '{node.root}'")
    node.cli("book", "--no-measure")
    assert "Nothing has been measured yet" in page(node.root, "results")
    node.write(file="experiments/mine.yml", workloads=ONE)
    node.cli("book")
    assert re.search(r"Median TPOT.*concurrent-decode.*\d", page(node.root, "results"))


@pytest.mark.slow
def test_a_notebook_without_parameters_is_a_chapter_and_its_link_to_a_left_out_one_is_text(node):
    cells = [
        nbformat.v4.new_markdown_cell("# Ours\n\nSee [the method](method.ipynb)."),
        nbformat.v4.new_code_cell("6 * 7"),
    ]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, node.root / "notebooks/ours.ipynb")
    node.chapters("ours")
    node.cli("book", "--no-measure")
    assert re.search(r"See the method\..* 42 ", page(node.root, "ours"))


@pytest.mark.slow
def test_the_command_that_a_chapter_prints_measures_its_experiment_again(node):
    node.chapters("gemma", "nemotron")
    node.write("a", file="experiments/gemma.yml", workloads=ONE)
    node.write("b", file="experiments/nemotron.yml", workloads=ONE)
    node.cli("book")
    command = re.search(r"rebuilds the report: inferbook (.*?) Download", page(node.root, "gemma"))[1]
    node.cli(*command.split())
    assert sorted(run["experiment"] for run in node.runs()) == ["gemma", "gemma", "nemotron"]


def test_notebooks_that_share_a_reading_cannot_change_each_others_frames(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(entry, "_reading_once", True)
    first, second = (inferbook.run("experiments", None, [], False) for _ in range(2))
    first.summary["mean"] = 0
    assert second.observations is first.observations
    assert second.summary["mean"].max() > 0


def test_a_shared_reading_gives_each_experiment_the_tables_of_its_own_reading(monkeypatch):
    monkeypatch.chdir(ROOT)
    paths = ["experiments", "experiments/gemma.yml", "experiments/smoke.yml", "experiments"]
    own = [inferbook.run(path, measure=False) for path in paths]
    monkeypatch.setattr(entry, "_reading_once", True)
    for path, expected in zip(paths, own, strict=True):
        shared = inferbook.run(path, measure=False)
        for table in ("summary", "measurements", "deployments", "failures", "warnings"):
            pd.testing.assert_frame_equal(getattr(shared, table), getattr(expected, table))
