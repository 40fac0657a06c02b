extends: _ti_asymmetric
documented:
  operators:
    Conv:
      - {depthwise: false, stride: 1x1}
      - {depthwise: false, stride: 2x2, kernel_max: {max: 7}}
      - {depthwise: false, stride: 3x3, kernel_max: {min: 4}}
      - {depthwise: false, stride: 3x3, kernel_min: {max: 2}}
      - {depthwise: false, stride: 4x4, kernel: 11x11}
      - {depthwise: true, kernel: [3x3, 5x5, 7x7], stride: [1x1, 2x2]}
      - {depthwise: true, kernel: 1x3, stride: 1x1}
