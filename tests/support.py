"""What the tests share."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from inferbook import project
from inferbook.analysis import verdict
from inferbook.cli import application
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.records import EngineId, Hardware, Identity, Revision, Run, Summary

ROOT = Path(__file__).parents[1]
INFERBOOK = [sys.executable, "-m", "inferbook.cli"]
ENV = shutil.which("env")
ONE = {"concurrent-decode": {"input_len": 8, "output_len": 10, "requests": 8, "concurrency": 8}}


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
    summary = Summary(duration_s=2, **counts, **tokens)
    names = {"start": "s", "experiment": "e", "configuration": "c", "workload": "w", "repeat": 0}
    return Run(key=identity(**changes).key, identity=identity(**changes), summary=summary, error=error, **names)


def invoke(line):
    """A command in this process. Bad input raises InputError."""
    words = shlex.split(line)
    return CliRunner().invoke(application(words[0]), words, catch_exceptions=False)


def answer(line, code=0):
    done = invoke(f"{line} --json")
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def text_of(markup):
    """The words of a piece of HTML, or of a table."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", str(getattr(markup, "html", markup)))).split())


def page(root, name):
    """The text that a notebook's address leads to, without its code: its page, or its section of a joined chapter."""
    file = root / "_build/html/notebooks" / f"{name}.html"
    redirect = re.search(r'content="0; url=(.*)#(.*)"', file.read_text())
    soup = BeautifulSoup((file.parent / redirect[1] if redirect else file).read_text(), "html.parser")
    shown = soup.find(id=redirect[2]) if redirect else soup.article
    shown = shown.parent if shown.name == "span" else shown
    for code in shown.select(".cell_input"):
        code.decompose()
    return text_of(str(shown))


def cell(results, name, cell_id):
    """What a cell of a shipped notebook shows for these results."""
    from inferbook.report.shipped import Notebook  # slow to import, and few tests need it

    return Notebook(name, results).output(cell_id)


def figures(results, metric="tok_s"):
    """The measured rows of the summary for one metric."""
    return results.summary.query("evidence == 'measured' and metric == @metric")


def keep_chapters(root, *names):
    """Cut the book down to these notebooks."""
    toc = {"format": "jb-book", "root": f"notebooks/{names[0]}"}
    toc |= {"chapters": [{"file": f"notebooks/{name}"} for name in names[1:]]} if names[1:] else {}
    (root / "_toc.yml").write_text(yaml.safe_dump(toc, sort_keys=False))


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Node:
    def __init__(self, root, env, hub):
        self.root, self.env, self.hub = root, env, hub
        self.spawned = []
        project.init(root)

    def set(self, **state):
        """Tell the fake NVML what its cards do; nvml.c lists the names. None removes one."""
        for name, value in state.items():
            path = Path(self.env["FAKE_STATE"], name)
            path.unlink() if value is None else path.write_text(str(value))

    def caps_w(self):
        files = [Path(self.env["FAKE_STATE"], f"limit_mw{i}") for i in range(len(self.env["FAKE_GPUS"]))]
        return [int(file.read_text()) / 1000 if file.exists() else 600 for file in files]

    def write(self, *names, file="experiments/x.yml", **keys):
        (self.root / file).write_text(experiment_text(names or ("a",), **keys))

    def chapters(self, *names):
        keep_chapters(self.root, *names)

    def fault(self, **faults):
        self.env["FAKE_FAULTS"] = json.dumps({f"org/{name} ": fault for name, fault in faults.items()})

    def spawn(self, *arguments, before=(), **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        command = ["env", "--default-signal", *before, *INFERBOOK, *arguments]
        self.spawned.append(subprocess.Popen(command, executable=ENV, cwd=self.root, env=self.env, **pipes | options))
        return self.spawned[-1]

    def cli(self, *arguments, code=0, **options):
        process = self.spawn(*arguments, **options)
        done = subprocess.CompletedProcess(arguments, 0, *process.communicate(timeout=900))
        assert process.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def run(self, *arguments, **options):
        return self.cli("run", "experiments/x.yml", *arguments, **options)

    def runs(self):
        store = Store(self.root / "results/local")
        return [verdict.describe(run) | {"path": str(store.run_folder(run))} for run in store.runs()]

    def events(self, kind):
        journal = Path(self.env["FAKE_JOURNAL"])
        lines = journal.read_text().splitlines() if journal.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def survivors(self):
        pids = {pid for start in self.events("start") + self.events("tiny-start") for pid in start["pids"]}
        return [p.pid for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]
