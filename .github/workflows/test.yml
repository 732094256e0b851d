# What `.ci/run` cannot do on one Linux machine with no container engine.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: "0"

defaults:
  run:
    shell: bash

jobs:
  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      # Tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast
      - name: Package the debug build, and install it in each way
        if: ${{ !cancelled() }}
        run: |
          cargo build --locked
          python packaging/release.py --binary "target/debug/tokenledger${{ runner.os == 'Windows' && '.exe' || '' }}"
          python -m pip install -r tests/interop/packages/requirements.txt
          python tests/interop/packages/check.py dist

  servers:
    name: ${{ matrix.check }}
    strategy:
      fail-fast: false
      matrix:
        check: [grafana, replicated, compose]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      TOKENLEDGER_BIN: ${{ github.workspace }}/target/debug/tokenledger
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - run: cargo build --locked
      - run: python "tests/hosted/${{ matrix.check }}.py"
