# What Rockchip's NPUs share, from RKNN-Toolkit2's `config`. Only `rknn` builds for them.
vendor_toolchain: rknn
default_toolchain: rknn
documented:
  activation_bits: [8, 16]
  weight_bits: [8, 16]
  symmetric: [false]
  per_channel: [true, false]
