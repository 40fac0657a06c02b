# The depthwise network, already quantized by onnxruntime (QDQ, int8, per channel).
model: models/mobile_qdq.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_portraits}
evaluation:
  data: digits.py:evaluation_portraits
  labels: digits.py:evaluation_classes
  task: classification
variants:
  keep: {quantization: {prequantized: keep}}
  requantize: {quantization: {prequantized: requantize}}
thresholds:
  quantize: {min: {top1: 0.985}}
