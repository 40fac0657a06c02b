# FastestDet on COCO. Each `min` is 0.01 below onnxruntime's score at the same settings.
model: ${NPU_CORPUS}/fastestdet/FastestDet.onnx
preprocess: {color: bgr, std: 255}
calibration:
  data: ${NPU_CORPUS}/coco-val/images
  samples: 50
evaluation:
  data: ${NPU_CORPUS}/coco-val/images
  skip: 50
  labels: ${NPU_CORPUS}/coco-val/instances.json
  task: detection
  decode: hooks.py:decode_fastestdet
quantization: {range_method: minmax, bias_correction: false}
variants:
  minmax:
    targets: [am68a]
    thresholds: {quantize: {min: {map: 0.148}, max_drop: null}}
  old_npu:
    targets: [kl630, tda4vm]
    quantization: {per_channel: false, symmetric: true}
    thresholds: {quantize: {min: {map: 0.128}, max_drop: null}}
