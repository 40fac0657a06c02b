# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  kl630-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 27.64, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39, ink: 38, logits: 27.64}
      output_digest: "e173e7f0"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "7a3f7a27"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
