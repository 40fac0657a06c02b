# TI's quantization_scale_type 4, which it recommends wherever it is available.
extends: _ti
documented:
  symmetric: [false, true]
  per_channel: [true, false]
  multiplier_bits: {conv: 8}
  bias_bits: {narrow: 32, wide: 64}
  when_symmetric: # as on the TDA4VM
    per_channel: [false, true]
    multiplier_bits: {conv: 0}
    bias_bits: {narrow: 16, wide: 32}
inferred:
  pool_reciprocal_bits: 12 # documented only for symmetric scales
