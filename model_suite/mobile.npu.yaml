# Depthwise convolutions in inverted residual blocks, with ReLU6 and a global pool.
model: models/mobile.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_portraits}
evaluation:
  data: digits.py:evaluation_portraits
  labels: digits.py:evaluation_classes
  task: classification
thresholds:
  quantize: {min: {top1: 0.985}}
