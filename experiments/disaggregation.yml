title: Disaggregation
family: false
repeats: 3

workloads:
  prompt-heavy: {input_len: 8k, output_len: 256, requests: 192, concurrency: 48}
  answer-heavy: {input_len: 1k, output_len: 1k, requests: 256, concurrency: 128}
  steady-answers: {kind: goodput, input_len: 4k, output_len: 256, ttft_ms: 4000, tpot_ms: 30, seconds: 60, concurrency: 64}

models:
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}
    settings:
      env: {VLLM_SSM_CONV_STATE_LAYOUT: DS}  # vLLM needs this to transfer a hybrid model's recurrent state

defaults: {quantization: nvfp4}

matrix:
  - parallelism: [replicas2, 1p1d, replicas4, 1p3d, 2p2d, 3p1d]
