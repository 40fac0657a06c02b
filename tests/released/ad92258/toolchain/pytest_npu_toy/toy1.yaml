description: An imaginary chip that rounds its weights to 8 bits
vendor_toolchain: toy
default_toolchain: toy
inferred: {activation_bits: [16], weight_bits: [8, 4], symmetric: [true], per_channel: [false]}
