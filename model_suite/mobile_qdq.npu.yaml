# The depthwise network, already quantized by onnxruntime (QDQ, int8, per channel).
model: models/mobile_qdq.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_portraits}
evaluation:
  data: digits.py:evaluation_portraits
  labels: digits.py:evaluation_classes
  task: classification
variants:
  keep: {}  # the default: the trained scales are kept on each target that can represent them
  requantize: {quantization: {prequantized: requantize}}
thresholds:
  quantize: {min: {top1: 0.985}}
