"""The files that users write: cases, thresholds.yaml, npu.yaml and target profiles."""
