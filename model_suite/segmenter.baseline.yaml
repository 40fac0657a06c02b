# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.
format: 1
cells:
  am62a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998876, cpu_nodes: 0, miou: 0.911575, miou_reference: 0.91254, pixel_accuracy: 0.988342, pixel_accuracy_reference: 0.988469, sqnr_db: 36.79}
      output_digest: "8314fa3a"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "275ac7ca"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "86852b9e", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am67a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998876, cpu_nodes: 0, miou: 0.911575, miou_reference: 0.91254, pixel_accuracy: 0.988342, pixel_accuracy_reference: 0.988469, sqnr_db: 36.79}
      output_digest: "8314fa3a"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "275ac7ca"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "b7a8a055", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am68a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998876, cpu_nodes: 0, miou: 0.911575, miou_reference: 0.91254, pixel_accuracy: 0.988342, pixel_accuracy_reference: 0.988469, sqnr_db: 36.79}
      output_digest: "8314fa3a"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "275ac7ca"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "5dd20a66", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  am69a-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998876, cpu_nodes: 0, miou: 0.911575, miou_reference: 0.91254, pixel_accuracy: 0.988342, pixel_accuracy_reference: 0.988469, sqnr_db: 36.79}
      output_digest: "8314fa3a"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "275ac7ca"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "91e11087", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "93ff1a17", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl520-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998201, cpu_nodes: 2, miou: 0.910923, miou_reference: 0.91254, pixel_accuracy: 0.988237, pixel_accuracy_reference: 0.988469, sqnr_db: 31.96}
      output_digest: "7cfdbcd8"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 2, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "34a3fde2"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "43ec336f", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl530-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998215, cpu_nodes: 0, miou: 0.910785, miou_reference: 0.91254, pixel_accuracy: 0.988223, pixel_accuracy_reference: 0.988469, sqnr_db: 31.93}
      output_digest: "c9a5d33f"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "2e9cb8f7"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "15140cea", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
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
  kl720-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998314, cpu_nodes: 1, miou: 0.911438, miou_reference: 0.91254, pixel_accuracy: 0.988306, pixel_accuracy_reference: 0.988469, sqnr_db: 32.31}
      output_digest: "6c4bdb21"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 1, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "d7594d94"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "24cc8597", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  kl730-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998215, cpu_nodes: 0, miou: 0.910785, miou_reference: 0.91254, pixel_accuracy: 0.988223, pixel_accuracy_reference: 0.988469, sqnr_db: 31.93}
      output_digest: "c9a5d33f"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "2e9cb8f7"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "18d8e0cb", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "6da1de4f", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
  tda4vm-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998501, cpu_nodes: 0, miou: 0.910795, miou_reference: 0.91254, pixel_accuracy: 0.98823, pixel_accuracy_reference: 0.988469, sqnr_db: 34.52}
      output_digest: "7796f65e"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "a0c12677"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "fc2f8b19", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "df8ffa0b", toolchain: "b46707f1"}
      toolchain_version: "0.2.0"
  tflm-builtin-default:
    convert:
      samples: 200
      figures: {agreement: 1, miou: 0.91254, miou_reference: 0.91254, pixel_accuracy: 0.988469, pixel_accuracy_reference: 0.988469, sqnr_db: 100}
      fingerprints: {evaluation: "44c5834f", model: "90dcd80a", options: "1c72f318", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    quantize:
      samples: 200
      figures: {agreement: 0.998878, cpu_nodes: 0, miou: 0.911782, miou_reference: 0.91254, pixel_accuracy: 0.988348, pixel_accuracy_reference: 0.988469, sqnr_db: 36.49}
      output_digest: "b1aaae0c"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "ec461b2e", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
    compile:
      samples: 16
      figures: {cpu_nodes: 0, max_lsb: 0, mismatches: 0, sqnr_db: 100}
      output_digest: "fa514daa"
      fingerprints: {calibration: "4cde5161", evaluation: "44c5834f", model: "90dcd80a", options: "ec461b2e", preprocess: "55aec3ee", scoring: "b0fc01b2", target: "973598d9", toolchain: "158c8099"}
      toolchain_version: "0.1.0"
