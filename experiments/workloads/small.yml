# The standard five, shrunk to a few seconds each on two processor cores.
prefill:           {input_len: 256,  output_len: 1,  requests: 4, concurrency: 2}
long-prefill:      {input_len: 1024, output_len: 1,  requests: 1, concurrency: 1}
single-decode:     {input_len: 16,   output_len: 32, requests: 1, concurrency: 1}
concurrent-decode: {input_len: 16,   output_len: 16, requests: 8, concurrency: 8}
mixed:             {input_len: 128,  output_len: 8,  requests: 4, concurrency: 2}
