"""The board's half of tidl_ssh.sh. NOT RUN ON HARDWARE."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

PROVIDER = "TIDLExecutionProvider"

request = json.loads(Path("request.json").read_text())
artifacts = Path(request["artifact"]).absolute()
options = onnxruntime.SessionOptions()
# It must be the level that the model was compiled with.
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(
    str(artifacts / "model.onnx"),
    sess_options=options,
    providers=[PROVIDER, "CPUExecutionProvider"],
    provider_options=[{"artifacts_folder": str(artifacts)}, {}],
)
if PROVIDER not in session.get_providers():  # onnxruntime would only warn, and run on the CPU
    sys.exit(f"error: this onnxruntime has no {PROVIDER}")

for sample in map(str, range(request["samples"])):
    inputs = {p["name"]: np.load(Path("inputs", sample, p["file"])) for p in request["inputs"]}
    results = session.run([port["name"] for port in request["outputs"]], inputs)
    for port, result in zip(request["outputs"], results):
        np.save(Path("outputs", sample, port["file"]), result)
