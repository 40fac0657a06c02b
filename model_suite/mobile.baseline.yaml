# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.79, top1: 0.991653, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "90a8d8ad"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "0cc34988"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.79, top1: 0.991653, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "90a8d8ad"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "0cc34988"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.79, top1: 0.991653, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "90a8d8ad"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "0cc34988"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.79, top1: 0.991653, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "90a8d8ad"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "0cc34988"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "91e11087", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.99, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "4ffa7212"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bcfc0de8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl530-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.99, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "4ffa7212"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bcfc0de8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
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
  kl720-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.99, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "4ffa7212"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bcfc0de8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl730-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.99, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "4ffa7212"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "bcfc0de8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.994992, cpu_nodes: 0, sqnr_db: 18.52, top1: 0.991653, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "28e25442"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "55edecd2"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-default:
    convert:
      samples: 599
      figures: {agreement: 1, sqnr_db: 100, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a897576e", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 34.94, top1: 0.993322, top1_reference: 0.993322, top5: 1, top5_reference: 1}
      output_digest: "88d6c7cf"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "ec461b2e", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "419d1e0e"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a897576e", options: "ec461b2e", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
