# A detector with SiLU and a YOLOX head.
model: models/detector.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_scenes}
evaluation:
  data: digits.py:evaluation_scenes
  labels: digits.py:evaluation_boxes
  task: detection
  decode: yolox
