vendor_toolchain: vela
default_toolchain: vela
vendor_settings: {config: Arm/vela.ini, memory_mode: Shared_Sram}
documented:
  activation_bits: [8, 16]
  weight_bits: [8]
  symmetric: [false, true]
  per_channel: [true, false]
