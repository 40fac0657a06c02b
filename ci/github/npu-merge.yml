# Copy to .github/workflows/, set `env`, and make `npu-gate` a required check.
name: NPU merge gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

env:
  NPU_INSTALL: ./third_party/pytest-npu  # a clone, or "pytest-npu[tflite] @ git+URL@COMMIT"
  NPU_CASES: models  # the folder of your cases
  NPU_TARGETS: kl630,tda4vm
  NPU_TOOLCHAINS: ""  # vendors' toolchains that must really have run, as in kneron,tidl
  NPU_IMAGES: ""  # the container images that npu.yaml names, as in kneron/toolchain:v0.33.1
  NPU_CACHE_GB: "0.5"  # for each job; GitHub gives a repository 10 GB for all of its caches
  NPU_ALLOW_LOST: ""  # tests removed on purpose, as in old_model.*

jobs:
  npu-shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: ci/npu.sh install
      - run: ci/npu.sh pull
      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: .npu_cache/entries
          key: npu-shard-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: npu-shard-${{ matrix.shard }}-
      - run: ci/npu.sh run "$NPU_TARGETS" "$SHARD" -n auto
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      # Only the main branch saves, so that pull requests do not evict the gate's base.
      - run: ci/npu.sh prune-cache
        id: prune
        if: ${{ !cancelled() && steps.cache.outcome == 'success' && github.event_name == 'push' }}
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.prune.outcome == 'success' }}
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
          submodules: recursive
          lfs: true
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
