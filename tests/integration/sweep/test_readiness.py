"""What a GPU node is asked to prove, and told about its memory, before the first large download."""

import json
from dataclasses import replace

import pytest
from support import ONE, ROOT, identity

from inferbook.hardware import memory
from inferbook.hardware.machine import Host
from inferbook.spec.experiment import load_all, select
from inferbook.store.folder import Store
from inferbook.store.records import Gpu, Machine
from inferbook.sweep import plan, preflight
from inferbook.sweep.options import Options
from inferbook.sweep.runner import Sweep

GPUS = (Gpu(name="Card", memory_mib=97887, power_cap_w=600),) * 2
HOST = Host(Machine(cpu="Chip", cores=2, memory_gib=512, os="Linux", python="3.11", gpus=GPUS), (0, 1))
LONG = {"w": {"input_len": 8, "output_len": 10_000, "requests": 16, "concurrency": 1}}  # over an hour, by the plan


@pytest.fixture
def night(node):
    node.write(workloads=LONG, matrix=[{"layout": ["tp2", "dp2"], "pcie_workarounds": True}])
    return node


def test_a_sound_node_proves_itself_and_is_then_measured(night):
    said = night.run().stderr
    assert said.index("with data parallelism over two GPUs") < said.index("downloading org/a")
    tiny = night.events("tiny-start")
    assert [(start["gpus"], start["p2p"]) for start in tiny] == [("0,1", "1")] * 2
    assert ("--tensor-parallel-size 2" in tiny[0]["command"], "--data-parallel-size 2" in tiny[1]["command"]) == (1, 1)
    assert (len(night.runs()), night.survivors()) == (2, [])


@pytest.mark.parametrize(
    ("variables", "check", "remedy"),
    [
        ({"FAKE_NVCC_ERROR": "k.cu:2:10: fatal error: curand_kernel.h: No such file"}, "compiler", "CUDA_HOME"),
        ({"CUDA_HOME": "/nowhere"}, "compiler", "environment.yml"),
        ({"FAKE_FAULTS": json.dumps({"tiny.*tensor-parallel": "nccl"})}, "NCCL", "pcie_workarounds"),
        (
            {"FAKE_FAULTS": json.dumps({"tiny.*data-parallel": "repeats-itself"}), "INFERBOOK_STALL_S": "4"},
            "data parallelism",
            "NCCL_DEBUG=INFO",
        ),
    ],
    ids=["header", "no-nvcc", "nccl", "hang"],
)
def test_a_failed_check_stops_the_sweep_before_any_download(night, variables, check, remedy):
    night.env |= variables
    said = night.run(code=1).stderr
    assert remedy in said.partition(f"failed the {check} check")[2]
    assert (night.hub.downloads, night.runs(), night.survivors()) == ([], [], [])


def test_the_check_can_be_skipped_and_a_short_run_has_none(night):
    night.env["FAKE_NVCC_ERROR"] = "nvcc fatal"
    assert "1 new run," in night.run("--skip-node-check", "--only", "tp2").stdout
    night.write(workloads=ONE)
    assert "1 new run," in night.run().stdout


@pytest.mark.slow
def test_the_book_always_checks_and_is_still_built(node):
    node.write(file="experiments/gemma.yml", workloads=ONE)
    node.chapters("gemma")
    node.env["FAKE_NVCC_ERROR"] = "nvcc fatal"
    done = node.cli("book", code=1)
    assert ("failed the compiler check" in done.stderr, "The report is" in done.stdout) == (True, True)


def flash_next(weights):
    cells = select(load_all(ROOT / "experiments"), [f"*flash-next*,{weights}"])
    return next(cell for cell in cells if cell[1].layout.gpus == 2)


def test_a_model_that_pins_more_host_memory_than_there_is_is_skipped():
    small = replace(HOST, memory_gib=64, shared_gib=32)
    assert (
        plan.place(*flash_next("nvfp4"), small, Options()).skipped
        == "needs 95 GiB of host memory; this machine allows 64"
    )
    assert plan.place(*flash_next("nvfp4"), replace(small, memory_gib=256), Options()).skipped is None


def test_the_plan_states_host_memory_shared_memory_and_the_engines_size(tmp_path, monkeypatch):
    monkeypatch.setenv("INFERBOOK_CACHE", str(tmp_path))
    sweep = Sweep(Store(tmp_path), None, Options())
    sweep.host = replace(HOST, memory_gib=256, shared_gib=0.0625)  # Docker's default
    step = plan.place(*flash_next("nvfp4"), sweep.host, Options())
    step.runs = plan.missing({"w": identity()}, 1, {}, True)
    text = preflight.describe(sweep, [step], {})
    for words in ("Host memory: 256 GiB", "pins 95 GiB", "--shm-size", "(official build) will be installed"):
        assert words in text


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_the_limit_of_a_container_or_job_counts(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{2**29}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.limit_gib() == 0.5
