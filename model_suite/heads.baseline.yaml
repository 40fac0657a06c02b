# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 31.44, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 43.54, ink: 43.27, logits: 31.44}
      output_digest: "0ad76e45"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d280df75"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 31.44, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 43.54, ink: 43.27, logits: 31.44}
      output_digest: "0ad76e45"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d280df75"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 31.44, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 43.54, ink: 43.27, logits: 31.44}
      output_digest: "0ad76e45"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d280df75"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 31.44, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 43.54, ink: 43.27, logits: 31.44}
      output_digest: "0ad76e45"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d280df75"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "91e11087", preprocess: "55aec3ee", scoring: "86669419", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 3, sqnr_db: 27.64, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39.59, ink: 38.76, logits: 27.64}
      output_digest: "880ec9d3"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 3, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "99752882"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl530-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 27.64, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39, ink: 38, logits: 27.64}
      output_digest: "e173e7f0"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "7a3f7a27"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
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
  kl720-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 27.64, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39, ink: 38, logits: 27.64}
      output_digest: "e173e7f0"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "7a3f7a27"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl730-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 27.64, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39, ink: 38, logits: 27.64}
      output_digest: "e173e7f0"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "7a3f7a27"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "86669419", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 26.34, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 39.44, ink: 39.19, logits: 26.34}
      output_digest: "d258d1f2"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "86669419", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "c1724bdf"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "86669419", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "6ca544cf", options: "1c72f318", preprocess: "55aec3ee", scoring: "86669419", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 31.14, top1: 0.984975, top1_reference: 0.984975, top5: 1, top5_reference: 1}
      output_sqnr_db: {box: 42.16, ink: 43.03, logits: 31.14}
      output_digest: "f72f14fb"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "ec461b2e", preprocess: "55aec3ee", scoring: "86669419", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "925d9bf7"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "6ca544cf", options: "ec461b2e", preprocess: "55aec3ee", scoring: "86669419", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
