"""Server starts that hang, compile, or suffer from the machine."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from support import ONE, text_of, wait_for

from inferbook.book import run_pages


@pytest.fixture
def one(node):
    node.write(workloads=ONE)
    return node


@pytest.mark.parametrize(
    ("fault", "limits", "reason"),
    [
        ("repeats-itself", {"INFERBOOK_STALL_S": "2"}, "no progress for 2 s"),
        ("rambles", {"INFERBOOK_STALL_S": "2", "INFERBOOK_START_S": "4"}, "not ready after 4 s"),
    ],
)
def test_a_start_that_logs_and_spins_without_getting_anywhere_is_a_hang(one, fault, limits, reason):
    one.fault(a=fault)
    one.env |= limits
    one.run(code=1)
    [run] = one.runs()
    assert (run["cause"], reason in run["reason"], one.survivors()) == ("hang", True, [])


def test_a_silent_compiler_is_progress(one):
    one.fault(a="compiles")
    one.env["INFERBOOK_STALL_S"] = "3"
    assert "1 new run," in one.run().stdout


def test_a_start_that_runs_out_of_time_while_compiling_is_not_stored(one):
    one.fault(a="compiles-for-ever")
    one.env["INFERBOOK_START_S"] = "3"
    assert "still compiling after 3 s" in one.run(code=1).stderr
    assert (one.runs(), one.survivors()) == ([], [])


def test_patience_and_compile_jobs_reach_the_server_and_stay_out_of_the_key(one):
    one.run()
    [given] = one.events("variables")
    assert given["VLLM_ENGINE_READY_TIMEOUT_S"] == "7200"
    assert 1 <= int(given["MAX_JOBS"]) <= os.cpu_count()
    one.env |= {"MAX_JOBS": "77", "INFERBOOK_START_S": "9000"}
    assert "0 new runs" in one.run().stdout
    one.run("--fresh")
    assert (one.events("variables")[1]["MAX_JOBS"], one.events("variables")[1]["VLLM_ENGINE_READY_TIMEOUT_S"]) == (
        "77",
        "9000",
    )


def test_precompiled_kernels_are_tried_and_their_failure_is_no_error(one, tmp_path):
    one.env["INFERBOOK_CACHE"] = str(tmp_path / "new")
    done = one.run()
    assert ("`vllm download-kernels` did not succeed" in done.stderr, "1 new run," in done.stdout) == (True, True)


@pytest.mark.parametrize(
    ("fault", "victim", "kill"),
    [
        ("silent-start", "server", signal.SIGKILL),
        ("silent-start", "server", signal.SIGTERM),
        ("hangs-midway", "server", signal.SIGKILL),
        ("hangs-midway", "guard", signal.SIGKILL),
    ],
)
def test_a_kill_from_outside_stores_nothing_and_leaves_nothing(one, fault, victim, kill):
    one.fault(a=fault)
    sweep = one.spawn("run", "experiments/x.yml")
    wait_for(lambda: one.events("limits") if fault == "silent-start" else len(one.events("load")) == 2)
    server = psutil.Process(one.events("start")[0]["pids"][0])
    (server if victim == "server" else server.parent()).send_signal(kill)
    said = sweep.communicate(timeout=60)[1]
    assert (sweep.returncode, f"killed from outside, by {kill.name}" in said, one.runs()) == (1, True, [])
    wait_for(lambda: not one.survivors())


def test_a_worker_that_vanishes_is_the_machines_fault_and_the_next_sweep_tries_again(one):
    one.fault(a="loses-a-worker")
    assert "`dmesg`" in one.run(code=1).stderr
    assert one.runs() == []
    one.fault()
    assert "1 new run," in one.run().stdout


def test_a_fault_of_the_machine_that_was_stored_as_a_failure_is_tried_again(one):
    one.fault(a="oom")
    one.run(code=1)
    one.fault()
    file = Path(one.runs()[0]["path"], "run.json")
    error = "The server exited with code 1 while starting: RuntimeError: Ninja build failed. Ninja output:"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"error": error}))
    assert "1 new run," in one.run().stdout


def test_runs_on_slower_kernels_are_marked_compared_and_measured_again_once_nvcc_is_there(one, study):
    toolkit, one.env["CUDA_HOME"] = one.env["CUDA_HOME"], "/nowhere"
    assert "did not find nvcc" in one.run().stderr
    assert "0 new runs" in one.run().stdout
    one.env["CUDA_HOME"] = toolkit
    assert "1 new run," in one.run().stdout
    slow, quick = one.runs()
    assert ([doubt["name"] for doubt in slow["doubts"]], quick["doubts"]) == (["slower kernels"], [])
    printed = one.cli("compare", slow["id"], quick["id"], code=3).stdout
    assert "attention_kernels: TRITON_ATTN -> FLASHINFER" in printed
    run_pages.write(study(), pages := one.root / "pages")
    assert "Kernels: attention by FLASHINFER" in text_of("".join(file.read_text() for file in pages.glob("*.html")))
