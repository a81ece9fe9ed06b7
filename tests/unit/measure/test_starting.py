"""What a starting server's log shows: progress, kernels, and whose fault a failure is."""

import pytest
from support import ROOT, run_of

from inferbook.analysis import verdict
from inferbook.engines.vllm.engine import Vllm
from inferbook.runtime import faults
from inferbook.runtime.stall import News

HEALTHY = next(ROOT.glob("tests/unit/store/format-1/starts/*/server.log")).read_text()
WRAPPER = "(APIServer pid=6) RuntimeError: Engine core initialization failed. See root cause above.\n"


def failed_start(*lines):
    return HEALTHY + "".join(f"(Worker pid=7) ERROR 01-01 00:00:00 [a.py:1] {line}\n" for line in lines) + WRAPPER


@pytest.mark.parametrize(
    ("first", "second", "is_news"),
    [
        ("INFO 01-01 10:00:00 No block found in 60 seconds", "INFO 01-01 10:01:00 No block found in 60 seconds", False),
        ("(Worker pid=7) Waiting for 0x7f3a12bc, 9 s", "(Worker pid=81) Waiting for 0x7fe912aa, 120 s", False),
        ("Loading shards:  10% | 1/10 [00:05<00:45]", "Loading shards:  10% | 1/10 [00:09<01:21]", False),
        ("Loading shards:  10% | 1/10 [00:05<00:45]", "Loading shards:  20% | 2/10 [00:09<00:36]", True),
        ("Loading weights", "Capturing CUDA graphs", True),
    ],
)
def test_only_a_new_message_is_progress(tmp_path, first, second, is_news):
    (log := tmp_path / "log").write_text(first + "\n")
    news = News(log)
    before = news.count()
    log.write_text(f"{first}\n{second}\n")
    assert news.count() - before == is_news


@pytest.mark.parametrize(
    ("lines", "kind", "shown"),
    [
        (
            ["RuntimeError: Ninja build failed.", "moe.cu:3:10: fatal error: cublasLt.h: No such file or directory"],
            "compiler",
            "cublasLt.h",
        ),
        (
            ["subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1."],
            "compiler",
            "g++",
        ),
        (
            ["RuntimeError: Ninja build failed.", "nvcc fatal : Unsupported gpu architecture 'sm_120f'"],
            "compiler",
            "12.8",
        ),
        (["RuntimeError: No supported CUDA architectures found for major versions [12]."], "compiler", "12.8"),
        (
            ["RuntimeError: Ninja build failed.", "c++: fatal error: Killed signal terminated program"],
            "memory",
            "MAX_JOBS",
        ),
        (["RuntimeError: Ninja build failed.", "ptxas fatal: No space left on device"], "disk", "Free some"),
        (["TimeoutError: Timed out waiting for engine core processes to start."], "timeout", "slow start"),
        (["huggingface_hub.errors.HfHubHTTPError: 503 Server Error for url: https://hub.invalid"], "network", "503"),
        (["httpx.HTTPStatusError: Server error '502 Bad Gateway'"], "network", "Try again later"),
        (["huggingface_hub.errors.HfHubHTTPError: 429 Client Error: Too Many Requests"], "network", "429"),
        (
            ["httpx.ReadTimeout: The read operation timed out", "OSError: couldn't connect to 'https://x'"],
            "network",
            "conn",
        ),
        (
            ["RuntimeError: NCCL error", "Error while creating shared memory segment /dev/shm/nccl-1"],
            "memory",
            "shm-size",
        ),
        (["OSError: [Errno 12] Cannot allocate memory"], "memory", "host"),
        (["RuntimeError: CUDA error: uncorrectable ECC error encountered"], "driver", "nvidia-smi"),
        (["PermissionError: [Errno 13] Permission denied: 'cache'"], "disk", "writable"),
    ],
)
def test_a_fault_of_the_machine_is_known_by_its_cause_and_has_a_remedy(lines, kind, shown):
    fault = faults.recognise(failed_start(*lines))
    assert (fault.kind, shown in str(fault)) == (kind, True)


@pytest.mark.parametrize(
    ("line", "cause", "remedy"),
    [
        ("RuntimeError: NCCL error: unhandled system error", "GPU communication", "pcie_workarounds"),
        ("torch.distributed.DistBackendError: ncclRemoteError", "GPU communication", "pcie_workarounds"),
        ("Failed: Cuda error csrc/custom_all_reduce.cuh:455 'invalid argument'", "GPU communication", "PCIe"),
        ("torch.AcceleratorError: CUDA error: no kernel image is available", "no kernel", "another build"),
        ("RuntimeError: CUDA error: invalid device function", "no kernel", "another build"),
        ("NotImplementedError: No compiled cutlass_scaled_mm for CUDA device capability: 120", "no kernel", "`engine`"),
    ],
)
def test_a_failure_on_these_gpus_has_its_own_remedy(line, cause, remedy):
    log = failed_start(line)
    assert (faults.recognise(log), faults.worker_vanished(log)) == (None, False)
    found = verdict.cause(run_of(0, error=f"The server exited with code 1 while starting: {faults.deciding_line(log)}"))
    assert (found.name, remedy in found.remedy) == (cause, True)


@pytest.mark.parametrize(
    ("lines", "vanished"),
    [([], True), (["AssertionError: heads"], False), (["Fatal Python error: Segmentation fault"], False)],
)
def test_only_a_worker_without_last_words_was_killed(lines, vanished):
    assert faults.worker_vanished(failed_start(*lines)) == vanished


@pytest.mark.parametrize(
    ("codes", "killed"),
    [
        ({}, True),
        ({"EngineCore": -9}, True),
        ({"EngineCore": -15}, True),
        ({"EngineCore_DP1": -9}, True),
        ({"EngineCore": 1}, False),
        ({"EngineCore": -11}, False),
        ({"EngineCore_DP0": -6, "EngineCore_DP1": -9}, False),
        ({"EngineCore_DP0": -9, "EngineCore_DP1": 1}, False),
    ],
)
def test_an_engine_cores_exit_code_tells_a_kill_from_a_crash(codes, killed):
    line = f"RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {codes}"
    assert faults.worker_vanished(line) == killed
    assert faults.blames_the_machine(f"The server exited with code 1 while starting: {line}") == killed


@pytest.mark.parametrize(
    ("error", "blamed"),
    [
        ("The server exited with code 137 while starting: its log ends with: Loading", True),
        ("The server exited with code 1 while starting: HfHubHTTPError: 503 Server Error", True),
        ("The server exited with code 1 while starting: torch.OutOfMemoryError: CUDA out of memory", False),
        ("First error: HTTPError: 503 Server Error", False),  # that is the server under test
    ],
)
def test_which_stored_failures_are_tried_again(error, blamed):
    assert faults.blames_the_machine(error) == blamed


def test_the_chosen_kernels_are_read():
    log = (
        "INFO Using FLASHINFER attention backend out of potential backends: ['FLASHINFER', 'TRITON_ATTN'].\n"
        "INFO Selected CutlassFp8LinearKernel for Fp8LinearMethod\n"
        "INFO Using MarlinNvFp4LinearKernel for NVFP4 GEMM\n"
        "INFO Using 'FLASHINFER_CUTLASS' NvFp4 MoE backend out of potential backends: ['MARLIN'].\n"
    )
    assert Vllm.read_log(log).kernels == {
        "attention": "FLASHINFER",
        "gemm": "CutlassFp8LinearKernel+MarlinNvFp4LinearKernel",
        "moe": "FLASHINFER_CUTLASS",
    }
