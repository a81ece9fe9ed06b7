title: Trace
family: false
repeats: 1

workloads:  # the example trace is made up. Replace it with your own, and choose the speeds at which to replay it
  example: {kind: trace, file: traces/example.csv, speed: [1, 4]}

models:
  qwen3.6-35b-a3b:
    title: Qwen3.6-35B-A3B
    architecture: moe
    checkpoints: {nvfp4: nvidia/Qwen3.6-35B-A3B-NVFP4}

defaults: {quantization: nvfp4, prefix_caching: true}

matrix:
  - parallelism: 1gpu
