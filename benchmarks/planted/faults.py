"""The list of faults. It was fixed before any of them was run; keep those that are missed.

Each imitates a public report of wrong results that came with no error. The report gives the kind
of fault. The model, and the strength where the report has none, are our choice.
"""

# ruff: noqa: E501

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planted import in_chips as chips
from planted import in_files as files
from planted import in_graphs as graphs

# Where a fault is planted, and the stage that must be the first to fail.
STAGES = {
    "export": "quantize",  # in the model, before `init` writes the case
    "change": "convert",  # in the model, preprocessing or labels of a project with a baseline
    "calibration": "quantize",  # in the calibration data of such a project
    "convert": "convert",
    "calibrate": "quantize",
    "quantize": "quantize",
    "compile": "compile",
    "board": "device",  # it returns only the outputs
    "board-dumps": "device",  # it returns every layer
}
CHANGES = ("change", "calibration")
IN_FILES = ("export", *CHANGES)


@dataclass(frozen=True)
class Fault:
    name: str
    place: str
    model: str
    plant: Callable
    report: str  # an issue or pull request on GitHub

    def rng(self, *seeds):
        return np.random.default_rng([zlib.crc32(self.name.encode()), *seeds])


def raw_pixels(sample):
    """What a calibrator sees if it skips Visual Wake Words' division by 255."""
    return {name: image * 255 for name, image in sample.items()}


# fmt: off
_ROWS = [
    ("boxes-beside-scores", "export", "yunet", files.boxes_beside_scores, "ultralytics/ultralytics#25524"),
    ("outlier-channel", "export", "resnet8", files.outlier_channel, "PINTO0309/onnx2tf#244"),
    ("untrained-weights", "change", "resnet8", files.untrained_weights, "snap-research/EfficientFormer#59"),
    ("untrained-no-labels", "change", "yunet", files.untrained_weights, "snap-research/EfficientFormer#59"),
    ("preprocess-bgr", "change", "resnet8", files.other_colour_order, "CondadosAI/modern-yolonas#7"),
    ("no-normalization", "change", "vww", files.no_normalization, "openvinotoolkit/openvino#7984"),
    ("labels-from-one", "change", "mnist", files.labels_from_one, "tensorflow/tpu#521"),
    ("calibration-noise", "calibration", "resnet8", files.noise_for_calibration, "NVIDIA-AI-IOT/torch2trt#168"),
    ("calibration-bgr", "calibration", "resnet8", files.bgr_for_calibration, "luxonis/modelconverter#313"),
    ("padding-side", "convert", "resnet8", graphs.padding_on_other_side, "taehoonlee/tensornets#25"),
    ("bias-not-scaled", "convert", "vww", graphs.bias_not_scaled, "XiaoMi/mace#262"),
    ("flatten-order", "convert", "mnist", graphs.flatten_in_other_order, "microsoft/MMdnn#250"),
    ("activation-dropped", "convert", "mnist", graphs.activation_dropped, "intel/webml-polyfill#542"),
    ("resize-mode", "convert", "yunet", graphs.other_interpolation, "Tencent/TNN#641"),
    ("outputs-reordered", "convert", "yunet", graphs.outputs_reordered, "tensorflow/tensorflow#57043"),
    ("calibration-raw-pixels", "calibrate", "vww", raw_pixels, "FasterAI-Labs/fasterai#80"),
    ("channel-scales", "quantize", "vww", chips.scales_of_other_channels, "SonySemiconductorSolutions/mct-model-optimization#319"),
    ("weights-zero", "quantize", "mlp", chips.weights_left_zero, "1bit-MONSTER/1bit-MONSTER#44"),
    ("padding-value", "compile", "mnist", chips.padding_ignores_zero_point, "pytorch/executorch#13576"),
    ("last-row", "compile", "mnist", chips.last_row_reads_beyond, "espressif/esp-nn#31"),
    ("double-rounding", "compile", "mnist", chips.rounds_twice, "tensorflow/tensorflow#99072"),
    ("average-truncates", "compile", "resnet8", chips.average_truncates, "fastmachinelearning/hls4ml#1297"),
    ("average-overflows", "compile", "vww", chips.average_sums_in_8_bits, "apache/tvm#5089"),
    ("accumulator-wraps", "compile", "mlp", chips.accumulator_wraps, "tensil-ai/tensil#64"),
    ("conv-gives-zeros", "compile", "resnet8", chips.strided_conv_gives_zeros, "google-ai-edge/LiteRT#9256"),
    ("board-bgr", "board", "resnet8", chips.reads_bgr, "Xilinx/inference-server#38"),
    ("board-nhwc", "board", "vww", chips.reads_nhwc, "openvinotoolkit/openvino#3909"),
    ("board-clamps-input", "board", "resnet8", chips.clamps_pixels_at_127, "airockchip/rknn-toolkit2#526"),
    ("board-row-stride", "board", "mnist", chips.reads_rows_of_32, "airockchip/rknn-toolkit2#5"),
    ("board-swaps-outputs", "board", "yunet", chips.swaps_outputs, "tensorflow/tensorflow#33303"),
    ("board-output-layout", "board", "yunet", chips.transposes_outputs, "alibaba/MNN#235"),
    ("board-zero-point", "board", "mnist", chips.adds_zero_point, "jveitchmichaelis/edgetpu-yolo#9"),
    ("board-stale-output", "board", "mlp", chips.returns_previous_outputs, "apache/tvm#16762"),
    ("board-intermittent", "board", "mnist", chips.sometimes_corrupts_input, "airockchip/rknn_model_zoo#356"),
    ("board-rounding", "board", "mnist", chips.rounds_twice, "tensorflow/tensorflow#99072"),
    ("board-resize", "board-dumps", "yunet", chips.resize_reads_other_rows, "airockchip/rknn-toolkit2#579"),
]
# fmt: on
FAULTS = {row[0]: Fault(*row) for row in _ROWS}
