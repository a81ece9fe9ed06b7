import json
import socket

import pytest
from support import ROOT, invoke


def test_runs_marks_the_shipped_cpu_runs_and_tells_repeats_apart(monkeypatch):
    monkeypatch.chdir(ROOT)
    _, *rows, note = invoke("runs --results results/shipped --only smoke,prefill").stdout.splitlines()
    assert [" ".join(row.split()[1:7]) for row in rows] == [
        f"measured (shipped) CPU smollm2-135m/bf16/1gpu prefill {repeat}" for repeat in range(3)
    ]
    assert "(3 of these 3) came with the project" in note


def test_dry_run_lists_commands_and_touches_nothing(node):
    steps = json.loads(node.cli("run", "experiments/qwen-moe.yml", "--dry-run", "--json", "--only", "headline").stdout)
    assert [step["command"][:3] for step in steps] == [
        ["vllm", "serve", "nvidia/Qwen3.6-35B-A3B-NVFP4"],
        ["vllm", "serve", "nvidia/Qwen3.5-122B-A10B-NVFP4"],
    ]
    assert not (node.root / "results/local").exists()
    assert node.events("start") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run experiments/gema.yml", "Did you mean 'gemma.yml'?"),
        ("run book", "holds no experiment file"),
        ("run experiments --only tp9", "no configuration matches 'tp9'"),
        ("run experiments --engine latest", "Give a whole version"),
        ("run experiments --engine ./nothing", "not an executable file"),
        ("run experiments --results _toc.yml", "is a file"),
        ("runs --results nowhere", "not a folder"),
        ("book --prices nothing.yml", "nothing.yml"),
        ("publish experiments", "holds no run"),
        ("init .", "not an empty folder"),
    ],
)
def test_bad_input_exits_2_with_one_message(node, arguments, message):
    done = node.cli(*arguments.split(), code=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_book_outside_a_project_names_init(node):
    (node.root / "_toc.yml").unlink()
    assert "inferbook init" in node.cli("book", code=2).stderr


@pytest.mark.slow
def test_publish_moves_and_scrubs_the_chosen_runs_and_they_are_not_measured_again(node):
    node.write("a", "b")
    node.fault(a="drops")
    node.run(code=1)
    before, shipped = node.runs(), set(node.root.glob("results/shipped/**/*"))
    assert "5 runs would move" in node.cli("publish", "experiments/x.yml", "--only", "a", "--dry-run").stdout
    assert node.runs() == before
    node.cli("publish", "experiments/x.yml", "--only", "a")
    assert node.runs() == before[5:]
    moved = [run for run in json.loads(node.cli("runs", "--json").stdout) if run["configuration"] == "a/bf16/1gpu"]
    assert [{**run, "path": ""} for run in moved] == [{**run, "path": ""} for run in before[:5]]
    new = [path for path in set(node.root.glob("results/shipped/**/*")) - shipped if path.suffix in (".json", ".log")]
    text = "".join(path.read_text() for path in new)
    assert "on <host> in <path>" in text
    assert all(private not in text for private in (str(node.root.parent), "a project", f" {socket.gethostname()} "))
    assert "0 new runs" in node.run().stdout


@pytest.mark.slow
def test_someone_elses_shipped_runs_do_not_stand_in_for_this_machines(node):
    node.write()
    node.run()
    node.cli("publish", "experiments/x.yml")
    assert "5 new runs" in node.run("--results", "another-machine").stdout


@pytest.mark.parametrize(
    ("flags", "message"), [({"load-format": "dummy"}, "dummy weights"), ({"download-dir": "/data/me"}, "hold a path")]
)
def test_publish_refuses_what_must_not_ship(node, flags, message):
    node.write(defaults={"flags": flags})
    node.run()
    assert message in node.cli("publish", "experiments/x.yml", code=2).stderr
    assert len(node.runs()) == 5
