# For a GPU node, from the root of a clone: conda env create -f environment.yml
# conda brings what vLLM needs to compile its kernels. inferbook's dependencies and vLLM come from pyproject.toml.
name: inferbook
channels: [conda-forge]  # without `nodefaults`, which conda 26.7 takes for a channel's name
dependencies:
  - python=3.12
  - pip
  - make
  - cuda-version=13.0  # that of the torch which vLLM pins
  - cuda-nvcc
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - libcurand-dev
  - pip:
      - --editable .[gpu,dev]
