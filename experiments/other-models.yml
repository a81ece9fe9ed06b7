# docs/experiments.md explains every key. Where an article leaves a setting unstated, `named_by` marks our reading of it.
title: Other models, and four or eight cards
workloads: standard
repeats: 3

models:
  deepseek-v4-flash:
    title: DeepSeek-V4-Flash
    architecture: moe
    attention_heads: 64
    checkpoints:
      fp8: deepseek-ai/DeepSeek-V4-Flash
    speculation:
      mtp: {method: mtp, num_speculative_tokens: 2}
    settings:
      context: 128k
      kv_dtype: fp8
      # trust-remote-code runs Python from this repository, as vLLM's recipe for it does.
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
      bf16: meta-llama/Llama-3.3-70B-Instruct  # gated
      fp8: nvidia/Llama-3.3-70B-Instruct-FP8
      nvfp4: nvidia/Llama-3.3-70B-Instruct-NVFP4
  qwen3.5-2b:
    title: Qwen3.5-2B
    architecture: dense
    checkpoints:
      bf16: Qwen/Qwen3.5-2B
    settings: {max_num_seqs: 1024}
    recommend: false  # so small a model would win every ranking by speed

defaults:
  context: 32k
  gpu_memory_utilization: 0.92
  pcie_workarounds: true
  # engine: 0.26.0  # the two-card article's version for DeepSeek-V4-Flash

# dpN is N copies, and tp2+dpN is N pairs. A dense model's copies are independent. An MoE model's share their experts
# in vLLM, so for wholly independent copies of gpt-oss-120b read its 1gpu and tp2 rows once per copy.
matrix:
  - {model: deepseek-v4-flash, weights: fp8, layout: tp2, speculation: [none, mtp]}
  - {model: deepseek-v4-flash, weights: fp8, layout: [dp2+ep, tp4]}
  - {model: gpt-oss-120b, weights: mxfp4, layout: [1gpu, tp2, dp2+ep, dp4+ep, tp2+dp2+ep, tp4]}
  - {model: llama-3.3-70b, weights: [fp8, nvfp4], layout: [1gpu, tp2, dp4, tp2+dp2, tp4]}
  - {model: llama-3.3-70b, weights: fp8, layout: [dp8, tp2+dp4, pp4]}
  - {model: llama-3.3-70b, weights: fp8, layout: tp4, kv_dtype: fp8}
  - {model: llama-3.3-70b, weights: bf16, layout: tp2}
  # The four-card article says that a pair keeps vLLM's fast all-reduce; the two-card one had to turn it off.
  - {model: llama-3.3-70b, weights: fp8, layout: tp2, pcie_workarounds: false}
  - {model: qwen3.5-2b, layout: [1gpu, tp2, dp2]}

headline:
  - deepseek-v4-flash/fp8/tp2
  - gpt-oss-120b/mxfp4/tp2
  - llama-3.3-70b/nvfp4/tp2
  - qwen3.5-2b/bf16/dp2

named_by:
  two-cards:
    - deepseek-v4-flash/fp8/tp2
  four-cards:
    - {model: [deepseek-v4-flash, gpt-oss-120b], layout: tp4}
    - {model: llama-3.3-70b, weights: fp8, layout: [1gpu, dp4, tp2+dp2, tp4]}
  eight-cards:
    - {layout: [dp8, tp2+dp4]}
