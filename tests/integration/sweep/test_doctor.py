"""`inferbook doctor`, through the real NVML bindings."""

import json
import resource
from pathlib import Path

import pytest

SHEET = """[cards.fake]
title = "Fake"
source = "made up"
nvml_names = ["Fake GPU"]
memory_mib = 97887
bandwidth_gb_s = 1750
bf16_tflops = 400
power_w = 600
pcie_generation = 5
pcie_width = 16
"""


@pytest.fixture
def doctor(node):
    (node.root / "catalogue.toml").write_text(SHEET)
    node.write()

    def run(*flags, **options):
        checks = json.loads(node.cli("doctor", "--only", "x", "--json", *flags, **options).stdout)
        return checks, {
            (c["gpu"], c["name"]): c["status"] for c in checks if c["status"] != "ok" and c["name"] != "disk"
        }

    return run


def test_a_sound_server_passes_and_nothing_is_changed(node, doctor):
    checks, wrong = doctor()
    details = {check["name"]: check["detail"] for check in checks}
    assert wrong == {}
    assert details["memory bandwidth"] == "1,400 GB/s measured, 80% of a published 1,750 GB/s"
    assert details["BF16 speed"] == "300 TFLOPS measured, 75% of a published 400 TFLOPS"
    assert details.keys() >= {"driver", "card", "ECC", "PCIe", "topology", "power limit", "disk", "open files"}
    assert list(Path(node.env["FAKE_STATE"]).iterdir()) == []
    assert (node.hub.downloads, (node.root / "results/local").exists()) == ([], False)


def test_each_defect_is_found_on_its_card(node, doctor):
    node.env |= {"FAKE_GPUS": "BBBB", "FAKE_SLOW_GPU": "1", "FAKE_DEAD_GPU": "2", "CUDA_HOME": "/nowhere"}
    node.set(cuda=12040, ecc0=0, ecc_errors1=3, remap_failed2=1, pcie_width0=8, pcie_generation1=4, topology0=50)
    node.set(ceiling_mw2=450_000, compute_pid3=4242, mig3=1, slot_generation3=3)
    node.write("a", "gated", workloads={"w": {"input_len": 1, "output_len": 1, "requests": 999, "concurrency": 999}})
    checks, wrong = doctor(code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    failed = {None: "driver,compiler,open files", 1: "ECC,memory bandwidth,BF16 speed", 2: "ECC,load test", 3: "card"}
    warned = {None: "topology,checkpoints", 0: "ECC,PCIe", 1: "PCIe", 2: "power limit", 3: "use,PCIe"}
    assert wrong == {
        (gpu, name): status
        for status, cards in (("failed", failed), ("warning", warned), ("skipped", {3: "load test"}))
        for gpu, names in cards.items()
        for name in names.split(",")
    }
    assert any("org/gated is gated" in check["detail"] for check in checks)


def test_a_checkpoint_that_fits_no_disk_fails(node, doctor):
    node.write("huge")
    checks, _ = doctor("--no-load", code=1)
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["disk"]


def test_without_a_gpu_it_says_so_and_checks_the_rest(node, doctor):
    node.env["FAKE_GPUS"] = ""
    printed = node.cli("doctor", "--only", "x").stdout
    assert all(words in printed for words in ("no NVIDIA GPU was found", "open files", "1 of 1 accessible", "GB free"))


def test_a_broken_driver_fails(node, doctor):
    node.env["FAKE_NVML_ERROR"] = "18"
    assert doctor(code=1)[1][None, "driver"] == "failed"


def test_the_compiler_must_build_a_kernel_for_the_gpu_at_hand(node, doctor):
    node.env["FAKE_NVCC_ERROR"] = "nvcc fatal   : Unsupported gpu architecture 'compute_120'"
    checks, wrong = doctor("--no-load", code=1)
    assert wrong[None, "compiler"] == "failed"
    assert "CUDA 12.8 or later" in next(check["detail"] for check in checks if check["name"] == "compiler")
    assert "code=sm_120" in node.events("nvcc")[0]["arguments"]


def test_a_tiny_model_tries_the_parallelism_that_the_experiments_use(node, doctor):
    node.write(matrix=[{"layout": ["tp2", "dp2"]}])
    node.env["FAKE_FAULTS"] = '{"tiny-model.*tensor-parallel": "nccl"}'
    checks, wrong = doctor(code=1)
    assert wrong == {(None, "NCCL"): "failed"}
    assert {check["name"] for check in checks} >= {"data parallelism", "host memory", "/dev/shm"}
