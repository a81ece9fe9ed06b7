"""From a figure to its runs."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from support import ONE, ROOT, text_of

import inferbook
from inferbook.book import run_pages


def test_a_failed_start_has_its_page_and_log_without_the_machines_paths(node, study, tmp_path):
    node.write("a", "b", workloads=ONE)
    node.fault(a="oom")
    node.run(code=1)
    run_pages.write(loaded := study(), folder := tmp_path / "runs")
    runs = loaded.measurements.query("evidence == 'measured' and workload.notna()").drop_duplicates("model")
    failed, served = (text_of((folder / Path(link).name).read_text()) for link in runs["link"])
    assert "serve org/a" in failed
    assert "0 of 8 failed" in failed
    assert "8 of 8 ok" in served
    assert f"b at {node.hub.commit('org/b')}" in served
    assert "torch.OutOfMemoryError" in (folder / f"{loaded.stored(runs['run_id'].iloc[0]).start.id}.txt").read_text()
    written = "".join(file.read_text() for file in folder.iterdir())
    assert str(tmp_path) not in written
    assert "/home/someone" not in written


def test_a_page_and_the_labels_keep_this_machines_runs_apart_from_the_same_shipped_ones(node, study, tmp_path):
    shutil.rmtree(node.root / "results/shipped")
    node.write(workloads=ONE, repeats=1)
    node.run()
    node.cli("publish", "experiments/x.yml")
    [details] = node.root.glob("results/shipped/runs/*/*/details.json")
    details.write_text(json.dumps({"command": ["their-client"]}))
    shutil.rmtree(node.root / "results/local")
    node.run()

    run_pages.write(loaded := study(), folder := tmp_path / "runs")
    [page] = folder.glob("*.html")
    ours, theirs = (text_of(str(part)) for part in BeautifulSoup(page.read_text(), "html.parser").find_all("section"))
    assert ours.startswith("Runs on this machine (Fake GPU")
    assert theirs.startswith("Runs on another machine (shipped run: Fake GPU")
    assert (ours.count("8 of 8"), theirs.count("8 of 8")) == (1, 1)
    assert "bench serve" in ours
    assert "their-client" not in ours
    assert "their-client" in theirs
    measured = loaded.deployments.query("evidence == 'measured'")
    assert dict(zip(measured["local"], measured["label"], strict=True)) == {
        True: "BF16 1 GPU",
        False: "BF16 1 GPU, shipped run",
    }


@pytest.fixture(scope="module")
def smoke_page(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        run_pages.write(
            inferbook.run("experiments/smoke.yml", measure=False), folder := tmp_path_factory.mktemp("a") / "r"
        )
    [page] = folder.glob("*.html")
    return page


def test_the_title_says_that_bf16_weights_ran_in_float32(smoke_page):
    assert "converted to float32" in BeautifulSoup(smoke_page.read_text(), "html.parser").h1.text


def test_the_page_and_its_csv_count_repeats_from_one(smoke_page):
    cells = BeautifulSoup(smoke_page.read_text(), "html.parser").table.select("td:first-child")
    rows = csv.DictReader(smoke_page.with_suffix(".csv").read_text(encoding="utf-8-sig").splitlines())
    assert [cell.contents[0] for cell in cells] == [row["repeat"] for row in rows] == ["1", "2", "3"] * 5
