"""However a sweep ends, it loses at most the run in flight, leaves nothing behind, and goes on from there."""

import fcntl
import os
import pty
import re
import signal
import termios

import nbformat
import psutil
import pytest
from support import ONE, page, wait_for

pytestmark = pytest.mark.slow
FILE = "experiments/gemma.yml"
RUN, BOOK = ("run", FILE, "--set-power-caps"), ("book", "--set-power-caps")
WORKLOADS = {"first": ONE["concurrent-decode"] | {"concurrency": 1}} | ONE
either_command = pytest.mark.parametrize("command", [RUN, BOOK], ids=["run", "book"])


def midway(node, *command, fault="hangs-midway", **options):
    """A sweep under a cap, with one run stored and one in flight; and all its processes."""
    node.write(file=FILE, workloads=WORKLOADS, defaults={"power_cap_w": 400})
    node.chapters("gemma")
    node.set(limit_mw0=550_000)
    node.fault(a=fault)
    sweep = node.spawn(*command, **options)
    wait_for(lambda: len(node.events("load")) == 4)
    return sweep, psutil.Process(sweep.pid).children(recursive=True)


def alive(processes):
    return [p for p in psutil.process_iter(["status"]) if p in processes and p.info["status"] != "zombie"]


def named(processes, word):
    return [process for process in processes if word in " ".join(process.cmdline()[1:4])]


def goes_on(node, sweep, family, command=RUN):
    said = sweep.communicate(timeout=60)[1]
    assert (sweep.returncode != 0, "Traceback" in said) == (True, False), said
    wait_for(lambda: not alive(family) and not node.survivors())
    assert node.caps_w() == [550, 600]
    assert [run["status"] for run in node.runs()] == ["ok"]
    assert list(node.root.glob("_build/measured/**/*.ipynb")) == []
    node.fault()
    node.cli(*command)
    assert [run["status"] for run in node.runs()] == ["ok", "ok"]
    assert [*node.root.rglob(".draft*"), *node.root.parent.rglob(".inferbook-scratch*")] == []


@either_command
@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda kill: kill.name)
def test_a_signal(node, command, kill):
    sweep, family = midway(node, *command, start_new_session=True)
    assert node.caps_w() == [400, 600]
    os.killpg(sweep.pid, kill) if kill == signal.SIGINT else sweep.send_signal(kill)  # Ctrl-C reaches the whole group
    goes_on(node, sweep, family)


def test_a_dead_kernel(node):
    sweep, family = midway(node, *BOOK)
    [kernel] = named(family, "ipykernel")
    kernel.kill()
    goes_on(node, sweep, family, BOOK)
    [notebook] = node.root.glob("_build/measured/**/*.ipynb")
    assert all(cell.execution_count for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code")
    assert "measured" in page(node.root, "gemma")


def test_a_full_disk(node, tools):
    node.env["LD_PRELOAD"] = str(tools / "full-disk.so")
    sweep, family = midway(node, *RUN, fault="waits")
    node.set(disk_full=1, go=1)
    sweep.wait(60)
    node.set(disk_full=None)
    assert "No space left on device" in (node.root / "results/local/sweep.log").read_text()
    goes_on(node, sweep, family)


@pytest.mark.parametrize(("fault", "statuses"), [("silent-start", "ffoo"), ("hangs-midway", "ofoo")])
def test_a_hung_server(node, fault, statuses):
    node.write("a", "b", workloads=WORKLOADS)
    node.fault(a=fault)
    node.env["INFERBOOK_STALL_S"] = "3"
    node.run(code=1)
    assert ("".join(run["status"][0] for run in node.runs()), node.runs()[1]["cause"]) == (statuses, "hang")
    assert node.survivors() == []
    node.fault()
    assert "0 new runs" in node.run().stdout
    assert f"{statuses.count('f')} new run" in node.run("--retry-failed").stdout
    assert "0 new runs" in node.run("--retry-failed").stdout


def test_a_crash_of_the_machine(node):
    sweep, family = midway(node, *RUN)
    for action in ("suspend", "kill"):  # nothing gets to clean up
        for process in (psutil.Process(sweep.pid), *family):
            getattr(process, action)()
    sweep.communicate()
    wait_for(lambda: not alive(family))
    draft = node.root / node.runs()[0]["path"] / "../.draft-1"
    draft.mkdir()
    (draft / "run.json").write_text("{")
    assert node.caps_w() == [400, 600]
    node.fault()
    node.write(workloads=ONE)
    assert "GPU 0 was left capped by a sweep that crashed. It is back at 550 W" in node.run().stderr  # without opt-in
    assert (node.caps_w(), node.events("load")[-1]["cap_w"], draft.exists()) == ([550, 600], 550, False)
    assert "1 new run," in node.cli(*RUN).stdout


@either_command
def test_a_dropped_connection_does_not_end_it(node, command):
    ssh, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    session = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    sweep, _ = midway(node, *command, "--yes", fault="waits", **streams, **session)
    os.close(terminal)
    os.close(ssh)
    node.set(go=1)
    assert sweep.wait(90) == 0
    assert [run["status"] for run in node.runs()] == ["ok", "ok"]
    log = (node.root / "results/local/sweep.log").read_text()
    assert re.search(r"concurrent-decode #1: .*(2 new runs|The report is)", log, re.DOTALL)


def test_two_sweeps_take_neither_one_store_nor_one_card(node):
    sweep, _ = midway(node, *BOOK)
    node.write(workloads=ONE)
    assert f"Another sweep (process {sweep.pid} " in node.run(code=1).stderr
    assert "has GPU 0" in node.run("--results", "other", code=1).stderr
    node.env["CUDA_VISIBLE_DEVICES"] = "1"
    node.fault()
    assert "1 new run," in node.run("--results", "other").stdout
    assert node.caps_w() == [400, 600]  # a live sweep's cap is not taken for a crashed one's


@pytest.mark.parametrize(
    ("state", "refusal"),
    [
        ({"compute_pid0": 4242}, "GPU 0 is in use by process 4242"),
        ({"used_mib0": 30 * 1024}, "holds 30.0 GiB"),
        ({"compute_pid0": 7, "desktop_pid0": 7, "used_mib0": 1500, "compute_pid1": 4242}, None),
    ],
)
def test_a_card_in_use_is_refused_but_not_for_a_desktop(node, state, refusal):
    node.write(workloads=ONE)
    node.set(**state)
    node.env["INFERBOOK_STALL_S"] = "0.2" if refusal else "60"
    assert (refusal or "") in node.run(code=1 if refusal else 0).stderr
    assert len(node.events("start")) == len(node.runs()) == (0 if refusal else 1)


def test_an_interrupt_of_the_kernel_alone(node):
    sweep, family = midway(node, *BOOK)
    [kernel] = named(family, "ipykernel")
    kernel.send_signal(signal.SIGINT)
    goes_on(node, sweep, family)
