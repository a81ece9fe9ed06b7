# A quality experiment that is small enough for a CPU. Its runs ship with the report, and `inferbook book` skips it.
# To repeat it: inferbook run experiments/quality-cpu.yml
title: Answer quality of a small model
family: false
repeats: 2
restart: true

workloads:
  arithmetic: {kind: quality, task: arithmetic-easy, items: 300, max_tokens: 32}
  retrieval: {kind: quality, task: retrieval, items: 20, input_len: 384, max_tokens: 32}

models:
  smollm2-360m:
    title: SmolLM2-360M-Instruct
    architecture: dense
    attention_heads: 15
    recommend: false
    checkpoints:
      bf16: HuggingFaceTB/SmolLM2-360M-Instruct

defaults:
  context: 1024
  max_num_seqs: 32

# AVX2 has no 16-bit arithmetic, so the CPU runs the model in float32.
cpu:
  kv_dtype: auto
  flags: {dtype: float32, enforce-eager: true, kv-cache-memory-bytes: 1G}

matrix:
  - speculative: [none, ngram]
