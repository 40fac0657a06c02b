# YOLOX-Nano on COCO. At 8 bits its mAP is near zero; 16 bits for its first block restore it.
model: ${NPU_CORPUS}/yolox-nano/yolox_nano.onnx
targets: [am68a]
preprocess: {color: bgr, resize: letterbox, align: top-left}
calibration:
  data: ${NPU_CORPUS}/coco-val/images
  samples: 50
evaluation:
  data: ${NPU_CORPUS}/coco-val/images
  skip: 50
  labels: ${NPU_CORPUS}/coco-val/instances.json
  task: detection
  decode: yolox
quantization: {range_method: minmax, bias_correction: false}
variants:
  minmax: {}
  wide_stem:
    quantization: {layers: {"*_4[1-9]": 16}}
    thresholds: {quantize: {min: {map: 0.25}, max_drop: null}}
xfail:
  - {match: {variant: minmax}, stage: quantize, finding: limit-missed, reason: channels vary by less than a step}
