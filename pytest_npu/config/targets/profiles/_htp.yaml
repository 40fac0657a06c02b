vendor_toolchain: qnn
default_toolchain: qnn
documented:
  activation_bits: [8, 16]
  weight_bits: [8, 16]
  symmetric: [false, true]
  per_channel: [true, false]
