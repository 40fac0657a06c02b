# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.834435, map50: 0.983232, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 28.73}
      output_digest: "84f12314"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "ac9d958c"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.834435, map50: 0.983232, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 28.73}
      output_digest: "84f12314"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "ac9d958c"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.834435, map50: 0.983232, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 28.73}
      output_digest: "84f12314"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "ac9d958c"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.834435, map50: 0.983232, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 28.73}
      output_digest: "84f12314"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "ac9d958c"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "b0827c74", preprocess: "55aec3ee", scoring: "5477342e", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.999133, cpu_nodes: 13, map: 0.823499, map50: 0.984818, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 25.16}
      output_digest: "40b5f21c"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 13, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "4b4ae9b8"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl530-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.999133, cpu_nodes: 0, map: 0.822811, map50: 0.984935, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 25.15}
      output_digest: "0d3e37ee"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "65fb9c08"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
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
  kl720-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.999133, cpu_nodes: 0, map: 0.822811, map50: 0.984935, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 25.15}
      output_digest: "0d3e37ee"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "65fb9c08"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl730-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.999133, cpu_nodes: 0, map: 0.822811, map50: 0.984935, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 25.15}
      output_digest: "0d3e37ee"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "65fb9c08"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "727d45d5", preprocess: "55aec3ee", scoring: "5477342e", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.83007, map50: 0.981108, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 22.28}
      output_digest: "0a769749"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "8870d37b", preprocess: "55aec3ee", scoring: "5477342e", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "0d28ff7b"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "8870d37b", preprocess: "55aec3ee", scoring: "5477342e", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, map: 0.847641, map50: 0.983717, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 100}
      fingerprints: {evaluation: "bb58292b", model: "9e8f9334", options: "1c72f318", preprocess: "55aec3ee", scoring: "5477342e", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 1, cpu_nodes: 0, map: 0.835073, map50: 0.983303, map50_reference: 0.983717, map_reference: 0.847641, sqnr_db: 28.57}
      output_digest: "42060d7b"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "3c01a270", preprocess: "55aec3ee", scoring: "5477342e", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bad9005f"
      fingerprints: {calibration: "4cde5161", evaluation: "bb58292b", model: "9e8f9334", options: "3c01a270", preprocess: "55aec3ee", scoring: "5477342e", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
