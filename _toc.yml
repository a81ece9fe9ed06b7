format: jb-book
root: notebooks/overview
parts:
  - caption: Results
    chapters:
      - file: notebooks/qwen-moe
      - file: notebooks/qwen-dense
      - file: notebooks/gemma
      - file: notebooks/nemotron
      - file: notebooks/other-models
      - file: notebooks/power
      - file: notebooks/capacity
      - file: notebooks/machine-room
      - file: notebooks/speed
      - file: notebooks/economics
      - file: notebooks/this-machine
  - caption: How we know
    chapters:
      - file: notebooks/method
      - file: book/reproduce
