# The conformance suite on real ARM, macOS and Windows machines. This workflow has not been run yet:
# the manual's results for ARM and Windows come from emulators, and it has none for macOS.
name: hardware

on:
  workflow_dispatch:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  conform:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Equal seeds draw equal cases only under one version of Hypothesis.
      - run: pip install ".[conformance]" hypothesis==6.178.0
      - run: anyop conform --timeout 300 --json ${{ matrix.os }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.os }}
          path: |
            ${{ matrix.os }}.json
            anyop-failures/

  compare:
    needs: conform
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          path: reports
          merge-multiple: true
      - run: pip install ".[conformance]"
      - run: anyop conform --compare reports/*.json --html machines.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: machines
          path: machines.html
