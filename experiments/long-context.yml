title: Long context
family: false
repeats: 3

workloads:
  prompt: {kind: repeated, input_len: [4k, 16k, 64k, 128k, 200000, 256000]}
  intruder: {kind: interference, input_len: [16k, 128k], concurrency: 16, output_len: 4096, after_s: 5}

models:
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    checkpoints: {int4: RedHatAI/Qwen3.8-27B-INT4}
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}

defaults: {context: 256k, max_num_seqs: 128, kv_dtype: fp8, prefix_caching: true}

matrix:
  - {model: qwen3.8-27b, quantization: int4}
  - {model: qwen3.8-27b, quantization: int4, flags: {max-num-batched-tokens: 2048}}  # smaller prefill chunks
  - {model: qwen3.6-35b-a3b, quantization: nvfp4}
