"""Drives onnx2tf, litert-quantizer, TFLite Micro and Arm's Vela compiler."""

from __future__ import annotations

import csv
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_npu.toolchains.driver_kit import Call, Refusal, serve

_CALIBRATION_BATCH = 16


def version(call: Call) -> dict[str, str]:
    from importlib.metadata import version as of

    others = ["litert-quantizer", "ai-edge-litert", "tflite-micro"]
    if find_spec("onnx2tf"):  # only ONNX models need it
        others.append("onnx2tf")
    return {"version": of("ethos-u-vela"), **{name: of(name) for name in others}}


def convert(call: Call) -> None:
    import onnx2tf

    onnx2tf.convert(
        input_onnx_file_path="model.onnx",
        output_folder_path="out",
        tflite_backend="flatbuffer_direct",  # the other one needs TensorFlow
        keep_shape_absolutely_input_names=call.arguments["inputs"],
        not_use_onnxsim=True,  # the graph is already folded, and its nodes have names
        not_use_opname_auto_generate=True,
        number_of_dimensions_after_flextranspose_compression=5,  # TFLite Micro's limit
        verbosity="warn",
    )


def quantize(call: Call) -> None:
    from litert_quantizer import calibrator, qtyping, quantizer, recipe_manager
    from litert_quantizer.utils import qsv_utils

    options, model = call.arguments, Path("model.tflite").read_bytes()
    recipe = recipe_manager.RecipeManager()
    recipe.add_static_config(
        ".*",
        qtyping.TFLOperationName.ALL_SUPPORTED,
        options["activation_bits"],
        options["weight_bits"],
        qtyping.QuantGranularity["CHANNELWISE" if options["per_channel"] else "TENSORWISE"],
    )
    # The default is a moving average of the extremes, which depends on the samples' order.
    ranges = calibrator.Calibrator(model, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
    samples = call.samples()
    for first in samples:  # it holds a whole batch in memory
        batch = [first, *islice(samples, _CALIBRATION_BATCH - 1)]
        ranges.calibrate({options["signature"]: batch}, recipe)
    tool = quantizer.Quantizer(bytearray(model))
    tool.load_quantization_recipe(recipe.get_quantization_recipe())
    Path("quantized.tflite").write_bytes(tool.quantize(ranges.get_model_qsvs()).quantized_model)


def compile_model(call: Call) -> dict[str, str]:
    from ethosu.vela import vela

    try:
        status = vela.main(["model.tflite", "--output-dir=out", *call.arguments["flags"]])
    except SystemExit as ending:
        status = ending.code
    if status:
        raise Refusal("toolchain-error", f"Vela failed with status {status}")
    for summary in Path("out").glob("model_summary_*.csv"):
        with summary.open(newline="") as file:
            return next(csv.DictReader(file))
    raise Refusal("toolchain-error", "Vela finished, but wrote no summary")


def _interpreter(call: Call, config: str) -> Any:
    from tflite_micro.python.tflite_micro import runtime

    return runtime.Interpreter.from_bytes(
        Path("model.tflite").read_bytes(),
        arena_size=call.arguments["arena_bytes"],
        intrepreter_config=runtime.InterpreterConfig[config],  # misspelt in TFLite Micro
    )


def _invoke(call: Call, interpreter: Any, sample: dict[str, Any]) -> None:
    import numpy as np

    for position, port in enumerate(call.arguments["inputs"]):
        values = sample[port["name"]]
        if port["encoding"]:
            scale, zero_point, low, high = port["encoding"]
            steps = np.rint(values.astype(np.float32) / np.float32(scale))
            values = np.clip(steps + zero_point, low, high)
        interpreter.set_input(np.asarray(values, port["dtype"], order="C"), position)
    interpreter.invoke()


def _add(call: Call, port: dict[str, Any], array: Any) -> None:
    kind = "codes" if port["encoding"] else "values"
    call.add_tensor(port["name"], encoding=port["encoding"], node=port.get("node"), **{kind: array})


def run(call: Call) -> None:
    interpreter = _interpreter(call, "kAllocationRecording")
    for sample in call.samples():
        _invoke(call, interpreter, sample)
        for position, port in enumerate(call.arguments["outputs"]):
            _add(call, port, interpreter.get_output(position))
        call.end_sample()


def trace(call: Call) -> None:
    interpreter = _interpreter(call, "kPreserveAllTensors")
    for sample in call.samples():
        _invoke(call, interpreter, sample)
        for layer in call.arguments["layers"]:
            array = interpreter.GetTensor(layer["index"], 0)["tensor_data"]
            _add(call, layer, array.transpose(layer["order"]) if layer["order"] else array)
        call.end_sample()


if __name__ == "__main__":
    serve(
        {
            "version": version,
            "convert": convert,
            "quantize": quantize,
            "compile": compile_model,
            "run": run,
            "trace": trace,
        }
    )
