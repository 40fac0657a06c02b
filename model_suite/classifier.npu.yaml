# A plain classifier: Conv, BatchNorm, Relu, pools, Gemm and Softmax.
model: models/classifier.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_portraits}
evaluation:
  data: digits.py:evaluation_portraits
  labels: digits.py:evaluation_classes
  task: classification
thresholds:
  quantize: {min: {top1: 0.98}}
