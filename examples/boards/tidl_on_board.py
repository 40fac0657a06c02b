"""The board's half of tidl_ssh.sh. NOT RUN ON HARDWARE."""

import json
import os
import sys
from pathlib import Path

import numpy as np

PROVIDER = "TIDLExecutionProvider"


def onnx_runner(artifacts, names):
    os.environ["TIDL_RT_ONNX_VARDIM"] = "1"  # or TIDL pads outputs to six axes
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # It must be the level that the model was compiled with.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_input_validation", "1")
    options.add_session_config_entry("session.disable_output_validation", "1")
    session = onnxruntime.InferenceSession(
        str(artifacts / "model.onnx"),
        sess_options=options,
        providers=[PROVIDER, "CPUExecutionProvider"],
        provider_options=[{"artifacts_folder": str(artifacts)}, {}],
    )
    if PROVIDER not in session.get_providers():  # onnxruntime would only warn, and run on the CPU
        sys.exit(f"error: this onnxruntime has no {PROVIDER}")
    return lambda inputs: session.run(names, inputs)


def tflite_runner(artifacts, names):
    from tflite_runtime.interpreter import Interpreter, load_delegate

    delegate = load_delegate("libtidl_tfl_delegate.so", {"artifacts_folder": str(artifacts)})
    model = Interpreter(str(artifacts / "model.tflite"), experimental_delegates=[delegate])
    model.allocate_tensors()
    outputs = {port["name"]: port["index"] for port in model.get_output_details()}

    def run(inputs):
        for port in model.get_input_details():
            values, (scale, zero_point) = inputs[port["name"]], port["quantization"]
            if scale and np.issubdtype(port["dtype"], np.integer):
                limits = np.iinfo(port["dtype"])
                steps = np.rint(values / np.float32(scale))
                values = np.clip(steps + zero_point, limits.min, limits.max)
            model.set_tensor(port["index"], values.astype(port["dtype"], order="C"))
        model.invoke()
        return [model.get_tensor(outputs[name]) for name in names]

    return run


request = json.loads(Path("request.json").read_text())
artifacts = Path(request["artifact"]).absolute()
if not (artifacts / "allowedNode.txt").is_file():  # TIDL would only warn, and run on the CPU
    sys.exit(
        "error: the artifacts have no allowedNode.txt; this script cannot run `flow: importer`"
    )
runner = tflite_runner if (artifacts / "model.tflite").is_file() else onnx_runner
run = runner(artifacts, [port["name"] for port in request["outputs"]])

for sample in map(str, range(request["samples"])):
    inputs = {p["name"]: np.load(Path("inputs", sample, p["file"])) for p in request["inputs"]}
    for port, result in zip(request["outputs"], run(inputs)):
        padded = result.squeeze().shape == tuple(n for n in port["shape"] if n != 1)
        path = Path("outputs", sample, port["file"])
        np.save(path, result.reshape(port["shape"]) if padded else result)
