# docs/experiments.md explains every key. `named_by` lists the configurations that each cited article describes.
# Where an article does not state a setting, we inferred it.
title: Gemma
workloads: standard
repeats: 3

models:
  gemma4-26b-a4b:
    title: Gemma4-26B-A4B
    architecture: moe
    attention_heads: 16
    checkpoints:
      bf16: google/gemma-4-26B-A4B-it
      fp8: RedHatAI/gemma-4-26B-A4B-it-FP8-dynamic
      nvfp4: nvidia/Gemma-4-26B-A4B-NVFP4
    settings: {max_num_seqs: 512}
  gemma4-31b:
    title: Gemma4-31B
    architecture: dense
    attention_heads: 32
    checkpoints:
      bf16: google/gemma-4-31B-it
      nvfp4: nvidia/gemma-4-31B-it-NVFP4
      int4: google/gemma-4-31B-it-qat-w4a16-ct
    speculative:
      mtp: {model: google/gemma-4-31B-it-assistant, num_speculative_tokens: 4}

defaults:
  context: 128k  # with the dense model in BF16, a 256K request does not fit on one GPU
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.25.1  # the vLLM version in "Self-Hosted LLM Inference"

matrix:
  - model: gemma4-26b-a4b
    quantization: [bf16, fp8, nvfp4]
    parallelism: [1gpu, tp2, dp2+ep]
  - model: gemma4-31b
    quantization: [bf16, nvfp4, int4]
    parallelism: [1gpu, tp2]
    speculative: [none, mtp]
  - {model: gemma4-31b, quantization: nvfp4, parallelism: dp2}

exclude:
  - {quantization: nvfp4, speculative: mtp}

headline:
  - gemma4-26b-a4b/nvfp4/dp2+ep
  - gemma4-31b/int4/tp2

named_by:
  two-cards:
    - {model: gemma4-26b-a4b, quantization: bf16, parallelism: [1gpu, tp2]}
    - {model: gemma4-31b, quantization: bf16}
    - {model: gemma4-31b, quantization: int4, parallelism: 1gpu}
    - gemma4-31b/int4/tp2
