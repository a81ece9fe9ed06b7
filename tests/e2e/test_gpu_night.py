"""`make book` on a two-card node, over the whole shipped matrix, with fakes. Its book stays in _build/fake."""

import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import browser
import pytest
from pictures import overlaps
from support import ROOT, page

from inferbook import sweep
from inferbook.analysis import sides
from inferbook.book.execute import defaults
from inferbook.engines import launch
from inferbook.hardware import machine
from inferbook.report.plots import Chart
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all
from inferbook.sweep.host_memory import pinned_gib

pytestmark = [pytest.mark.slow, pytest.mark.browser]
FAULTS = {
    "Qwen3.8-27B-FP8 ": "oom",
    r"gemma-4-31B-it .*speculative": "drops",
    "Super.*NVFP4.*mtp": "dies-midway",
}
FAULTS |= {"Gemma-4-26B-A4B-NVFP4": "storm", "Qwen3.6-27B ": "cached"}
CHARTS = {
    "overview": "public-curves",
    **dict.fromkeys(["economics", "concurrency", "long-context", "power", "scaling"], "curves"),
    **dict.fromkeys(["conversations", "trace"], "timelines"),
    "goodput": "attainment",
    "engines": "curves",
    "quality": "measured-differences",
    **dict.fromkeys(["qwen-moe", "qwen-dense", "gemma", "nemotron", "other-models"], "trade-off"),
}


def test_make_book_on_a_gpu_node(node, monkeypatch):
    for file in node.root.glob("experiments/*.yml"):
        file.write_text(re.sub(r"items: \d+", "items: 8", file.read_text().replace("repeats: 3", "repeats: 1")))
    node.env["FAKE_FAULTS"] = json.dumps(FAULTS)
    make = ["make", "-f", ROOT / "Makefile", "book", "CAPS=1", f"BIN={Path(sys.executable).parent}", "READY="]
    done = subprocess.run(make, cwd=node.root, env=node.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(ROOT / "_build/fake", ignore_errors=True)
    shutil.copytree(node.root / "_build/html", ROOT / "_build/fake/html")
    (ROOT / "_build/fake/make.log").write_text(done.stderr)

    experiments = [e for e in load_all(node.root / "experiments") if e.name != "quality-cpu"]  # it has no notebook
    host = machine.detect()
    fitting = {(e.name, c.name): c for e in experiments for c in e.configurations if c.layout.gpus <= 2}
    expected = {name: c for name, c in fitting.items() if not c.checkpoints["model"].name.startswith("meta-llama/")}
    hungry = {name for name, c in expected.items() if pinned_gib(c, launch(c), host) > host.memory_gib}
    expected = {name: c for name, c in expected.items() if name not in hungry}
    assert ("GiB of host memory" in done.stderr) == bool(hungry)
    assert "meta-llama/Llama-3.3-70B-Instruct is gated" in done.stderr.partition("Notebook 1")[0]
    runs = node.runs()
    by_name = {e.name: e for e in experiments}
    assert len(runs) == sum(len(by_name[name].workloads_of(c)) for (name, _), c in expected.items())
    order = list(dict.fromkeys((run["experiment"], run["configuration"]) for run in runs))
    assert set(order) == set(expected)
    headlines = {name for name, c in expected.items() if c.headline}
    assert (order[0], set(order[1 : 1 + len(headlines)])) == (("smoke", "smollm2-135m/bf16/1gpu"), headlines)
    rest = [expected[name] for name in order[1 + len(headlines) :]]
    checkpoints = [(name[0], expected[name].checkpoints["model"].name) for name in order[1 + len(headlines) :]]
    assert len(list(itertools.groupby(checkpoints))) == len(set(checkpoints))
    assert "A first report" in done.stderr
    assert (node.survivors(), node.caps_w()) == ([], [600, 600])

    assert "needs 8 GPUs; this machine has 2" in page(node.root, "other-models")
    assert "torch.OutOfMemoryError" in page(node.root, "qwen-dense")
    capped = sum(bool(c.settings.power_cap_w) for c in rest)
    assert f"{capped} of {capped} configurations" in page(node.root, "power")
    assert f"{sum(by_name[name].family for name, _ in expected) - capped} of" in page(node.root, "overview")
    written = (path for path in node.root.glob("_build/html/**/*") if path.suffix in (".html", ".txt", ".csv"))
    html = "".join(path.read_text() for path in written)
    assert str(node.root.parent) not in html
    assert re.search(r"We measured \d+ configurations on other GPUs.* The best of our", page(node.root, "overview"))
    assert re.search(r"the difference from the articles is .* measured", page(node.root, "claims"))
    assert browser.faults(node.root / "_build/html") == []

    monkeypatch.chdir(node.root)
    side = sides.choose("results/local", [], [])  # as `compare` takes a whole machine
    assert sum(len(series.runs) for found in side.values() for series in found.values()) == len(runs)
    for name, cell_id in CHARTS.items():
        experiment = defaults(node.root / f"notebooks/{name}.ipynb")["experiment"]
        chart = Notebook(name, sweep.study(experiment, "results/local")).output(cell_id)
        assert isinstance(chart, Chart), name
        assert overlaps(chart) == [], name
