"""evaluate, analysis and compile."""

import numpy as np

from ktc import arithmetic
from ktc.image import FAULT, announce_failure, announce_success, misbehave, say
from ktc.report import write_report
from ktc.signatures import ANALYSIS, COMPILE, EVALUATE, documented

PLATFORMS = ("520", "530", "630", "720", "730")
NOWHERE = ("QuantizeLinear", "DequantizeLinear", "Det")
# The values that [manual 3, 4] list. [assumed] Any other raises.
MODES = ("int8", "int16", "mix light", "mix balance")
TILINGS = ("default", "deep_search")


class ModelConfig:
    """[manual 3]"""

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
        """[manual 3] It takes an ONNX or a BIE, and the bandwidths affect its estimate alone."""
        assert given["datapath_bitwidth_mode"] in MODES, "evaluate has no such mode"
        assert given.get("compiler_tiling", "default") in TILINGS, "evaluate has no such tiling"
        nodes = self.model.graph.node if self.model else ()
        write_report(given["output_dir"], self.platform, nodes, given)
        announce_success(self.platform)
        return "docker_version: ..."

    @documented(ANALYSIS)
    def analysis(self, given):
        misbehave("analysis")
        platform = "520" if FAULT == "analysis forgets the platform" else self.platform
        folder, mode = given["output_dir"], given["datapath_bitwidth_mode"]
        bie = f"{folder}/input.kdp{platform}.scaled.bie"  # [v0.23 log]
        assert mode in (*MODES, "mixbw", "all int8"), "analysis has no such mode"  # [users]
        assert given["compiler_tiling"] in TILINGS, "analysis has no such tiling"
        assert given["percentage"] <= given.get("percentage_16b", 1)  # [manual 4]
        write_report(folder, self.platform)
        self._check_graph(mode)
        if FAULT == "analysis prints a failure":  # [v0.33 notes] evaluate returns after this
            announce_failure(f"kdp{self.platform}/compiler frontend", "Err: 139")
        else:
            announce_success(self.platform)
        if FAULT == "the quantizer runs out of memory":  # [manual 4]
            raise RuntimeError("Command '['run_updater']' died with <Signals.SIGABRT: 6>")
        if FAULT != "analysis leaves a stub":
            write_report(folder, self.platform, self.model.graph.node, given)
        if FAULT == "analysis leaves no file" or given["mode"] == 0:  # [manual 4]
            return bie
        header = {
            "platform": platform,
            "inputs": [value.name for value in self.model.graph.input],
            "outputs": [value.name for value in self.model.graph.output],
            "wide": given["model_out_bitwidth_mode"] == "int16",
            "quan_config": given.get("quan_config"),
        }
        columns = [given["input_mapping"][name] for name in header["inputs"]]
        assert all(isinstance(column, list) for column in columns)
        samples = [dict(zip(header["inputs"], row)) for row in zip(*columns)]
        bits = header["bits"] = 15 if mode == "int16" else 8  # [v0.33 notes]
        header["steps"], model_bytes = arithmetic.quantize(
            self.model, samples, given["percentage"], bits, 15 if header["wide"] else 8
        )
        self.bie_path = arithmetic.save(bie, header, model_bytes)
        return self.bie_path

    def _check_graph(self, mode):
        refused = [
            n for n in self.model.graph.node if n.op_type in NOWHERE or not self._has_form(n)
        ]
        if refused:  # [manual 4]
            operator, name = refused[0].op_type, refused[0].name
            say(f"Invalid program input: undefined CPU op [{operator}] of node [{name}]")
        elif self.platform == "630" and mode != "all int8" and self._has_large_pool():
            announce_failure("kdp630/unimplemented feature")  # [users]
        else:
            return
        raise AssertionError("Quantization model generation failed.")  # [v0.23 log]

    def _has_form(self, node):
        """The table of operators, beside [report], takes a Clip that starts at 0."""
        from onnx import numpy_helper

        if node.op_type == "Clip":
            low = next(c for c in self.model.graph.initializer if c.name == node.input[1])
            return numpy_helper.to_array(low) == 0
        return True

    def _has_large_pool(self):
        """The real rule is not published. This one fails the one map that is known to fail."""
        graph = self.model.graph
        shapes = {v.name: v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info)}
        pooled = [shapes[n.input[0]] for n in graph.node if n.op_type == "GlobalAveragePool"]
        return any(np.prod([size.dim_value for size in shape[2:]]) >= 64 * 128 for shape in pooled)


@documented(COMPILE)
def compile(given):
    """[manual 5]"""
    misbehave("compile")
    (config,) = given["model_list"]
    header, model_bytes = arithmetic.load(config.bie_path)
    assert header["platform"] == config.platform, "the BIE is for another platform"
    if FAULT == "compile finds no fixed point":
        say("Cannot found fixed-point info. using default settings!")  # [users]
    platform = "520" if FAULT == "compile forgets the platform" else config.platform
    nef = f"{given['output_dir']}/models_{platform}.nef"  # [v0.23 log]
    return nef if FAULT == "compile leaves no file" else arithmetic.save(nef, header, model_bytes)
