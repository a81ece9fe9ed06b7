# docs/quality-results.md says how to read the results. Each chat template's default decides whether a model reasons.
title: Answer quality
family: false
repeats: 1  # repeats do not narrow the interval of an accuracy; only more items do

workloads:  # 4,160 items. If 5% of answers change, it takes about 4,000 to show that a loss is under one point
  gsm8k:      {kind: quality, task: inspect_evals/gsm8k,    items: 1319, max_tokens: 8k, concurrency: 64}
  mmlu-pro:   {kind: quality, task: inspect_evals/mmlu_pro, items: 2000, max_tokens: 8k, concurrency: 64}
  ifeval:     {kind: quality, task: inspect_evals/ifeval,   items: 541,  max_tokens: 8k, concurrency: 64}
  tool-calls: {kind: quality, task: tool-calls,             items: 200,  max_tokens: 4k, concurrency: 64}
  retrieval:  {kind: quality, task: retrieval, input_len: 56k, items: 100, max_tokens: 2k, concurrency: 4}

# The parsers are those of each model's page in vllm-project/recipes, except where noted.
models:
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    reasoning_parser: qwen3
    tool_parser: qwen3_coder
    checkpoints:
      bf16: Qwen/Qwen3.6-35B-A3B
      fp8: Qwen/Qwen3.6-35B-A3B-FP8
      nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4
      int4: QuantTrio/Qwen3.6-35B-A3B-AWQ
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    reasoning_parser: qwen3
    tool_parser: qwen3_coder
    checkpoints:
      bf16: Qwen/Qwen3.8-27B
      fp8: Qwen/Qwen3.8-27B-FP8
      nvfp4: Inferact/Qwen3.8-27B-NVFP4
      int4: RedHatAI/Qwen3.8-27B-INT4
  gemma4-31b:
    title: Gemma4-31B
    architecture: dense
    reasoning_parser: gemma4
    tool_parser: gemma4
    checkpoints:
      bf16: google/gemma-4-31B-it
      fp8: RedHatAI/gemma-4-31B-it-FP8-dynamic
      nvfp4: nvidia/gemma-4-31B-it-NVFP4
      int4: google/gemma-4-31B-it-qat-w4a16-ct
    speculative:
      mtp: {model: google/gemma-4-31B-it-assistant, num_speculative_tokens: 4}
  nemotron-3-nano:
    title: Nemotron-3-Nano-30B-A3B
    architecture: moe
    reasoning_parser: nemotron_v3  # vLLM's own parser for Nemotron 3; the recipe downloads a plug-in instead
    tool_parser: qwen3_coder
    checkpoints:
      bf16: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
      fp8: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-FP8
      nvfp4: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-NVFP4

defaults:
  context: 64k
  max_num_seqs: 64
  gpu_memory_utilization: 0.92

matrix:
  - model: [qwen3.6-35b-a3b, qwen3.8-27b, gemma4-31b, nemotron-3-nano]
    quantization: [bf16, fp8, nvfp4]
  - {model: [qwen3.6-35b-a3b, qwen3.8-27b, gemma4-31b], quantization: int4}
  # An FP8 KV cache, with BF16 and with NVFP4 weights.
  - {model: [qwen3.6-35b-a3b, qwen3.8-27b, gemma4-31b, nemotron-3-nano], quantization: [bf16, nvfp4], kv_dtype: fp8}
  - {model: [qwen3.6-35b-a3b, qwen3.8-27b, gemma4-31b], quantization: bf16, speculative: mtp}
  # BF16 again, on a new server with another batch size. Its difference from the first BF16 run shows the noise floor.
  - {model: [qwen3.6-35b-a3b, qwen3.8-27b, gemma4-31b, nemotron-3-nano], quantization: bf16, max_num_seqs: 48}
