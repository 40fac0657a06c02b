# A segmenter with ConvTranspose, a skip connection and a bilinear Resize.
model: models/segmenter.onnx
preprocess: {mean: 127.5, std: 127.5}
calibration: {data: digits.py:calibration_scenes}
evaluation:
  data: digits.py:evaluation_scenes
  labels: digits.py:evaluation_masks
  task: segmentation
thresholds:
  quantize: {min: {miou: 0.9}}
