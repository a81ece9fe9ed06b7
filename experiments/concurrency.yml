title: Concurrency
family: false
repeats: 3

workloads:  # short prompts and outputs of 256 tokens, as in "RTX PRO 6000 vs Two RTX 4090s"
  users: {kind: text, output_len: 256, concurrency: [1, 2, 4, 8, 16, 32, 64, 128], waves: 4}

models:
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    checkpoints: {int4: RedHatAI/Qwen3.8-27B-INT4, nvfp4: Inferact/Qwen3.8-27B-NVFP4}
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}

defaults: {max_num_seqs: 128, pcie_workarounds: true}

matrix:
  - {model: qwen3.8-27b, quantization: int4, speculative: [none, mtp], parallelism: [1gpu, tp2], kv_dtype: fp8}
  - {model: qwen3.6-35b-a3b, quantization: nvfp4}

named_by:
  4090s: {model: qwen3.8-27b, speculative: mtp, parallelism: 1gpu}
