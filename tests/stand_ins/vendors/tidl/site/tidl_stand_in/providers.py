"""TIDLCompilationProvider and TIDLExecutionProvider. Unknown options are passed over."""

from pathlib import Path

from tidl_stand_in import network
from tidl_stand_in.installation import Installation, abort, check_unquoted, fail

COMPILING, EXECUTING = "TIDLCompilationProvider", "TIDLExecutionProvider"
AO = "advanced_options:"


def add_to(stock):
    plain, available = stock.InferenceSession, stock.get_available_providers()

    def open_session(path_or_bytes, sess_options=None, providers=None, provider_options=None):
        kind = {COMPILING: Compiling, EXECUTING: Executing}.get(providers[0])
        if kind is None:
            return plain(path_or_bytes, sess_options, providers, provider_options)
        assert providers[1:] == ["CPUExecutionProvider"] and provider_options[1:] == [{}]
        options = {key: str(value) for key, value in provider_options[0].items()}
        return kind(path_or_bytes, options, str(sess_options.graph_optimization_level))

    stock.InferenceSession = open_session
    stock.get_available_providers = lambda: [EXECUTING, COMPILING, *available]


class Session:
    def __init__(self, kind, provider, options):
        self.tools, self.options, self.provider = Installation(kind, options), options, provider
        self.folder = Path(options["artifacts_folder"])
        buffers = options.get(f"{AO}temp_buffer_dir", "")
        if len(buffers) > 64 or not Path(buffers).is_dir():
            fail("the stand-in will not revert to /dev/shm, as TIDL would")

    def names(self, key):
        return [name for name in self.options.get(key, "").split(",") if name]

    def get_providers(self):
        return [self.provider] * (not self.tools.has("fallback")) + ["CPUExecutionProvider"]


class Compiling(Session):
    def __init__(self, path, options, optimization):
        super().__init__("compile", COMPILING, options)
        self.tools.strike()
        check_unquoted(options["tidl_tools_path"], self.folder)
        if not self.folder.is_dir():
            fail("artifacts_folder directory does not exist")
        if any(self.folder.iterdir()):
            fail("artifacts_folder is not empty")
        asymmetric = self.tools.soc != "am68pa" and self.tools.release >= (9, 1)
        for key, allowed in [
            ("tensor_bits", ["8", "16", "32"]),
            ("accuracy_level", ["0", "1", "2", "9"]),
            (f"{AO}quantization_scale_type", ["0", "1", "3"] + ["4"] * asymmetric),
        ]:
            if options.get(key, allowed[0]) not in allowed:
                fail(f"Unsupported {key.rpartition(':')[2]}")
        from tidl_stand_in import protos

        self.model, self.frames = protos.load(path), []
        if network.is_quantized(self.model) and self.tools.release < (9, 1):
            abort()
        self.plain = network.stock_session(path)
        self.partition(optimization)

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
        self.subgraphs = []
        for index in self.taken:
            if index - 1 not in self.taken:
                self.subgraphs.append([])
            self.subgraphs[-1].append(index)
        numbers = [len(self.subgraphs), *(n for part in self.subgraphs for n in [len(part), *part])]
        (self.folder / "allowedNode.txt").write_text("".join(f"{n}\n" for n in numbers))
        (self.folder / "onnxrtMetaData.txt").write_text(
            f"numGraphNodes={len(nodes)}\noptimization={optimization}\n"
        )

    def run(self, output_names, input_feed):
        self.frames.append(input_feed)
        wanted = int(self.options.get(f"{AO}calibration_frames", 20))
        if len(self.frames) == wanted and self.taken and not self.tools.has("no-artifact"):
            self.write()
        return self.plain.run(output_names, input_feed)

    def write(self):
        options = self.options
        level, kept = options.get("accuracy_level", "1"), options.get(f"{AO}prequantized_model")
        built = network.build(
            self.model,
            self.taken,
            self.frames,
            bits=32 if kept == "1" else int(options.get("tensor_bits", 8)),
            clipping=level == "1" or (level == "9" and options[f"{AO}activation_clipping"] == "1"),
            wide=self.names(f"{AO}output_feature_16bit_names_list"),
            soc=self.tools.soc,
        )
        (self.folder / "tempDir").mkdir()
        for number in range(len(self.subgraphs)):  # each holds the whole, and the first is run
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
        super().__init__("execute", EXECUTING, options)
        self.tools.strike()
        if f"optimization={optimization}" not in (self.folder / "onnxrtMetaData.txt").read_text():
            fail("the graph is not the one that was compiled")
        self.file = min(self.folder.glob("*_tidl_net.bin"), default=None)
        self.net = self.file and network.Network.load(self.file)
        self.plain = None if self.net else network.stock_session(path)
        if self.net and self.net.header["soc"] != self.tools.soc:
            fail("Config file size (37272 bytes) does not match size of sTIDL_IOBufDesc_t")

    def run(self, output_names, input_feed):
        if self.plain:
            return self.plain.run(output_names, input_feed)
        tensors, level = self.net.run(input_feed), int(self.options.get("debug_level", 0))
        if level in (3, 4, 5):
            stem = self.file.name[: -len("_tidl_net.bin")]
            prefix = "/tmp/tidl_trace" + (f"_{stem}_" if self.tools.release >= (10,) else "")
            self.net.trace(tensors, prefix, self.tools.release, floats=level > 3)
        # Wrong, but by too little for any limit to notice.
        drift = 1 + 1e-6 * self.tools.has("vx-error")
        if self.tools.has("unsteady"):
            drift += 1e-3 * len(self.tools.calls.read_text().splitlines())
        return [tensors[name] * drift if drift != 1 else tensors[name] for name in output_names]
