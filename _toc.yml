format: jb-book
root: notebooks/overview
parts:
  - caption: Models
    chapters:
      - file: notebooks/qwen-moe
      - file: notebooks/qwen-dense
      - file: notebooks/gemma
      - file: notebooks/nemotron
      - file: notebooks/other-models
      - file: notebooks/power
  - caption: Real traffic
    chapters:
      - file: notebooks/concurrency
      - file: notebooks/goodput
      - file: notebooks/conversations
      - file: notebooks/trace
      - file: notebooks/long-context
      - file: notebooks/disaggregation
  - caption: Sizing and cost
    chapters:
      - file: notebooks/capacity
      - file: notebooks/machine-room
      - file: notebooks/speed
      - file: notebooks/economics
  - caption: How we know
    chapters:
      - file: notebooks/this-machine
      - file: notebooks/method
      - file: book/reproduce
