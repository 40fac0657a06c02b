# YOLOX-Nano at the target's defaults, for `pytest-npu tune` to fix. It fails as it is.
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
