# docs/experiments.md explains every key. `named_by` lists the configurations that each cited article describes.
# Where an article does not state a setting, we inferred it.
title: Qwen3.8 and dense Qwen
workloads: standard
repeats: 3

models:
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    attention_heads: 24
    checkpoints:
      bf16: Qwen/Qwen3.8-27B
      fp8: Qwen/Qwen3.8-27B-FP8
      nvfp4: Inferact/Qwen3.8-27B-NVFP4
      int4: RedHatAI/Qwen3.8-27B-INT4
    speculative:
      dflash: {method: dflash, model: incoai/Qwen3.8-27B-DFlash2, num_speculative_tokens: 7}  # trained to draft 7
  qwen3.8-flash-next:
    title: Qwen3.8-Flash-Next
    architecture: moe
    attention_heads: 24
    checkpoints:
      fp8: Qwen/Qwen3.8-Flash-Next-FP8
      nvfp4: Inferact/Qwen3.8-Flash-Next-NVFP4
    settings:
      env: {VLLM_PLE_CPU_OFFLOAD: 1}  # keeps the n-gram table in host memory, as vLLM 0.33 does by default
  qwen3.6-27b:
    title: Qwen3.6-27B
    architecture: dense
    attention_heads: 24
    checkpoints:
      bf16: Qwen/Qwen3.6-27B
      nvfp4: nvidia/Qwen3.6-27B-NVFP4
    speculative:
      dflash: {method: dflash, model: z-lab/Qwen3.6-27B-DFlash, num_speculative_tokens: 15}

defaults:
  context: 256k
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.28.0  # the version for Qwen3.8-27B in "Self-Hosted LLM Inference", where Flash-Next needed a dev build

matrix:
  - model: qwen3.8-27b
    quantization: [bf16, nvfp4]
    parallelism: [1gpu, tp2]
    speculative: [none, mtp, dflash]
  - model: qwen3.8-27b
    quantization: [fp8, int4]
    parallelism: [1gpu, tp2]
  - {model: qwen3.8-27b, quantization: nvfp4, parallelism: [pp2, dp2]}
  - {model: qwen3.8-27b, quantization: nvfp4, parallelism: tp2, kv_dtype: fp8}
  # The settings of the RTX PRO 6000 in "RTX PRO 6000 vs Two RTX 4090s".
  - {model: qwen3.8-27b, quantization: int4, speculative: mtp, kv_dtype: fp8, prefix_caching: true, max_num_seqs: 128}
  # Four and eight independent replicas.
  - {model: qwen3.8-27b, quantization: fp8, parallelism: [dp4, dp8], kv_dtype: fp8}
  - model: qwen3.8-flash-next
    quantization: [fp8, nvfp4]
    parallelism: [tp2+ep, dp2+ep]
    speculative: [none, mtp]
  - model: qwen3.6-27b
    quantization: [bf16, nvfp4]
    parallelism: [1gpu, tp2]
    speculative: [none, mtp]
  - {model: qwen3.6-27b, quantization: bf16, parallelism: tp2, speculative: dflash}

exclude:
  - {parallelism: dp2+ep, speculative: mtp}
  # This model's NVFP4 checkpoint failed to load in "Self-Hosted LLM Inference".
  - {model: qwen3.8-flash-next, quantization: nvfp4, speculative: mtp}
  - {model: qwen3.6-27b, parallelism: 1gpu, speculative: mtp}

headline:
  - qwen3.8-27b/nvfp4/tp2
  - qwen3.8-flash-next/fp8/tp2+ep
  - qwen3.6-27b/nvfp4/tp2

named_by:
  two-cards:
    - {model: qwen3.8-27b, quantization: [bf16, nvfp4], parallelism: [1gpu, tp2], speculative: none, kv_dtype: bf16}
    - {model: qwen3.8-27b, quantization: [bf16, nvfp4], parallelism: tp2, speculative: [mtp, dflash]}
    - qwen3.8-27b/bf16/1gpu/dflash
    - {model: qwen3.8-flash-next, parallelism: tp2+ep}
    - qwen3.6-27b/bf16/tp2/dflash
  4090s:
    - {quantization: int4, speculative: mtp}
  eight-cards:
    - {parallelism: dp8}
