# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.46, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "7094b36c"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "92402bee"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am62a-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 31.59, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "c03f83c4"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "9e151061"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.46, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "7094b36c"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "92402bee"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 31.59, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "c03f83c4"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "9e151061"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.46, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "7094b36c"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "92402bee"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 31.59, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "c03f83c4"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "9e151061"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 34.46, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "7094b36c"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "92402bee"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "522c66e0", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 31.59, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "c03f83c4"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "9e151061"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "dea6aa99", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl520-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "2d83f26c", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl530-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl530-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "f822b350", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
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
  kl720-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl720-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "7978bfec", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl730-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  kl730-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 1, cpu_nodes: 0, sqnr_db: 30.44, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "08bbc2c8"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "faa93556"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "a864df12", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.989983, cpu_nodes: 0, sqnr_db: 18.25, top1: 0.988314, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "925762fa"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "1bf76b6c", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "6b100669"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "1bf76b6c", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tda4vm-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 599
      figures: {agreement: 0.989983, cpu_nodes: 0, sqnr_db: 18.25, top1: 0.988314, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "925762fa"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "1bf76b6c", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "6b100669"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "1bf76b6c", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-keep:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 36.42, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "06b5de0f"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "f91a3f16", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "4ad42c94"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "f91a3f16", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tflm-builtin-requantize:
    convert:
      samples: 599
      figures: {agreement: 1, mismatches: 0, top1: 0.991653, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      fingerprints: {evaluation: "aa3a70c0", model: "a5a802b1", options: "1c72f318", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 599
      figures: {agreement: 0.998331, cpu_nodes: 0, sqnr_db: 35.48, top1: 0.993322, top1_reference: 0.991653, top5: 1, top5_reference: 1}
      output_digest: "d6a37775"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "77b83e85", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d81b5076"
      fingerprints: {calibration: "003899ec", evaluation: "aa3a70c0", model: "a5a802b1", options: "77b83e85", preprocess: "55aec3ee", scoring: "f7d9b52a", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
