# TI's quantization_scale_type 0: free weight scales, activations rescaled by a shift.
extends: _ti
aliases: [am68pa, j721e]
description: TI TDA4VM
vendor_settings: {soc: am68pa, device_name: 0}
documented:
  symmetric: [true]
  per_channel: [false, true]
  multiplier_bits: {conv: 0}
  bias_bits: {narrow: 16, wide: 32}
  on_chip_kib: 7968
