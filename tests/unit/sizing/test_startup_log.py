"""The lines here are written for the tests, in the wordings of vLLM's source."""

import pytest
from support import ROOT

from inferbook.errors import InputError
from inferbook.sizing import answer, models
from inferbook.sizing.startup_log import read

PREFIXES = [
    "",
    "\x1b[1;36m(EngineCore_DP0 pid=7)\x1b[0;0m INFO 01-02 03:04:05 [gpu_worker.py:1] ",
    "vllm-1  | (Worker_TP0 pid=9) INFO 01-02 03:04:05 [a.py:1] ",
]
LLAMA = models.find("llama-3.1-8b")
START = """\
non-default args: {'api_key': ['hunter2'], 'tensor_parallel_size': 2, 'data_parallel_size': 2}
Chunked prefill is enabled with max_num_batched_tokens=2048.
Chunked prefill is enabled with max_num_batched_tokens=8192.
Initializing a V1 LLM engine (v0.25.1) with config: speculative_config=SpeculativeConfig(method='mtp', \
num_spec_tokens=3), max_seq_len=262144, tensor_parallel_size=2, data_parallel_size=1, kv_cache_dtype=fp8_e4m3, \
enable_prefix_caching=True
(Worker_TP0) Available KV cache memory: 6.00 GiB
(Worker_TP1) Available KV cache memory: 5.33 GiB
Maximum concurrency for 262,144 tokens per request: 1.15x
"""


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(
    ("line", "figures"),
    [
        ("Loading model weights took 14.9888 GB", {"weights_gib": 14.9888}),
        ("Model loading took 14.2 GiB and 5.8 seconds", {"weights_gib": 14.2}),
        ("Model loading took 16.12 GiB memory and 6.7 seconds", {"weights_gib": 16.12}),
        ("Memory profiling results: total_gpu_memory=23.68GiB kv_cache_size=3.81GiB", {"pool_gib": 3.81}),
        ("the rest of the memory reserved for KV Cache is 1.57GiB.", {"pool_gib": 1.57}),
        ("Available KV cache memory: -0.52 GiB", {"pool_gib": -0.52}),
        ("Initial free memory 94.4 GiB, reserved 6.0 GiB memory for KV Cache as specified", {"pool_gib": 6}),
        (
            "Memory after warmup: 60.0 GiB free, 1.0 GiB committed to the KV cache, 2.0 GiB kept for transient "
            "activations (1.5 GiB allocated at peak); 900 KV cache blocks (58.5 GiB) fit within the requested 95 GiB.",
            {"pool_gib": 58.5},
        ),
        ("Extended KV cache to 900 blocks (58.50 GiB).", {"pool_gib": 58.5, "blocks": 900}),
        ("# GPU blocks: 1952, # CPU blocks: 2048", {"blocks": 1952}),
        ("GPU KV cache size: 1,234 tokens", {"tokens": 1234}),
        ("Maximum concurrency for 20000 tokens per request: 1.56x", {"context": 20000, "max_concurrency": 1.56}),
        (
            "CPU KV cache size: 5,760 tokens, Maximum concurrency for 2,048 tokens per request: 2.81x",
            {"tokens": 5760, "context": 2048, "max_concurrency": 2.81},
        ),
    ],
)
def test_every_wording_is_read(prefix, line, figures):
    log = read(f"{prefix}{line}\r\n")
    assert {name: getattr(log, name) for name in figures} == figures
    assert log.failure is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ValueError: To serve at least one request with the model's max seq len (65536)", "one whole context"),
        ("ValueError: To serve at least one request with the models's max seq len (65536)", "one whole context"),
        ("ValueError: No available memory for the cache blocks.", "no memory was left"),
        ("ValueError: Free memory on device (1/95 GiB) on startup is less than desired GPU memory", "something else"),
        ("ValueError: max_num_seqs (1024) exceeds available Mamba cache blocks (939).", "max_num_seqs"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "ran out"),
        ("Failed to load model - not enough GPU memory.", "ran out"),
        ("ValueError: There is no module or parameter named 'x'", "did not load"),
        ("ValueError: Following weights were not initialized from checkpoint: {'x'}", "did not load"),
        ("WorkerProc failed to start.", "engine failed"),
    ],
)
def test_a_failure_is_named_by_its_cause_and_not_its_wrapper(line, cause):
    with pytest.raises(InputError, match=cause):
        answer.from_log(LLAMA, read(f"{line}\nRuntimeError: Engine core initialization failed.\n"), 4096, {})


def test_a_hang_is_told_from_a_healthy_start():
    connecting = "vLLM is using nccl==2.27.5\n"
    healthy = "Free memory on device (94/95 GiB) on startup. Desired GPU memory utilization is (0.92, 87 GiB).\n"
    assert "NCCL" in read(connecting).failure
    assert read(connecting + healthy).failure is None


def test_the_size_after_warm_up_replaces_the_upper_bound():
    early = "Available KV cache memory: 70.0 GiB\n"
    assert read(early + "Extended KV cache to 9 blocks (64.25 GiB).\n").pool_gib == 64.25


def test_the_last_start_and_its_smallest_gpu_count_and_no_secret_is_kept():
    log = read(START.replace("5.33", "1.00").replace("0.25.1", "0.19.0") + START)
    assert (log.pool_gib, log.context, log.speculation) == (5.33, 262144, "mtp")
    assert log.settings == {
        **{"tp": 2, "dp": 2, "kv_dtype": "fp8_e4m3", "prefix_caching": True},
        **{"max_num_batched_tokens": 8192, "mtp_tokens": 3, "version": (0, 25)},
    }
    assert "hunter2" not in repr(log)


def test_a_log_answers_for_other_lengths_and_exposes_a_wrong_model():
    qwen, log = models.find("qwen3.6-27b"), read(START)
    found = answer.from_log(qwen, log, None, {})
    assert found.sessions() == pytest.approx(2 * 1.15, rel=0.01)
    assert "These differ" not in str(found.remarks)
    assert found.sessions() < answer.from_log(qwen, log, 32768, {}).sessions() < 8 * found.sessions()
    assert "These differ" in str(answer.from_log(models.find("qwen3.6-35b-a3b"), log, None, {}).remarks)
    with pytest.raises(InputError, match="its own parallelism"):
        answer.from_log(qwen, log, None, {"tp": 4})


@pytest.mark.parametrize("line", ["# GPU blocks: 1024", "Maximum concurrency for 8,192 tokens per request: 2.00x"])
def test_an_excerpt_without_the_pools_line_still_answers(line):
    assert answer.from_log(LLAMA, read(line), 4096, {}).sessions() == 4


def test_the_shipped_log_of_a_real_start():
    log = read(min(ROOT.glob("results/shipped/starts/*/server.log")).read_text())
    assert answer.from_log(models.find("smollm2-135m"), log, None, {}).sessions() * log.context == log.tokens
