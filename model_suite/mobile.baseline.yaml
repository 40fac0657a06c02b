# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  kl630-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.99, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "4ffa7212"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bcfc0de8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
