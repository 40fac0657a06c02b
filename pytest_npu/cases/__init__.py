"""What users write: cases, thresholds.yaml and npu.yaml."""
