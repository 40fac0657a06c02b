name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

env:
  NPU_INSTALL: .[suite]
  NPU_CASES: model_suite
  NPU_TARGETS: kl630

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last is the default. Sophgo's toolchain needs 3.10, and onnx2tf 3.12.
          python-version: |
            3.10
            3.12
            3.11
      - run: .ci/run

  # The jobs of ci/github/npu-merge.yml, on the model suite.
  npu-shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: ci/npu.sh install
      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: .npu_cache/entries
          key: npu-shard-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: npu-shard-${{ matrix.shard }}-
      - run: ci/npu.sh run "$NPU_TARGETS" "$SHARD" -n auto
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: .npu_cache/entries
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: npu-results-${{ strategy.job-index }}
          path: npu-results
          overwrite: true

  npu-gate:
    needs: npu-shard
    if: always()  # GitHub counts a required check that was skipped as passed
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: ci/npu.sh install
      - uses: actions/download-artifact@v7
        with:
          pattern: npu-results-*
          path: npu-results
          merge-multiple: true
      - uses: actions/cache/restore@v5
        if: github.event_name != 'push'
        with:
          path: npu-base
          key: npu-base-${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
          restore-keys: npu-base-
      - run: ci/npu.sh gate
        env:
          NPU_JOBS_RESULT: ${{ needs.npu-shard.result }}
      - run: ci/npu.sh keep-base
        if: github.event_name == 'push'
      - uses: actions/cache/save@v5
        if: github.event_name == 'push'
        with:
          path: npu-base
          key: npu-base-${{ github.sha }}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: npu-report
          path: npu-report
          overwrite: true
