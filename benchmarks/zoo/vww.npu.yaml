# Visual Wake Words on COCO. Each `min` is 0.01 below onnxruntime's score at the same settings.
model: ${NPU_CORPUS}/mlperf-tiny/vww_96_float.onnx
preprocess: {color: rgb, std: 255}
calibration:
  data: ${NPU_CORPUS}/coco-val/images
  samples: 50
evaluation:
  data: ${NPU_CORPUS}/coco-val/images
  skip: 50
  labels: hooks.py:shows_a_person
  task: classification
quantization: {range_method: minmax, bias_correction: false}
variants:
  minmax:
    targets: [am68a]
    thresholds: {quantize: {min: {top1: 0.817}, max_drop: null}}
  old_npu:
    targets: [kl630, tda4vm]
    quantization: {per_channel: false, symmetric: true}
    thresholds: {quantize: {min: {top1: 0.808}, max_drop: null}}
