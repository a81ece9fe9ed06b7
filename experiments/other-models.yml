# docs/experiments.md explains every key. `named_by` lists the configurations that each cited article describes.
# Where an article does not state a setting, we inferred it.
title: Other models, and four or eight GPUs
workloads: standard
repeats: 3

models:
  deepseek-v4-flash:
    title: DeepSeek-V4-Flash
    architecture: moe
    attention_heads: 64
    checkpoints:
      fp8: deepseek-ai/DeepSeek-V4-Flash
    speculative:
      mtp: {method: mtp, num_speculative_tokens: 2}
    settings:
      context: 128k
      kv_dtype: fp8
      # trust-remote-code runs Python code from the checkpoint's repository. vLLM's recipe for this model sets it too.
      flags: {trust-remote-code: true, block-size: 256}
  gpt-oss-120b:
    architecture: moe
    attention_heads: 64
    checkpoints:
      mxfp4: openai/gpt-oss-120b
  llama-3.3-70b:
    title: Llama 3.3 70B
    architecture: dense
    attention_heads: 64
    checkpoints:
      bf16: meta-llama/Llama-3.3-70B-Instruct  # gated: needs HF_TOKEN
      fp8: nvidia/Llama-3.3-70B-Instruct-FP8
      nvfp4: nvidia/Llama-3.3-70B-Instruct-NVFP4
  qwen3.5-2b:
    title: Qwen3.5-2B
    architecture: dense
    checkpoints:
      bf16: Qwen/Qwen3.5-2B
    settings: {max_num_seqs: 1024}
    recommend: false  # a model this small would win every ranking by throughput

defaults:
  context: 32k
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.26.0  # the vLLM version for DeepSeek-V4-Flash in "Self-Hosted LLM Inference"

# dpN is N replicas on one GPU each, and tp2+dpN is N replicas on two GPUs each. A dense model's replicas are
# independent, but vLLM shares an MoE model's experts among its replicas. For independent replicas of gpt-oss-120b,
# multiply its 1gpu or tp2 throughput by the number of replicas.
matrix:
  - {model: deepseek-v4-flash, quantization: fp8, parallelism: tp2, speculative: [none, mtp]}
  - {model: deepseek-v4-flash, quantization: fp8, parallelism: [dp2+ep, tp4]}
  - {model: gpt-oss-120b, quantization: mxfp4, parallelism: [1gpu, tp2, dp2+ep, dp4+ep, tp2+dp2+ep, tp4]}
  - {model: llama-3.3-70b, quantization: [fp8, nvfp4], parallelism: [1gpu, tp2, dp4, tp2+dp2, tp4]}
  - {model: llama-3.3-70b, quantization: fp8, parallelism: [dp8, tp2+dp4, pp4]}
  - {model: llama-3.3-70b, quantization: fp8, parallelism: tp4, kv_dtype: fp8}
  - {model: llama-3.3-70b, quantization: bf16, parallelism: tp2}
  # This tests vLLM's custom all-reduce on two GPUs. "4× RTX PRO 6000 in one server" says that it works, but
  # "Self-Hosted LLM Inference" had to turn it off.
  - {model: llama-3.3-70b, quantization: fp8, parallelism: tp2, pcie_workarounds: false}
  - {model: qwen3.5-2b, parallelism: [1gpu, tp2, dp2]}

headline:
  - deepseek-v4-flash/fp8/tp2
  - gpt-oss-120b/mxfp4/tp2
  - llama-3.3-70b/nvfp4/tp2
  - qwen3.5-2b/bf16/dp2

named_by:
  two-cards:
    - deepseek-v4-flash/fp8/tp2
  four-cards:
    - {model: [deepseek-v4-flash, gpt-oss-120b], parallelism: tp4}
    - {model: llama-3.3-70b, quantization: fp8, parallelism: [1gpu, dp4, tp2+dp2, tp4]}
  eight-cards:
    - {parallelism: [dp8, tp2+dp4]}
