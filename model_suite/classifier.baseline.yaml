# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 43.13, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "a9b74058"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "189872ec"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 43.13, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "a9b74058"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "189872ec"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 43.13, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "a9b74058"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "189872ec"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 43.13, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "a9b74058"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "189872ec"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 1, sqnr_db: 44.2, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "eef41415"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 1, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "b8b72ff9"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl530-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 1, sqnr_db: 44.2, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "eef41415"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 1, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "b8b72ff9"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl630-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 40.39, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "f72f8e7f"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "4767deeb"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f0f24b25", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl720-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 1, sqnr_db: 44.2, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "eef41415"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 1, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "b8b72ff9"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl730-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 40.39, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "f72f8e7f"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "4767deeb"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 42.34, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "72312976"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "808fb756"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "e8b21cee", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 43.53, top1: 0.989983, top1_reference: 0.989983, top5: 1, top5_reference: 1}
      output_digest: "552fc14d"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "ec461b2e", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "cfabaf10"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "e8b21cee", options: "ec461b2e", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
