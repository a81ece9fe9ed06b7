"""What the tests share."""

import html
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from inferbook import project
from inferbook.spec.workload import Workload
from inferbook.store.records import EngineId, Hardware, Identity, Revision, Run, Summary

ROOT = Path(__file__).parents[1]
INFERBOOK = [sys.executable, "-m", "inferbook.cli"]


def experiment_text(names=("a",), **keys):
    """A small experiment with a model, org/NAME, for each name."""
    models = {name: {"architecture": "moe", "checkpoints": {"bf16": f"org/{name}"}} for name in names}
    base = {"workloads": "small", "models": models, "matrix": [{"model": list(names)}]}
    return yaml.safe_dump(base | keys, sort_keys=False)


def identity(**changes):
    engine = EngineId(version="0.33.0", build="official")
    fields = {
        "checkpoints": {"model": Revision(name="org/a", revision="a" * 40)},
        "flags": {"max-model-len": 2048},
        "env": {},
        "workload": Workload(input_len=16, output_len=10, requests=4, concurrency=2),
        "engine": engine,
        "client": engine,
        "hardware": Hardware(kind="gpu", name="Card", count=1, power_cap_w=600),
    }
    return Identity(**fields | changes)


def run_of(completed=4, truncated=0, error=None, **changes):
    counts = {"completed": completed, "truncated": truncated, "errored": 4 - completed - truncated}
    tokens = {"input_tokens": 16 * completed, "output_tokens": 10 * completed}
    summary = Summary(duration_s=2, median_ttft_ms=None, median_tpot_ms=None, **counts, **tokens)
    names = {"start": "s", "experiment": "e", "configuration": "c", "workload": "w", "repeat": 0}
    return Run(key=identity(**changes).key, identity=identity(**changes), summary=summary, error=error, **names)


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", str(markup))).split())


def page(root, name):
    source = (root / "_build/html/notebooks" / f"{name}.html").read_text()
    return text_of(source[source.index("<article") : source.index("</article>")])


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Node:
    def __init__(self, root, env, hub):
        self.root, self.env, self.hub = root, env, hub
        project.init(root)

    def write(self, *names, file="experiments/x.yml", **keys):
        (self.root / file).write_text(experiment_text(names or ("a",), **keys))

    def chapters(self, *names):
        """Cut the book down to these notebooks, and drop their links to the others."""
        toc = {"format": "jb-book", "root": f"notebooks/{names[0]}"}
        toc |= {"chapters": [{"file": f"notebooks/{name}"} for name in names[1:]]} if names[1:] else {}
        (self.root / "_toc.yml").write_text(yaml.safe_dump(toc, sort_keys=False))
        for notebook in self.root.glob("notebooks/*.ipynb"):
            notebook.write_text(re.sub(r"\]\([\w./-]+\.(ipynb|md)\)", "]", notebook.read_text()))

    def fault(self, **faults):
        self.env["STANDIN_FAULTS"] = json.dumps({f"org/{name} ": fault for name, fault in faults.items()})

    def spawn(self, *arguments, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*INFERBOOK, *arguments], cwd=self.root, env=self.env, **pipes)

    def cli(self, *arguments, code=0, stdin=subprocess.DEVNULL):
        process = self.spawn(*arguments, stdin=stdin)
        done = subprocess.CompletedProcess(arguments, 0, *process.communicate(timeout=900))
        assert process.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def run(self, *arguments, **options):
        return self.cli("run", "experiments/x.yml", *arguments, **options)

    def runs(self):
        return json.loads(self.cli("runs", "--results", "results/local", "--json").stdout)

    def events(self, kind):
        journal = Path(self.env["STANDIN_JOURNAL"])
        lines = journal.read_text().splitlines() if journal.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def survivors(self):
        pids = {pid for start in self.events("start") for pid in start["pids"]}
        return [p.pid for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]
