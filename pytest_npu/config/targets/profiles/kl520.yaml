extends: _kneron
aliases: [520]
description: Kneron KL520
vendor_settings: {platform: "520"}
documented:
  activation_bits: [8]
  weight_bits: [8]
  model_mb: 35
  operators:
    AveragePool:
      - {ceil_mode: false, square_kernel: true, kernel_equals_stride: true, counts_padding: false,
         kernel_max: [4, 8, 16, 32, 64, 128, 256]}
      - {ceil_mode: false, kernel_max: 1, stride_max: {min: 2}}
      - {ceil_mode: false, square_stride: true, stride_max: {min: 4}, counts_padding: false}
      - {dilation: 1, square_kernel: true, kernel_max: {max: 3}, stride_within_kernel: true}
    Conv:
      - {rank: {max: 4}, kernel_max: {max: 12}, stride_across: {max: 16}, stride_down: {max: 4}}
    DepthToSpace: [{block: 2, channels: 4, mode: CRD}]
    GlobalAveragePool: [{rank: {max: 4}, plane: {max: 256}}]
    GlobalMaxPool: [{rows: {min: 4}}]
    MaxPool:
      - {ceil_mode: false, kernel_max: {min: 4}}
      - {ceil_mode: false, kernel_max: 1, stride_max: {min: 2}}
      - {dilation: 1, square_kernel: true, kernel_max: [2, 3], stride_within_kernel: true}
    ReduceSum: [{keepdims: true, rank: 4, axis: -3}]
inferred:
  global_pool_bytes: 524288
  operators:
    Flatten: [{axis: 1}]  # the 2025 table allowed it before Gemm
    # The table has nearest too, but Kneron's benchmarks and a compiler report put that on the CPU.
    Resize: [{rank: 4, mode: linear}]
