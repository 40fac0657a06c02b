# What Sophgo's TPUs share, from TPU-MLIR's source. Only `sophgo` builds for them.
vendor_toolchain: sophgo
default_toolchain: sophgo
documented:
  activation_bits: [8, 16]  # 16 is for single layers, and is a float type
  weight_bits: [8]
  symmetric: [true]
  per_channel: [true]
