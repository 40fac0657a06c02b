"""The software that builds for a target. These names are public, for toolchains of your own."""

from pytest_npu.devices.dump_files import Dump
from pytest_npu.errors import FindingError, InputError, UsageError
from pytest_npu.policy import Placement, Prequantized, decide_prequantized, layer_bits
from pytest_npu.process.logs import KnownMessage
from pytest_npu.results import Finding
from pytest_npu.tensors import Encoding, Traced
from pytest_npu.toolchains.contract import (
    Build,
    Executor,
    ImportedCase,
    ImportRequest,
    Job,
    Outputs,
    Request,
    Toolchain,
)
from pytest_npu.toolchains.float_model import OnnxRun, convert_to_onnx
from pytest_npu.toolchains.vendor import DriverRun, Launch, VendorToolchain

__all__ = [
    "Build",
    "DriverRun",
    "Dump",
    "Encoding",
    "Executor",
    "Finding",
    "FindingError",
    "ImportRequest",
    "ImportedCase",
    "InputError",
    "Job",
    "KnownMessage",
    "Launch",
    "OnnxRun",
    "Outputs",
    "Placement",
    "Prequantized",
    "Request",
    "Toolchain",
    "Traced",
    "UsageError",
    "VendorToolchain",
    "convert_to_onnx",
    "decide_prequantized",
    "layer_bits",
]
