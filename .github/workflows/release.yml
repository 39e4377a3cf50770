name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  distributions:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel --output-dir dist
      - run: pipx run build --sdist
        env:
          PADDLE_OPS_CUDA: "0"
      - uses: actions/upload-artifact@v4
        with:
          name: distributions
          path: dist
