# TI's quantization_scale_type 4, which it recommends wherever it is available.
extends: _ti
documented:
  symmetric: [false, true]
  per_channel: [true, false]
  multiplier_bits: {conv: 8}
  bias_bits: {narrow: 32, wide: 64}
