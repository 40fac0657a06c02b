# One case on five toolchains. npu.yaml, beside it, names the environments of `make test-vendors`.
model: ${NPU_CORPUS}/mlperf-tiny/pretrainedResnet.onnx
preprocess: {color: rgb}
calibration: ${NPU_CORPUS}/cifar10/calib200.npz#images
evaluation:
  data: ${NPU_CORPUS}/cifar10/test1000.npz#images
  labels: ${NPU_CORPUS}/cifar10/test1000.npz#labels
thresholds: {quantize: {max_drop: {top1: 0.02}}}
variants:
  int8: {targets: [kl630, am68a, htp-v73, rk3588, ethos-u55, cv181x]}
  int16: {targets: [htp-v73], quantization: {activation_bits: 16}}
  fp16: {targets: [sm8650], quantization: {precision: float16}}
