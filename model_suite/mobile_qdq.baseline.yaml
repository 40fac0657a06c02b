# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  kl630-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl630-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
