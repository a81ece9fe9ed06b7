title: Goodput
family: false
repeats: 3

workloads:  # replace these example SLOs with your own. The lengths are those of `chat` in conversations.yml
  chat: {kind: goodput, input_len: 1024, output_len: 256, ttft_ms: 2000, tpot_ms: 50, attainment: 90%, seconds: 60}

models:
  qwen3.8-27b:
    title: Qwen3.8-27B
    architecture: dense
    checkpoints: {nvfp4: Inferact/Qwen3.8-27B-NVFP4}
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}

defaults: {quantization: nvfp4, pcie_workarounds: true}

matrix:
  - {model: qwen3.8-27b, parallelism: [1gpu, tp2]}
  - {model: qwen3.6-35b-a3b, parallelism: [1gpu, dp2+ep]}
