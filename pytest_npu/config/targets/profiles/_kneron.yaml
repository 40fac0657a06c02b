# What all Kneron chips share, from the toolchain manual (v0.33) and its table of operators.
# An operator lists the attributes that the NPU supports; [{}] allows any.
vendor_toolchain: kneron
default_toolchain: builtin
documented:
  activation_bits: [8, 16]
  weight_bits: [8, 16]
  symmetric: [true]
  per_channel: [true, false]
  operators:
    Add: [{rank: {max: 4}}]
    AveragePool:
      - {ceil_mode: false, square_kernel: true, kernel_equals_stride: true, counts_padding: false,
         kernel_max: [4, 8, 16, 32, 64, 128, 256]}
      - {ceil_mode: false, kernel_max: 1, stride_max: {min: 2}}
      - {ceil_mode: false, square_stride: true, stride_max: {min: 4}, counts_padding: false}
      - {dilation: 1, square_kernel: true, kernel_max: {max: 3}, stride_max: {max: 3}}
      - {dilation: 1, kernel_min: 1, kernel_max: {max: 3}, stride_max: {max: 3}}
    BatchNormalization: [{rank: {max: 4}}]
    Clip: [{clip_min: 0}]
    Concat: [{rank: {max: 4}}]
    Conv: [{rank: {max: 4}}]
    DepthToSpace: [{block: [2, 4]}]
    Gather: [{indices: 1}]
    Gemm: [{}]
    GlobalAveragePool: [{rank: {max: 4}, plane: {max: 16384}}]
    GlobalMaxPool: [{}]
    LeakyRelu: [{}]
    MaxPool:
      - {ceil_mode: false, kernel_max: {min: 4}}
      - {ceil_mode: false, kernel_max: 1, stride_max: {min: 2}}
      - {dilation: 1, square_kernel: true, kernel_max: {max: 3}, stride_max: {max: 3}}
      - {dilation: 1, kernel_min: 1, kernel_max: {max: 3}, stride_max: {max: 3}}
    Neg: [{}]
    PRelu: [{}]
    Pad: [{zero_fill: true, moves_batch: false, pad_max: {max: 31}}]
    ReduceMax: [{keepdims: true}]
    ReduceSum: [{keepdims: true, moves_batch: false}]
    Relu: [{}]
    Resize: [{mode: [nearest, linear]}]
    Sub: [{}]
inferred:
  # Kneron publishes none of these. One 16-to-8-bit step has been seen to round to nearest.
  significant_bits_of_16: 15
  multiplier_bits: {conv: 0, default: 12}
  rounding: {default: half_up}
  weight_rounding: half_even
  global_pool_hint: >-
    keep the pool at 8 bits with `options: {kneron: {datapath_bitwidth_mode: all int8}}`,
    or pool in two steps
