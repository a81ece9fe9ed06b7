# Every model family runs these five workloads. These definitions are ours. They match the text of "Self-Hosted LLM
# Inference": 4K prompts for prefill, and 1,000 concurrent requests that need about 1.2M tokens of KV cache.
prefill:           {input_len: 4096,  output_len: 1,    requests: 128,  concurrency: 16}
long-prefill:      {input_len: 32000, output_len: 1,    requests: 16,   concurrency: 4}
single-decode:     {input_len: 128,   output_len: 1024, requests: 4,    concurrency: 1}
concurrent-decode: {input_len: 200,   output_len: 1000, requests: 1000, concurrency: 1000}
mixed:             {input_len: 2048,  output_len: 256,  requests: 256,  concurrency: 64}
# Random tokens distort the acceptance rate, so speculative decoding and its baseline are also measured on real text.
text-decode:       {kind: text,       output_len: 256,  requests: 12,   concurrency: 1, for_speculation: true}
