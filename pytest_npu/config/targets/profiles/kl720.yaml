extends: _kneron_after_520
aliases: [720]
description: Kneron KL720
vendor_settings: {platform: "720"}
documented:
  model_mb: 75
  operators:
    Conv: [{rank: {max: 4}, stride_across: {max: 16}, stride_down: {max: 4}}]
    ConvTranspose: [{stride: 2x2}]
    DepthToSpace: [{block: 2, channels: 4, mode: CRD}]
    MaxPool:
      - {ceil_mode: false, kernel_max: {min: 4}}
      - {ceil_mode: false, kernel_max: 1, stride_max: {min: 2}}
      - {dilation: 1, square_kernel: true, kernel_max: [2, 3], stride_within_kernel: true}
    Transpose: [{permutation: ["0,1,3,2", "0,2,1,3", "0,2,1"]}]
inferred:
  global_pool_bytes: 1048576
  operators:
    # The table allows one axis alone. But in Kneron's benchmarks the YOLOs and Lite-HRNet, which
    # upsample both, have no CPU node.
    Resize:
      - {rank: 4, mode: [nearest, linear], both_axes: false}
      - {rank: 4, mode: nearest, scale: [2, 3, 4, 5, 6, 7, 8]}
