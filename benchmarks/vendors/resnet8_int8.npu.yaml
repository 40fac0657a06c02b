model: ${NPU_CORPUS}/mlperf-tiny/pretrainedResnet_quant.tflite
targets: [tflm, "ethos-*"]
preprocess: {color: rgb}
evaluation:
  data: ${NPU_CORPUS}/cifar10/test1000.npz#images
  labels: ${NPU_CORPUS}/cifar10/test1000.npz#labels
