# What all TI C7x/MMA chips share, from edgeai-tidl-tools 11.2 and its table of operators.
vendor_toolchain: tidl
default_toolchain: builtin
documented:
  activation_bits: [8, 16]
  weight_bits: [8, 16]
  weights_widen_with_activations: true
  unsigned_when_positive: true
  bias_correction: true
  multiplier_bits: {add: 7}
  rounding: {default: half_up}
  weight_rounding: half_away
  pool_reciprocal_bits: 12
  max_layers: 1536
  operators:
    Abs: [{}]
    Add: [{}]
    AveragePool: [{dilation: 1, kernel: [1x1, 3x3], stride: [1x1, 2x2]},
                  {dilation: 1, kernel: 2x2, stride: 2x2}]
    BatchNormalization: [{}]
    Clip: [{clip_min: {max: 0}}]
    Concat: [{axis: {min: -3}}]
    Conv:
      - {depthwise: false, square_stride: true, stride_max: [1, 3]}
      - {depthwise: false, stride: 2x2, kernel_max: {max: 7}}
      - {depthwise: false, stride: 4x4, kernel: 11x11}
      - {depthwise: true, kernel: [3x3, 5x5, 7x7], stride: [1x1, 2x2]}
      - {depthwise: true, kernel: 1x3, stride: 1x1}
    ConvTranspose: [{kernel: [2x2, 3x3, 4x4], stride: 2x2}]
    DepthToSpace: [{}]
    Div: [{}]
    Elu: [{}]
    Exp: [{}]
    Flatten: [{}]
    Floor: [{}]
    Gather: [{index_rank: {max: 1}}]
    Gemm: [{plain_gemm: true}]
    GlobalAveragePool: [{plane: {max: 1024}}]
    HardSigmoid: [{}]
    HardSwish: [{}]
    InstanceNormalization: [{}]
    LayerNormalization: [{axis: -1}]
    LeakyRelu: [{}]
    Log: [{}]
    MatMul: [{}]
    Max: [{}]
    MaxPool: [{dilation: 1, kernel: [1x1, 3x3], stride: [1x1, 2x2]},
              {dilation: 1, kernel: 2x2, stride: 2x2}]
    Min: [{}]
    Mish: [{}]
    Mul: [{}]
    Neg: [{}]
    PRelu: [{}]
    Pad: [{zero_fill: true, spatial_only: true}]
    Pow: [{}]
    ReduceMax: [{axis: -2, keepdims: true}]
    ReduceMean: [{}]
    ReduceSum: [{}]
    Relu: [{}]
    Reshape: [{}]
    Resize:
      - {mode: linear, scale: [1, 2, 4, 8, 16, 32, 64], coordinates: "*half_pixel*"}
      - {mode: nearest, scale: [1, 2, 4, 8, 16, 32, 64],
         coordinates: ["*half_pixel*/round_prefer_ceil", asymmetric/floor]}
    Sigmoid: [{}]
    Slice: [{step: 1}]
    Softmax: [{axis: [-1, -2]}]
    SpaceToDepth: [{}]
    Split: [{}]
    Sqrt: [{}]
    Squeeze: [{}]
    Sub: [{}]
    Sum: [{}]
    Tanh: [{}]
    Transpose: [{}]
    Unsqueeze: [{}]
inferred:
  multiplier_bits: {default: 8}
  operators: {Identity: [{}]}
