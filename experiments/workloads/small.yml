# The standard workloads, shrunk to a few seconds each on two processor cores.
prefill:           {input_len: 128, output_len: 1,  requests: 3, concurrency: 2}
long-prefill:      {input_len: 384, output_len: 1,  requests: 1, concurrency: 1}
single-decode:     {input_len: 16,  output_len: 16, requests: 1, concurrency: 1}
concurrent-decode: {input_len: 8,   output_len: 10, requests: 8, concurrency: 8}
mixed:             {input_len: 48,  output_len: 4,  requests: 4, concurrency: 2}
text-decode:       {kind: text,     output_len: 32, requests: 2, concurrency: 1, for_speculation: true}
