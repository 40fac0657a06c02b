"""TI's three flows: the options of each, and the quantization that they select."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, ClassVar

Options = dict[str, Any]
AO = "advanced_options:"
USUAL_PERCENTILE = 99.99


class Calibration(IntFlag):
    """The bits of the importer's calibrationOption, which an accuracy_level selects."""

    ACTIVATION_CLIPPING = 1
    WEIGHT_CLIPPING = 2
    BIAS = 4
    PER_CHANNEL = 8  # for depthwise convolutions only
    BIAS_CLIPPING = 64
    KEEP_OUTLIERS = 128


@dataclass(frozen=True)
class Scheme:
    """How a flow quantizes, in terms that all flows share."""

    activation_bits: int
    weight_bits: int
    asymmetric: bool
    calibration: Calibration
    percentile: float = USUAL_PERCENTILE
    power_of_two: bool = False

    def described(self) -> Options:
        """Returns it as the keys of `quantization`, so that any two results can be compared."""
        bits = self.calibration
        extremes = Calibration.KEEP_OUTLIERS in bits
        # The asymmetric style discards the clipping switches.
        clips = Calibration.ACTIVATION_CLIPPING in bits and not self.asymmetric
        return {
            "activation_bits": self.activation_bits,
            "weight_bits": self.weight_bits,
            "symmetric": not self.asymmetric,
            "per_channel": self.asymmetric or Calibration.PER_CHANNEL in bits,
            "range_method": "percentile" if clips else "minmax" if extremes else "mean-minmax",
            "percentile": self.percentile if clips else None,
            "bias_correction": Calibration.BIAS in bits,
            "power_of_two": self.power_of_two,
        }


class Flow(ABC):
    defaults: ClassVar[Options]
    """Always set, since defaults change between releases."""
    optional: ClassVar[dict[str, type]]
    """Passed only where a case gives them."""
    reserved: ClassVar[dict[str, str]]
    """Each with the reason why a case cannot set it."""
    in_float: ClassVar[Options]
    """The options of the 32-bit import."""
    styles: ClassVar[dict[str, int]]
    """The values of the option `style`."""
    frames: ClassVar[str]
    style: ClassVar[str]
    wide_layers: ClassVar[str]
    prequantized: ClassVar[str]
    name_lists: ClassVar[tuple[str, ...]]

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def scheme(self, options: Options) -> Scheme: ...

    @abstractmethod
    def options(self, scheme: Scheme) -> Options: ...

    def with_frames(self, options: Options, count: int) -> Options:
        """The options that follow from the number of calibration frames."""
        return {self.frames: count}

    def style_of(self, scheme: Scheme) -> int:
        if scheme.asymmetric:
            return self.styles["asymmetric"]
        return self.styles["power_of_two" if scheme.power_of_two else "symmetric"]

    def knows(self, key: str) -> bool:
        return key in self.defaults or key in self.optional or key in self.reserved


def _advanced(value: Any, names: str) -> Options:
    return {AO + name: value for name in names.split()}


_PRIVATE = "each build has private files"
_STALE = "a stale file would replace calibration"
_DECODES_BOXES = (
    "TIDL would replace the model's post-processing, and its outputs could not be compared with "
    "the model's. Cut the model before it with `model.outputs`, and set `evaluation.decode`"
)
LEVELS = {0: Calibration(64), 1: Calibration(7), 2: Calibration(132)}
SWITCHES = {
    f"{AO}activation_clipping": Calibration.ACTIVATION_CLIPPING,
    f"{AO}weight_clipping": Calibration.WEIGHT_CLIPPING,
    f"{AO}bias_calibration": Calibration.BIAS,
    f"{AO}channel_wise_quantization": Calibration.PER_CHANNEL,
    f"{AO}bias_clipping": Calibration.BIAS_CLIPPING,
}
CUSTOM_LEVEL = 9


class Runtime(Flow):
    """The onnxruntime providers and the TFLite delegates, which share one reader of options."""

    styles = {"symmetric": 0, "power_of_two": 1, "tflite": 3, "asymmetric": 4}
    frames = f"{AO}calibration_frames"
    style = f"{AO}quantization_scale_type"
    wide_layers = f"{AO}output_feature_16bit_names_list"
    prequantized = f"{AO}prequantized_model"
    name_lists = (
        wide_layers, f"{AO}params_16bit_names_list", "deny_list:layer_name", "allow_list:layer_name"
    )  # fmt: skip
    defaults = {
        "tensor_bits": 8,
        "accuracy_level": 1,
        "debug_level": 0,
        "max_num_subgraphs": 16,
        **dict.fromkeys(("deny_list", "deny_list:layer_type", "model_type", *name_lists), ""),
        frames: 20,
        f"{AO}calibration_iterations": 50,
        f"{AO}mixed_precision_factor": -1.0,
        f"{AO}add_data_convert_ops": 3,
        **_advanced(
            1, "activation_clipping weight_clipping bias_calibration pre_batchnorm_fold num_cores"
        ),
        **_advanced(
            0,
            """quantization_scale_type channel_wise_quantization bias_clipping prequantized_model
            high_resolution_optimization batch_mode packetize_mode optimize_batchnorm_higherdims
            graph_optimization_level enable_shape_folding enable_rt_multi_subgraph_support
            enable_custom_layers partial_init_during_compile enable_tfr_optimization
            inference_mode""",
        ),
    }
    optional = {
        **_advanced(
            str,
            """single_core_layers_names_list m_spatial_split_layers_names_list network_name
            m_channel_split_layers_names_list custom_layers_names_list net_inelement_type
            c7x_firmware_version""",
        ),
        **_advanced(
            int, "max_num_subgraph_nodes model_group_id softmax16BitScaleUpdate use16BitForTopK"
        ),
        **{f"object_detection:{key}": int for key in ("meta_arch_type", "top_k", "keep_top_k")},
        **{f"object_detection:{key}_threshold": float for key in ("confidence", "nms")},
        **{f"ti_internal_{key}": int for key in ("nc_flag", "reserved_1", "reserved_2")},
        **dict.fromkeys(("core_number", "core_start_idx", "priority"), int),
        **dict.fromkeys(("bias_calibration_factor", "max_pre_empt_delay"), float),
        **dict.fromkeys(("object_detection:nms_type", "platform", "version"), str),
    }
    reserved = {
        "tidl_tools_path": "give `toolchains.tidl.tools` in npu.yaml",
        "artifacts_folder": _PRIVATE,
        **_advanced(_PRIVATE, "temp_buffer_dir nc_temp_info_dir"),
        f"{AO}log_file_name": "failures show only in the log, which is kept",
        f"{AO}quant_params_proto_path": _STALE,
        "object_detection:meta_layers_names_list": _DECODES_BOXES,
    }
    in_float = {
        "tensor_bits": 32,
        "accuracy_level": 0,
        f"{AO}mixed_precision_factor": -1.0,
        **_advanced(1, "calibration_frames calibration_iterations"),
        **_advanced(0, "quantization_scale_type prequantized_model"),
        **_advanced("", "output_feature_16bit_names_list params_16bit_names_list"),
    }

    def scheme(self, options: Options) -> Scheme:
        switches = Calibration(sum(bit for key, bit in SWITCHES.items() if options[key]))
        calibration = LEVELS.get(options["accuracy_level"], switches)
        bits, style = options["tensor_bits"], options[self.style]
        if style == self.styles["asymmetric"] and Calibration.KEEP_OUTLIERS not in calibration:
            calibration = switches & Calibration.BIAS  # TIDL then ignores the level
        asymmetric = style in (self.styles["asymmetric"], self.styles["tflite"])
        power_of_two = style == self.styles["power_of_two"]
        return Scheme(bits, bits, asymmetric, calibration, power_of_two=power_of_two)

    def options(self, scheme: Scheme) -> Options:
        levels = (level for level, bits in LEVELS.items() if bits == scheme.calibration)
        return {
            "tensor_bits": scheme.activation_bits,
            "accuracy_level": next(levels, CUSTOM_LEVEL),
            self.style: self.style_of(scheme),
            **{key: int(bit in scheme.calibration) for key, bit in SWITCHES.items()},
        }


class Importer(Flow):
    styles = {"symmetric": 2, "power_of_two": 3, "tflite": 5, "asymmetric": 6}
    frames = "numFrames"
    style = "quantizationStyle"
    wide_layers = "outputFeature16bitNamesList"
    prequantized = "preQuantizedModel"
    name_lists = (wide_layers, "params16bitNamesList")
    defaults = {
        "numParamBits": 8,
        "numFeatureBits": 8,
        "quantizationStyle": 2,
        "calibrationOption": 0,
        "numFrames": -1,
        "numFramesBiasCalibration": -1,
        "biasCalibrationIterations": -1,
        "biasCalibrationFactor": 0.05,
        "percentileActRangeShrink": 0.01,
        "percentileWtRangeShrink": 0.01,
        "activationRangeMethod": 0,
        "weightRangeMethod": 1,
        "quantRangeUpdateFactor": -1.0,
        "quantRangeExpansionFactor": 1.0,
        "addDataConvertToNet": 1,  # at the inputs only: outputs are read from traces
        "foldPreBnConv2D": 1,
        "preQuantizedModel": 0,
        "mixedPrecisionFactor": -1.0,
        **dict.fromkeys(name_lists, ""),
    }
    optional = {
        **dict.fromkeys(("metaArchType", "quantRoundAdd", "foldBnInConv2D", "msmcSizeKB"), int),
        **dict.fromkeys(("enableHighResOptimization", "compileConstraintsFlag"), int),
        "debugTraceLevel": int,
        "c7xFirmwareVersion": str,
    }
    reserved = {
        **dict.fromkeys(
            ("modelType", "inputNetFile", "inputParamsFile", "inWidth", "inHeight"),
            "it follows from `model`",
        ),
        **dict.fromkeys(
            ("inNumChannels", "inElementType", "rawDataInElementType", "outDataNamesList"),
            "it follows from `model`",
        ),
        **dict.fromkeys(("outputNetFile", "outputParamsFile"), _PRIVATE),
        **dict.fromkeys(("inData", "inFileFormat"), "it follows from `calibration`"),
        **dict.fromkeys(
            ("inDataNorm", "inMean", "inScale", "inDataFormat", "inResizeType"),
            "`preprocess` does that, for the source model too",
        ),
        **dict.fromkeys(("resizeWidth", "resizeHeight"), "`preprocess` does that"),
        **dict.fromkeys(
            ("perfSimConfig", "perfSimTool", "tidlStatsTool", "graphVizTool", "modelDumpTool"),
            "it follows from `toolchains.tidl.tools` in npu.yaml",
        ),
        "postProcType": "`evaluation.task` does that",
        "quantParamsPrototxtFile": _STALE,
        "metaLayersNamesList": _DECODES_BOXES,
    }
    in_float = {
        "numParamBits": 32,
        "numFeatureBits": 32,
        "quantizationStyle": 2,
        "calibrationOption": 0,
        "mixedPrecisionFactor": -1.0,
        "preQuantizedModel": 0,
        **dict.fromkeys(("numFrames", "numFramesBiasCalibration", "biasCalibrationIterations"), 1),
        **dict.fromkeys(name_lists, ""),
    }

    def scheme(self, options: Options) -> Scheme:
        weights, features = options["numParamBits"], options["numFeatureBits"]
        # If one is above 8 bits, the importer raises the other.
        return Scheme(
            activation_bits=max(features, 16) if weights > 8 else features,
            weight_bits=12 if features > 8 and weights <= 8 else weights,
            asymmetric=options[self.style] == self.styles["asymmetric"],
            calibration=Calibration(max(options["calibrationOption"], 0)),
            percentile=round(100 - options["percentileActRangeShrink"], 8),
            power_of_two=options[self.style] == self.styles["power_of_two"],
        )

    def options(self, scheme: Scheme) -> Options:
        return {
            "numParamBits": scheme.weight_bits,
            "numFeatureBits": scheme.activation_bits,
            self.style: self.style_of(scheme),
            "calibrationOption": int(scheme.calibration),
            "percentileActRangeShrink": round(100 - scheme.percentile, 8),
        }

    def with_frames(self, options: Options, count: int) -> Options:
        for_bias, rounds = options["numFramesBiasCalibration"], options["biasCalibrationIterations"]
        usual_rounds = 1 if options["calibrationOption"] in (0, 64) else 50
        return {
            "numFrames": count,
            "numFramesBiasCalibration": for_bias if 0 < for_bias < count else count,
            "biasCalibrationIterations": rounds if rounds >= 0 else usual_rounds,
        }


PROVIDERS, DELEGATES, IMPORTER = Runtime("onnxruntime"), Runtime("tflite"), Importer("importer")
FLOWS = {flow.name: flow for flow in (PROVIDERS, DELEGATES, IMPORTER)}
