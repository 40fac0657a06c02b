# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  kl630-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.999133, cpu_nodes: 0, map: 0.822811, map50: 0.984935, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 25.15}
      output_digest: "0d3e37ee"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "65fb9c08"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
