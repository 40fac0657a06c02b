# DeepLabV3 on COCO. Each `min` is 0.01 below onnxruntime's score at the same settings.
model: ${NPU_CORPUS}/deeplabv3/deeplabv3_257.onnx
preprocess: {color: rgb, mean: 127.5, std: 127.5}
calibration:
  data: ${NPU_CORPUS}/coco-val/images
  samples: 50
evaluation:
  data: ${NPU_CORPUS}/coco-val/images
  skip: 50
  labels: ${NPU_CORPUS}/coco-val/masks-voc21
  unlabelled: skip
  task: segmentation
quantization: {range_method: minmax, bias_correction: false}
variants:
  minmax:
    targets: [am68a]
    thresholds: {quantize: {min: {miou: 0.253}, max_drop: null}}
  old_npu:
    targets: [kl630, tda4vm]
    quantization: {per_channel: false, symmetric: true}
    thresholds: {quantize: {min: {miou: 0.240}, max_drop: null}}
