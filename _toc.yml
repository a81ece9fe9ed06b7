format: jb-book
root: notebooks/overview
# A chapter's sections stand on its own page, under its title. Their addresses lead there.
meta: {join_sections: true}
parts:
  - caption: Tools
    chapters:
      - file: notebooks/explorer
        title: Results explorer
      - file: notebooks/calculator
        title: Calculator
      - file: notebooks/decision
        title: Buy, rent or API
  - caption: Models
    chapters:
      - file: notebooks/qwen-moe
        title: Qwen MoE
      - file: notebooks/qwen-dense
        title: Dense Qwen
      - file: notebooks/gemma
        title: Gemma, Nemotron and others
        sections:
          - file: notebooks/nemotron
          - file: notebooks/other-models
  - caption: Configuration
    chapters:
      - file: notebooks/quantization
        title: Quantization and accuracy
        sections:
          - file: notebooks/quality
      - file: notebooks/speculative-decoding
        title: Speculative decoding
      - file: notebooks/scaling
        title: Parallelism and disaggregation
        sections:
          - file: notebooks/disaggregation
      - file: notebooks/engines
        title: Engines
  - caption: Load
    chapters:
      - file: notebooks/concurrency
        title: Concurrency and goodput
        sections:
          - file: notebooks/goodput
          - file: notebooks/conversations
          - file: notebooks/trace
      - file: notebooks/capacity
        title: KV cache and long context
        sections:
          - file: notebooks/long-context
  - caption: Cost and hardware
    chapters:
      - file: notebooks/economics
        title: Cost per token
      - file: notebooks/power
        title: Power and energy
      - file: notebooks/hardware
        title: Hardware
        sections:
          - file: notebooks/machine-room
          - file: notebooks/pitfalls
  - caption: Reference
    chapters:
      - file: notebooks/method
        title: Method and limits
        sections:
          - file: notebooks/speed
          - file: notebooks/limits
          - file: book/reproduce
      - file: notebooks/this-machine
        title: This machine
      - file: notebooks/claims
        title: Claims of the articles
      - file: notebooks/sources
        title: Bibliography
      - file: book/glossary
        title: Glossary
