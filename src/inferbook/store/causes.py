"""The known causes of a failure. Measuring picks the log line to store by them, and reading classifies that line."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """A reason for a run to fail, and what to do about it."""

    name: str
    remedy: str
    pattern: str = "$^"  # finds it in a log's line or a run's error; the default finds nothing


COMMUNICATION = Cause(
    "GPU communication",
    "Set `pcie_workarounds: true`, which turns off peer-to-peer transfers over PCIe. If it is set already, "
    "check the size of /dev/shm and the IOMMU and ACS settings in the BIOS.",
    r"NCCL (error|timeout|communicator was aborted)|nccl\w+Error|DistBackendError|collective operation timeout"
    r"|custom_all_reduce\.cuh|peer access is not supported|peer mapping resources exhausted",
)
IN_THE_LOG = (
    Cause(
        "KV too small",
        "Lower `context` or `max_num_seqs`, raise `gpu_memory_utilization`, or use `kv_dtype: fp8` or more GPUs.",
        r"To serve at least one request with the model|No available memory for the cache blocks"
        r"|exceeds available Mamba cache blocks|larger than the maximum number of tokens that can be stored"
        r"|Not enough memory\. Please try to increase|leave no GPU memory for the KV cache",
    ),
    Cause(
        "out of memory",
        "llama.cpp holds the weights and `context` × `max_num_seqs` tokens. Lower those or use a smaller quantization.",
        r"cudaMalloc failed|(failed|unable) to allocate (\w+ )?buffer",
    ),
    Cause(
        "out of memory",
        "If the weights loaded, lower `gpu_memory_utilization` or `max_num_seqs`. "
        "If not, use a smaller quantization or more GPUs.",
        r"OutOfMemoryError|not enough GPU memory|CUDA (error: )?out of memory|CUBLAS_STATUS_ALLOC_FAILED",
    ),
    Cause(
        "weights",
        "This engine cannot load the checkpoint. Try another `engine`, or another checkpoint of the model.",
        r"There is no module or parameter named|weights were not initialized from checkpoint|SafetensorError"
        r"|Cannot find any model weights|Model architectures .* are not supported|Unknown quantization method"
        r"|Attempted to load weight|gguf_init_from_file|error loading model|failed to create MTP context",
    ),
    Cause(
        "no kernel",
        "This build has no kernel for this GPU. Try another build with `engine`, or another `quantization`.",
        r"no kernel image is available|cudaErrorNoKernelImageForDevice|CUDA_ERROR_NO_BINARY_FOR_GPU"
        r"|invalid device function|is not compatible with the current PyTorch|No compiled \w+ (kernel )?for",
    ),
    COMMUNICATION,
)
PREEMPTION = Cause(
    "preemption storm",
    "The KV cache cannot hold this load. "
    "Lower `max_num_seqs`, or use `kv_dtype: fp8`, a smaller quantization or more GPUs.",
)
# These match how the harness words what it saw.
HANG = Cause(
    "hang",
    "On several GPUs, try `pcie_workarounds: true`. "
    "If the server was only slow, raise INFERBOOK_STALL_S or INFERBOOK_START_S.",
    r"^The server hung",
)
OBSERVED = (
    HANG,
    Cause(
        "engine death",
        "Read server.log, and the kernel's log for a lack of host memory. Try again, or with another `engine`.",
        r"^The server (died|could not complete)",
    ),
    Cause("did not start", "Read server.log: the engine may not support these settings here.", r"^The server ex"),
    Cause("load client", "Read client.log beside the run.", r"^The load client"),
)
FAILED_ITEMS = Cause(
    "failed items",
    "Failed items count as wrong. Read server.log. If prompts are too long, raise `context` or lower `max_tokens`.",
)
LOST = Cause("lost requests", "Read server.log, and the errors in requests.jsonl.gz beside the run.")


def find(text: str, causes: tuple[Cause, ...]) -> Cause | None:
    """Return the first of these causes whose pattern is in the text, if any is."""
    return next((cause for cause in causes if re.search(cause.pattern, text)), None)
