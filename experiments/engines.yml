# docs/engines.md explains how each setting reaches each engine.
title: vLLM, SGLang and llama.cpp
family: false
repeats: 3

workloads:
  prefill:  {input_len: 4096, output_len: 1, requests: 32, concurrency: 4}
  users:    {kind: text, output_len: 256, concurrency: [1, 8, 32], waves: 4}
  mixed:    {input_len: 2048, output_len: 256, requests: 128, concurrency: 32}
  # The engines load different checkpoints, so compare their accuracy along with their speed.
  arithmetic: {kind: quality, task: arithmetic, items: 200, max_tokens: 7168, concurrency: 32}

models:
  qwen3.6-27b:
    title: Qwen3.6-27B
    architecture: dense
    attention_heads: 24
    reasoning_parser: qwen3
    checkpoints:
      bf16: Qwen/Qwen3.6-27B
      q8_0: unsloth/Qwen3.6-27B-GGUF/Qwen3.6-27B-Q8_0.gguf
      ud-q4_k_xl: unsloth/Qwen3.6-27B-GGUF/Qwen3.6-27B-UD-Q4_K_XL.gguf
      nvfp4: nvidia/Qwen3.6-27B-NVFP4
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    attention_heads: 16
    reasoning_parser: qwen3
    checkpoints:
      fp8: Qwen/Qwen3.6-35B-A3B-FP8
      q8_0: unsloth/Qwen3.6-35B-A3B-GGUF/Qwen3.6-35B-A3B-Q8_0.gguf
      ud-q4_k_xl: unsloth/Qwen3.6-35B-A3B-GGUF/Qwen3.6-35B-A3B-UD-Q4_K_XL.gguf
      nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4

# llama.cpp allocates the whole context for each concurrent request, so all engines get limits small enough for it.
defaults: {context: 8k, max_num_seqs: 32}

matrix:
  - {model: qwen3.6-27b, engine: [vllm, sglang], quantization: [bf16, nvfp4]}
  - {model: qwen3.6-35b-a3b, engine: [vllm, sglang], quantization: [fp8, nvfp4]}
  - {model: [qwen3.6-27b, qwen3.6-35b-a3b], engine: llama.cpp, quantization: [q8_0, ud-q4_k_xl]}
