"""TIDLCompilationProvider and TIDLExecutionProvider."""

import os

from tidl_stand_in import network
from tidl_stand_in.installation import LINES, abort, fail
from tidl_stand_in.runtimes import AO, Runtime, runs_of

COMPILING, EXECUTING = "TIDLCompilationProvider", "TIDLExecutionProvider"
# The newest opset and IR version of each wheel.
# [TOOLS docs/supported_ops_rts_versions.md, by tag; docs/operators.md]
FORMATS = {"1.7.0": (11, 7), "1.14.0": (18, 8), "1.15.0": (19, 8), "1.23.0": (21, 10)}
WHEEL = os.environ.get("STAND_IN_WHEEL", "1.15.0")


def add_to(stock):
    plain, available = stock.InferenceSession, stock.get_available_providers()

    def open_session(path_or_bytes, sess_options=None, providers=None, provider_options=None):
        kind = {COMPILING: Compiling, EXECUTING: Executing}.get(providers[0])
        if kind is None:
            return plain(path_or_bytes, sess_options, providers, provider_options)
        assert providers[1:] == ["CPUExecutionProvider"] and provider_options[1:] == [{}]
        if WHEEL == "1.23.0":
            # [TOOLS runtimes/tidl_wrapper/python/onnxrt/onnxrt_wrapper.py] TI's wheel needs these
            # where TIDL changes a shape. The stand-in raises whenever one is missing.
            for end in ("input", "output"):
                sess_options.get_session_config_entry(f"session.disable_{end}_validation")
        return kind(path_or_bytes, provider_options[0], str(sess_options.graph_optimization_level))

    stock.__version__ = WHEEL
    stock.InferenceSession = open_session
    stock.get_available_providers = lambda: [EXECUTING, COMPILING, *available]


class Session(Runtime):
    def get_providers(self):
        """One class serves both providers, and it registers as TIDLExecutionProvider.

        [ORT onnxruntime/core/providers/tidl/tidl_execution_provider.cc]
        """
        if self.tools.has("fallback"):
            return ["CPUExecutionProvider"]
        return [EXECUTING, "CPUExecutionProvider"]


class Compiling(Session):
    """[IMP tidl_onnxRtImport_EP.cpp]"""

    def __init__(self, path, options, optimization):
        super().__init__("compile", options)
        self.check_compile_options()
        from tidl_stand_in import protos

        self.model, self.frames = protos.load(path), []
        opset, ir_version = FORMATS[WHEEL]
        if protos.opset(self.model) > opset or self.model.ir_version > ir_version:
            raise RuntimeError(f"onnxruntime {WHEEL} reads up to opset {opset}, IR {ir_version}")
        # [TI's E2E forum: "Issue running with ONNX quantized model with TIDLExecutionProvider"]
        if network.is_quantized(self.model) and self.tools.release < (9, 1):
            abort()
        self.plain = network.stock_session(path)
        self.partition(optimization)
        if self.tools.release < (9, 1):
            # [edgeai-benchmark, issue 3] The first pass is in float, and has no memory plan.
            print(LINES["msmc"], flush=True)

    def partition(self, optimization):
        kinds = [
            *network.UNSUPPORTED,
            *self.names("deny_list"),
            *self.names("deny_list:layer_type"),
        ]
        denied, nodes = self.names("deny_list:layer_name"), self.model.graph.node
        self.taken = [
            index
            for index, node in enumerate(nodes)
            if node.op_type not in kinds and node.name not in denied
        ]
        self.subgraphs = runs_of(self.taken)
        self.write_allowed_nodes(self.subgraphs)
        (self.folder / "onnxrtMetaData.txt").write_text(
            f"numGraphNodes={len(nodes)}\noptimization={optimization}\n"
        )

    def run(self, output_names, input_feed):
        """The binaries are written on the frame whose number is `calibration_frames`."""
        self.frames.append(input_feed)
        wanted = int(self.options.get(f"{AO}calibration_frames", 20))
        if len(self.frames) == wanted and self.taken and not self.tools.has("no-artifact"):
            self.write()
        return self.plain.run(output_names, input_feed)

    def write(self):
        options = self.options
        bits = int(options.get("tensor_bits", 8))
        if options.get(f"{AO}prequantized_model") == "1" and network.has_all_ranges(self.model):
            bits = 32
        self.tools.calibrate(bits)
        built = network.build(
            self.model,
            self.taken,
            self.frames,
            bits,
            clipping=self.clips_activations(),
            wide=self.names(f"{AO}output_feature_16bit_names_list"),
            soc=self.tools.soc,
        )
        built.header["cores"] = int(options.get(f"{AO}num_cores", 1))
        for number in range(len(self.subgraphs)):  # each holds the whole, and the first is run
            # [TOOLS docs/tidl_osr_debug.md] Older releases name a subgraph after its outputs.
            stem = f"subgraph_{number}" if self.tools.release >= (10,) else f"{191 + number}"
            built.save(
                self.folder / f"{stem}_tidl_net.bin",
                self.folder / f"{stem}_tidl_io_1.bin",
                self.folder / f"tempDir/{stem}_tidl_net.bin.layer_info.txt",
            )
            (self.folder / f"tempDir/{stem}_calib_raw_data.bin").write_text("frames")
        print("Subgraph Compiled Successfully", flush=True)


class Executing(Session):
    def __init__(self, path, options, optimization):
        super().__init__("execute", options)
        # [TOOLS docs/debugging.md] Both sessions need the same optimization level.
        if f"optimization={optimization}" not in (self.folder / "onnxrtMetaData.txt").read_text():
            fail("the graph is not the one that was compiled")
        self.file = min(self.folder.glob("*_tidl_net.bin"), default=None)
        self.net = self.file and network.Network.load(self.file)
        self.plain = None if self.net else network.stock_session(path)
        if self.net and self.net.header["soc"] != self.tools.soc:  # [TOOLS, issue 66]
            fail("Config file size (37272 bytes) does not match size of sTIDL_IOBufDesc_t")

    def run(self, output_names, input_feed):
        if self.plain:
            return self.plain.run(output_names, input_feed)
        tensors, floats = self.net.run(input_feed), self.options.get("debug_level") != "3"
        stem = self.file.name[: -len("_tidl_net.bin")]
        for prefix in self.trace_prefixes(stem, self.net.header["cores"]):
            self.net.trace(tensors, prefix, self.tools.release, floats)
        # Wrong, but by too little for any limit to notice.
        drift = 1 + 1e-6 * self.tools.has("vx-error")
        if self.tools.has("unsteady"):
            drift += 1e-3 * len(self.tools.calls.read_text().splitlines())
        outputs = [tensors[name] * drift if drift != 1 else tensors[name] for name in output_names]
        if self.pads_shapes():
            return [values.reshape((1,) * (6 - values.ndim) + values.shape) for values in outputs]
        return outputs

    def pads_shapes(self):
        """From 9.1, outputs have six axes unless TIDL_RT_ONNX_VARDIM is 1.

        [TOOLS, issues 91 and 94; docs/tidl_osr_debug.md]. The variable is first named for 9.1.7
        [TOOLS examples/osrt_cpp/README.md], and is on by default in 11.2
        [SDK arm-tidl/common/tidl_onnxrt_common.cpp].
        """
        release = self.tools.release
        default = "1" if release >= (11, 2) else "0"
        squeezes = release >= (9, 1, 7) and os.environ.get("TIDL_RT_ONNX_VARDIM", default) == "1"
        return release >= (9, 1) and not squeezes
