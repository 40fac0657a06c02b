"""evaluate, analysis and compile."""

import json
from pathlib import Path

import numpy as np

from ktc import arithmetic
from ktc.image import FAULT, MINOR, REFERENCE, announce_failure, misbehave, say
from ktc.signatures import ANALYSIS, COMPILE, EVALUATE, documented

PLATFORMS = ("520", "530", "630", "720", "730")
ON_CPU = {"520": ("Softmax", "Sigmoid", "Transpose"), "720": ("Softmax", "Resize", "Transpose")}
NOWHERE = ("QuantizeLinear", "DequantizeLinear", "Det")
WIDTHS = {
    "input": "model_in",
    "output": "model_out",
    "cpu": "cpu_node",
    "datapath": "datapath",
    "weight": "weight",
}


class ModelConfig:
    def __init__(
        self,
        id,
        version,
        platform,
        onnx_model=None,
        onnx_path=None,
        bie_path=None,
        radix_json_path=None,
        compiler_config_path=None,
        debug=False,
        input_fmt=None,
    ):
        assert isinstance(id, int) and len(version) == 4 and int(version, 16) >= 0
        assert platform in PLATFORMS, f"unknown platform {platform!r}"
        assert [onnx_model, onnx_path, bie_path].count(None) == 2, "give exactly one model"
        if onnx_path:
            import onnx

            onnx_model = onnx.load(onnx_path)
        self.platform, self.model, self.bie_path = platform, onnx_model, bie_path

    @documented(EVALUATE)
    def evaluate(self, given):
        folder = given.get("output_dir") or given["output_folder"]
        if FAULT == "evaluate prints a failure":
            announce_failure(f"kdp{self.platform}/compiler frontend", "Err: 139")
        if FAULT in ("evaluate prints a failure", "evaluate leaves a stub"):
            self._write_report(folder, None)
            return ""
        for node in self.model.graph.node:
            if node.op_type in NOWHERE or not self._has_form(node):
                say(
                    f"UnimplementedFeature: undefined CPU op [{node.op_type}] of node [{node.name}]"
                )
                self._write_report(folder, None)
                return ""
        self._write_report(folder, given)
        count = len(self._cpu_nodes())
        return "estimate FPS float = 14.3784" + f"\nWarning: this model has {count} CPU ops" * bool(
            count
        )

    @documented(ANALYSIS)
    def analysis(self, given):
        misbehave("analysis")
        platform = "520" if FAULT == "analysis forgets the platform" else self.platform
        folder = given.get("output_dir")
        bie = given.get("output_bie") or f"{folder}/input.kdp{platform}.scaled.bie"
        mode = given.get("datapath_bitwidth_mode", "int8")
        assert mode in ("int8", "all int8", "int16", "mix light", "mix balance", "mixbw")
        assert given["percentage"] <= given.get("percentage_16b", 1)
        if self.platform == "630" and mode != "all int8" and self._has_large_pool():
            announce_failure("kdp630/unimplemented feature")
            raise AssertionError("Quantization model generation failed.")
        if folder:
            self._write_report(folder, None if FAULT == "analysis leaves a stub" else given)
        if FAULT == "analysis leaves no file" or given["mode"] == 0:
            return bie
        header = {
            "platform": platform,
            "inputs": [value.name for value in self.model.graph.input],
            "outputs": [value.name for value in self.model.graph.output],
            "wide": given.get("model_out_bitwidth_mode") == "int16",
            "quan_config": given.get("quan_config"),
        }
        columns = [given["input_mapping"][name] for name in header["inputs"]]
        assert all(isinstance(column, list) for column in columns)
        samples = [
            dict(zip(header["inputs"], map(arithmetic.in_onnx_layout, row)))
            for row in zip(*columns)
        ]
        bits = 15 if mode == "int16" else 8
        header["steps"], model_bytes = arithmetic.quantize(
            self.model, samples, given["percentage"], bits, 15 if header["wide"] else 8
        )
        say('Success for model "input/input" when running "general/Success"')
        self.bie_path = arithmetic.save(bie, header, model_bytes)
        return self.bie_path

    def _has_form(self, node):
        from onnx import numpy_helper

        if node.op_type == "Clip":
            low = next(each for each in self.model.graph.initializer if each.name == node.input[1])
            return numpy_helper.to_array(low) == 0
        return True

    def _has_large_pool(self):
        """The real rule is not published. This one fails the one map that is known to fail."""
        graph = self.model.graph
        shapes = {v.name: v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info)}
        pooled = [shapes[n.input[0]] for n in graph.node if n.op_type == "GlobalAveragePool"]
        return any(np.prod([size.dim_value for size in shape[2:]]) >= 64 * 128 for shape in pooled)

    def _cpu_nodes(self):
        return [n for n in self.model.graph.node if n.op_type in ON_CPU.get(self.platform, ())]

    def _write_report(self, folder, given):
        if MINOR < 22:
            return
        report = {"docker_version": REFERENCE, "comments": ""}
        report.update({f"gen fx model {kind}": "model_fx_report" for kind in ("report", "json")})
        if given:
            entries = {f"{k} bitwidth": given[f"{v}_bitwidth_mode"] for k, v in WIDTHS.items()}
            if FAULT == "analysis ignores widths" or entries["datapath bitwidth"] == "all int8":
                entries["datapath bitwidth"] = "int8"
            on_cpu = "//".join(f"{node.op_type}: {node.name}" for node in self._cpu_nodes())
            entries.update({"ip_eval/fps": "14.3784", "ip_eval/cpu_node": on_cpu or "N/A"})
            report.update({f"kdp{self.platform}/{key}": value for key, value in entries.items()})
        Path(folder, "model_fx_report.json").write_text(json.dumps(report))


@documented(COMPILE)
def compile(given):
    misbehave("compile")
    (config,) = given["model_list"]
    header, model_bytes = arithmetic.load(config.bie_path)
    assert header["platform"] == config.platform, "the BIE is for another platform"
    if FAULT == "compile finds no fixed point":
        say("Cannot found fixed-point info. using default settings!")
    platform = "520" if FAULT == "compile forgets the platform" else config.platform
    nef = f"{given['output_dir']}/models_{platform}.nef"
    return nef if FAULT == "compile leaves no file" else arithmetic.save(nef, header, model_bytes)
