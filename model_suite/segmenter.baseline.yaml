# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  kl630-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998215, cpu_nodes: 0, miou: 0.910785, miou_reference: 0.91254, pixel_accuracy: 0.988223, pixel_accuracy_reference: 0.988469, sqnr_db: 31.93}
      output_digest: "c9a5d33f"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "2e9cb8f7"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
