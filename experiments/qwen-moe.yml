# docs/experiments.md explains every key. `named_by` lists the configurations that each cited article describes.
# Where an article does not state a setting, we inferred it.
title: Qwen MoE
workloads: standard
repeats: 3

models:
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    attention_heads: 16
    checkpoints:
      bf16: Qwen/Qwen3.6-35B-A3B
      fp8: Qwen/Qwen3.6-35B-A3B-FP8
      nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}
      dflash: {method: dflash, model: z-lab/Qwen3.6-35B-A3B-DFlash, num_speculative_tokens: 15}
    settings: {max_num_seqs: 512}
  qwen3.5-122b-a10b:
    title: Qwen3.5-122B-A10B
    architecture: moe
    attention_heads: 32
    checkpoints:
      fp8: Qwen/Qwen3.5-122B-A10B-FP8
      nvfp4: nvidia/Qwen3.5-122B-A10B-NVFP4
      int4: Qwen/Qwen3.5-122B-A10B-GPTQ-Int4
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 1}

defaults:
  context: 256k
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.25.1  # the vLLM version in "Self-Hosted LLM Inference", whose DFlash runs used 0.26.0

matrix:
  - model: qwen3.6-35b-a3b
    quantization: [bf16, fp8, nvfp4]
    parallelism: [1gpu, tp2, dp2+ep]
    speculative: [none, mtp]
  - model: qwen3.6-35b-a3b
    quantization: [bf16, nvfp4]
    parallelism: tp2
    speculative: dflash
    max_num_seqs: 128  # lowered, because every sequence keeps a recurrent state for each draft token
  # These start from NVFP4 on two GPUs, and change one setting at a time.
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: [pp2, dp2]}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: tp2, speculative: ngram}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: tp2, kv_dtype: fp8}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: tp2, attention_backend: [flashinfer, triton_attn]}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: tp2, prefix_caching: true}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4, parallelism: tp2, context: 32k}
  - model: qwen3.5-122b-a10b
    quantization: [fp8, nvfp4, int4]
    parallelism: [tp2, dp2+ep]
    speculative: [none, mtp]

exclude:
  # Speculative decoding is meant to speed up a single user, who gains nothing from a second replica.
  - {parallelism: dp2+ep, speculative: mtp}

headline:
  - qwen3.6-35b-a3b/nvfp4/dp2+ep
  - qwen3.5-122b-a10b/nvfp4/tp2

named_by:
  two-cards:
    - {model: qwen3.6-35b-a3b, quantization: [bf16, nvfp4], parallelism: [1gpu, dp2+ep], speculative: none}
    - {model: qwen3.6-35b-a3b, quantization: [bf16, fp8], parallelism: [tp2, dp2+ep], speculative: none}
    - {model: qwen3.6-35b-a3b, quantization: [bf16, nvfp4], parallelism: tp2, speculative: mtp}
    - {model: qwen3.6-35b-a3b, quantization: bf16, speculative: dflash}
    - qwen3.6-35b-a3b/nvfp4/tp2
    - qwen3.5-122b-a10b/nvfp4/tp2
