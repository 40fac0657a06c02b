# Limits for the model suite. Later wins: shipped defaults, `defaults`, `overrides`, the case.
defaults:
  convert: {min_sqnr_db: 100}
  quantize: {max_drop: {top1: 0.01, map: 0.02, miou: 0.01}}
  compile: {max_mismatches: 0, max_cpu_nodes: 0}
overrides:
  # These two run Softmax, and the KL520 also Sigmoid and Reshape, on the CPU.
  - match: {target: [kl520, kl720]}
    compile: {max_cpu_nodes: null}
