# This runs only as root, with `inferbook book --set-power-caps` or the same flag of `inferbook run`.
# docs/power.md says how caps are set and restored.
title: Power caps
repeats: 3

# These are three of the standard workloads, and the text workload for speculative decoding. concurrent-decode is
# smaller than the standard one, so that it fits in one GPU's KV cache.
workloads:
  prefill:           {input_len: 4096, output_len: 1,    requests: 128, concurrency: 16}
  single-decode:     {input_len: 128,  output_len: 1024, requests: 4,   concurrency: 1}
  concurrent-decode: {input_len: 200,  output_len: 1000, requests: 256, concurrency: 64}
  text-decode:       {kind: text,      output_len: 256,  requests: 12,  concurrency: 1, for_speculation: true}

models:
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    checkpoints:
      nvfp4: Inferact/Qwen3.8-27B-NVFP4
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints:
      nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}

defaults:
  quantization: nvfp4
  context: 32k
  max_num_seqs: 64
  gpu_memory_utilization: 0.92

matrix:
  - model: [qwen3.8-27b, qwen3.6-35b-a3b]
    speculative: [none, mtp]
    power_cap_w: [600, 450, 300, 550, 350, 500, 400]  # shuffled, so that a warming room cannot create a false trend
