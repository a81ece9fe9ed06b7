# The short experiment that every `inferbook book` runs first, with or without a GPU.
title: This machine
smoke: true
workloads: small
repeats: 3

models:
  smollm2-135m:
    title: SmolLM2-135M-Instruct
    architecture: dense
    attention_heads: 9
    checkpoints:
      bf16: HuggingFaceTB/SmolLM2-135M-Instruct

defaults:
  context: 2048
  max_num_seqs: 16

# These settings apply only without a GPU. AVX2 has no 16-bit arithmetic, so the CPU runs the model in float32.
cpu:
  kv_dtype: auto
  flags: {dtype: float32, enforce-eager: true, kv-cache-memory-bytes: 256M}

matrix:
  - parallelism: 1gpu
