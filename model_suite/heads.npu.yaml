# Three outputs on one trunk: which digit, its box, and where its ink is.
model: models/heads.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_portraits}
evaluation:
  data: digits.py:evaluation_portraits
  labels: digits.py:evaluation_classes
  task: classification
  output: logits
thresholds:
  quantize: {min: {top1: 0.975}}
