# A detector with SiLU and a YOLOX head.
model: models/detector.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_scenes}
evaluation:
  data: digits.py:evaluation_scenes
  labels: digits.py:evaluation_boxes
  task: detection
  decode: yolox
# Rare outliers stretch its ranges: with minmax, the symmetric targets lose 0.06 mAP.
quantization: {range_method: percentile}
thresholds:
  quantize: {min: {map: 0.8}}
