"""Derive the speed model's kernel table from the kernel timings that ai-dynamo/aiconfigurator publishes.

    python benchmarks/kernel_figures.py FOLDER > src/inferbook/sizing/data/kernels.csv

FOLDER holds the Parquet files of its RTX PRO 6000 Server Edition under vLLM 0.24. Reading them needs pyarrow.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

SOURCE, COMMIT, SYSTEM = "ai-dynamo/aiconfigurator", "095f58a5", "rtx_pro_6000_server"
BYTES_MS, FLOPS_MS, PCIE_BYTES_MS = 1597e6, 467.8e9, 64e6  # the GPU's ratings, per millisecond like the timings
BYTES = {"bf16": 2, "fp8": 1, "nvfp4": 0.5625, "widened": 0.53}
FORMATS = {"bfloat16": "bf16", "int4_wo": "widened", "w4a16_mxfp4": "widened"}

Figures = Iterator[tuple[str, float, str]]  # name, value, meaning


def gemm(timings: pd.DataFrame) -> Figures:
    """Yield the figures of dense matrices with 4,096 to 16,384 rows and columns."""
    large = timings.query("4096 <= n <= 16384 and 4096 <= k <= 16384").replace({"gemm_dtype": FORMATS})
    one = large.query("m == 1 and gemm_dtype == 'bf16'")
    reached = (2 * one.n * one.k / BYTES_MS / one.latency).median()
    yield "bandwidth", reached, "Fraction of the rated bandwidth that a BF16 product of one token reaches"
    for name, some in large.query("m == 8192").groupby("gemm_dtype"):
        reached = (2 * some.m * some.n * some.k / FLOPS_MS / some.latency).median()
        yield f"dense_{name}", reached, f"FLOPs of dense {name} matrices at 8,192 tokens, over the rated 16-bit FLOPs"


def moe(timings: pd.DataFrame) -> Figures:
    """Yield the line that the experts' compute time follows against their width, and the spread of the routing."""
    usual = timings.query("moe_ep_size == 1 and num_experts >= 128 and distribution == 'power_law_1.01'")
    usual = usual.replace({"moe_dtype": FORMATS}).assign(width=usual.inter_size / usual.moe_tp_size)
    for name, some in usual.query("num_tokens >= 8192 and width >= 128").groupby("moe_dtype"):
        expert = 3 * some.hidden_size * some.width
        reading = expert * some.num_experts * BYTES[str(name)] / BYTES_MS
        computing = np.sqrt(some.latency**2 - reading**2) / (2 * expert * some.topk * some.num_tokens / FLOPS_MS)
        slope, intercept = np.polyfit(1 / some.width, computing, 1, w=1 / computing)
        yield f"experts_{name}", 1 / intercept, f"FLOPs of very wide {name} experts, over the rated 16-bit FLOPs"
        yield f"half_width_{name}", slope / intercept, f"Width at which {name} experts reach half of that"


def context_attention(timings: pd.DataFrame) -> Figures:
    """Yield the speed of causal attention over long prompts."""
    some = timings.query("window_size == 0 and isl >= 4096 and num_heads >= 16 and head_dim in (128, 256)")
    flops = 2 * some.batch_size * some.isl**2 * some.num_heads * some.head_dim
    reached = (flops / FLOPS_MS / some.latency).median()
    yield "attention", reached, "Fraction of the rated FLOPs that attention reaches on prompts of 4,096 tokens or more"


def generation_attention(timings: pd.DataFrame) -> Figures:
    """Yield the speed of reading a large KV cache."""
    some = timings.query("window_size == 0 and num_heads >= 16")
    value_bytes = some.kv_cache_dtype.map({"bfloat16": 2, "fp8": 1})
    read = 2 * some.batch_size * some.step * some.num_key_value_heads * some.head_dim * value_bytes
    reached = (read / BYTES_MS / some.latency)[read >= 2**28].median()
    yield "cache", reached, "Fraction of the rated bandwidth that attention reaches on 256 MiB of KV cache or more"


def gdn(timings: pd.DataFrame) -> Figures:
    """Yield the cost of linear attention's convolution and scan."""
    some = timings.query("phase == 'context' and num_tokens == 8192 and num_v_heads >= 32")
    values = some.num_v_heads * some.head_k_dim * some.head_v_dim
    flops = (some.latency * FLOPS_MS / values / some.num_tokens).groupby(some.kernel_source).median().sum()
    yield "scan_flops", flops, "Rated FLOPs that linear attention takes for a prompt token, for each value of its state"


def custom_allreduce(timings: pd.DataFrame) -> Figures:
    """Yield the latency and the speed of an all-reduce over PCIe 5 x16."""
    for gpus, some in timings.query("backend == 'vllm_graph'").groupby("num_gpus"):
        latency_us = 1000 * some.query("message_size <= 4096").latency.median()
        yield f"all_reduce_us_{gpus}", latency_us, f"Microseconds of a small all-reduce among {gpus} GPUs over PCIe"
        large = some.query("message_size >= 2**22")
        sent = 2 * (large.num_gpus - 1) / large.num_gpus * 2 * large.message_size
        reached = (sent / PCIE_BYTES_MS / large.latency).median()
        yield f"all_reduce_{gpus}", reached, f"Fraction of PCIe's rated speed in a large all-reduce among {gpus} GPUs"


def main(folder: Path) -> None:
    """Print the table as CSV."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "value", "meaning", "source", "commit", "file"])
    for derive in (gemm, moe, context_attention, generation_attention, gdn, custom_allreduce):
        file = f"{derive.__name__}_perf.parquet"
        for name, value, meaning in derive(pd.read_parquet(folder / file)):
            writer.writerow([name, f"{value:.3g}", meaning, SOURCE, COMMIT, f"{SYSTEM} {file}"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
