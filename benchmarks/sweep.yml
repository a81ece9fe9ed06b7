# Two servers, five workloads, three repeats. Each run is one to three seconds of load on two processor cores.
repeats: 3
workloads:
  prefill:           {input_len: 128, output_len: 1,  requests: 3, concurrency: 2}
  long-prefill:      {input_len: 384, output_len: 1,  requests: 1, concurrency: 1}
  single-decode:     {input_len: 16,  output_len: 16, requests: 1, concurrency: 1}
  concurrent-decode: {input_len: 8,   output_len: 8,  requests: 8, concurrency: 8}
  mixed:             {input_len: 32,  output_len: 4,  requests: 4, concurrency: 2}
models:
  smollm2-135m:
    architecture: dense
    checkpoints: {bf16: HuggingFaceTB/SmolLM2-135M-Instruct}
defaults: {context: 2048}
cpu:
  kv_dtype: auto
  flags: {dtype: float32, enforce-eager: true, kv-cache-memory-bytes: 256M}
matrix:
  - max_num_seqs: [8, 16]
