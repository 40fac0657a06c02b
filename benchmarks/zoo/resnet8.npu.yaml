# ResNet-8 on CIFAR-10. Each `min` is 0.01 below onnxruntime's score at the same settings.
model: ${NPU_CORPUS}/mlperf-tiny/pretrainedResnet.onnx
preprocess: {color: rgb}
calibration:
  data: ${NPU_CORPUS}/cifar10/calib200.npz#images
evaluation:
  data: ${NPU_CORPUS}/cifar10/test1000.npz#images
  labels: ${NPU_CORPUS}/cifar10/test1000.npz#labels
  task: classification
quantization: {range_method: minmax, bias_correction: false}
variants:
  minmax:
    targets: [am68a]
    thresholds: {quantize: {min: {top1: 0.862}, max_drop: null}}
  old_npu:
    targets: [kl630, tda4vm]
    quantization: {per_channel: false, symmetric: true}
    thresholds: {quantize: {min: {top1: 0.850}, max_drop: null}}
