# docs/traffic.md gives the sources of these workloads' lengths and pauses.
title: Conversations
family: false
repeats: 1  # one is enough, because each run has hundreds of requests

workloads:
  chat:
    {kind: conversations, sessions: 512, concurrency: 256, turns: 5, system_len: 256, input_len: 128, output_len: 256, think_s: 20}
  rag:
    {kind: conversations, sessions: 256, concurrency: 64, turns: 3, system_len: 512, input_len: 4096, output_len: 384, think_s: 20}
  coding-agent:
    {kind: conversations, sessions: 32, concurrency: 16, turns: 40, system_len: 13000, first_len: 2500, input_len: 1700,
     output_len: 500, think_s: 11}
  # For comparison: the fixed-length load of the model experiments, which is this server's best case.
  synthetic: {input_len: 200, output_len: 1000, requests: 1000, concurrency: 1000}

models:
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {bf16: Qwen/Qwen3.6-35B-A3B, nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}

defaults: {context: 256k, max_num_seqs: 512, gpu_memory_utilization: 0.92, prefix_caching: true, pcie_workarounds: true}

matrix:
  - {quantization: bf16, parallelism: tp2, speculative: mtp}
  - {quantization: nvfp4, parallelism: 1gpu}

named_by:
  two-cards: {quantization: bf16}
