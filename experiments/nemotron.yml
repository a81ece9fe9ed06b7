# docs/experiments.md explains every key. `named_by` lists the configurations that each cited article describes.
# Where an article does not state a setting, we inferred it.
title: Nemotron
workloads: standard
repeats: 3

models:
  nemotron-3-super:
    title: Nemotron-3-Super-120B-A12B
    architecture: moe
    attention_heads: 32
    checkpoints:
      fp8: nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-FP8
      nvfp4: nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-NVFP4
  nemotron-3-nano:
    title: Nemotron-3-Nano-30B-A3B
    architecture: moe
    attention_heads: 32
    checkpoints:
      bf16: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
      fp8: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-FP8
      nvfp4: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-NVFP4
    settings: {max_num_seqs: 512}

defaults:
  context: 256k
  kv_dtype: fp8  # the quantized checkpoints declare this, and the published KV cache size implies it
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.25.1  # the vLLM version in "Self-Hosted LLM Inference"

matrix:
  - model: nemotron-3-super
    quantization: [fp8, nvfp4]
    parallelism: [tp2, dp2+ep]
    speculative: [none, mtp]
  # Few recurrent states fit on one GPU.
  - {model: nemotron-3-super, quantization: nvfp4, parallelism: 1gpu, max_num_seqs: 64}
  - model: nemotron-3-nano
    quantization: [bf16, fp8, nvfp4]
    parallelism: [1gpu, dp2+ep]

exclude:
  - {parallelism: dp2+ep, speculative: mtp}

headline:
  - nemotron-3-super/nvfp4/tp2
  - nemotron-3-nano/nvfp4/dp2+ep

named_by:
  two-cards:
    - {model: nemotron-3-super, quantization: nvfp4, parallelism: tp2}
