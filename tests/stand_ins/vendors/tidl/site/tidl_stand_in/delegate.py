"""TI's two TFLite delegates, on LiteRT. Each tensor is rounded, but the next layer is not given it.

[IMP tidl_tfLiteRtImport_delegate.cpp] compiles, and
[SDK arm-tidl/tfl_delegate/src/tfl_delegate.cpp] executes.
"""

import json
from pathlib import Path

import numpy as np

from tidl_stand_in import network
from tidl_stand_in.installation import LINES, fail
from tidl_stand_in.runtimes import AO, Runtime, runs_of

SCALE_TYPE = f"{AO}quantization_scale_type"


def load_delegate(library, options=None):
    """[TOOLS examples/osrt_python/tfl/tflrt_delegate.py] has both libraries' names."""
    if library == "libtidl_tfl_delegate.so":
        return Executing("execute", options)
    if Path(library).name != "tidl_model_import_tflite.so" or not Path(library).is_file():
        raise OSError(f"{library}: cannot open shared object file: No such file or directory")
    return Compiling("compile", options)


class Interpreter:
    def __init__(self, model_path, experimental_delegates):
        from ai_edge_litert import interpreter

        self.stock = interpreter.Interpreter(
            model_path=model_path,
            experimental_op_resolver_type=interpreter.OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        self.details = {detail["index"]: detail for detail in self.stock.get_tensor_details()}
        (self.delegate,) = experimental_delegates
        self.delegate.prepare(self)
        self.results = {}

    def __getattr__(self, name):
        return getattr(self.stock, name)

    def invoke(self):
        self.stock.invoke()
        self.results = self.delegate.invoke(self)

    def get_tensor(self, index):
        values = self.stock.get_tensor(index)
        return self.results.get(index, values) if values.dtype.kind == "f" else values

    def real(self, index):
        scale, zero_point = self.details[index]["quantization"]
        values = self.stock.get_tensor(index).astype(np.float32)
        return (values - zero_point) * np.float32(scale) if scale else values


class Compiling(Runtime):
    def prepare(self, model):
        from ai_edge_litert.schema_py_generated import BuiltinOperator

        self.check_compile_options()
        # [IMP tidl_tfLiteRtImport_core.cpp] A type goes by its number, and a node by its output.
        types = self.names("deny_list") + self.names("deny_list:layer_type")
        self.kept = self.options.get(SCALE_TYPE) == "3"
        if self.kept:
            types += [str(BuiltinOperator.SOFTMAX), str(BuiltinOperator.AVERAGE_POOL_2D)]
        operators, self.results, self.frames = model.stock._get_ops_details(), {}, []
        for op in operators:
            name = model.details[op["outputs"][0]]["name"]
            denied = str(getattr(BuiltinOperator, op["op_name"])) in types
            if not denied and name not in self.names("deny_list:layer_name"):
                self.results[op["index"]] = int(op["outputs"][0])
        self.subgraphs = runs_of(list(self.results))
        # [IMP tidl_import_diag.cpp]
        print("| Core | No. of Nodes | Number of Subgraphs |")
        print(f"| C7x  | {len(self.results):12} | {max(len(self.subgraphs), 1):19} |")
        print(f"| CPU  | {len(operators) - len(self.results):12} | {'x':>19} |", flush=True)

    def invoke(self, model):
        """Every file is written on the last frame, by a subgraph: with none, there is no file."""
        self.frames.append({index: model.real(index) for index in self.results.values()})
        wanted = 1 if self.kept else int(self.options.get(f"{AO}calibration_frames", 20))
        if len(self.frames) == wanted and self.subgraphs and not self.tools.has("no-artifact"):
            self.write(model)
        return {}

    def write(self, model):
        bits = 32 if self.kept else int(self.options.get("tensor_bits", 8))
        tensors = [model.details[index] for index in self.results.values()]
        if self.kept and not all(tensor["quantization"][0] for tensor in tensors):
            fail("Import Error: Model with all ranges not supplied, Aborting")
        self.tools.calibrate(bits)
        wide = self.names(f"{AO}output_feature_16bit_names_list")
        for nodes in self.subgraphs:
            layers = []
            for index in (self.results[node] for node in nodes):
                name, seen = model.details[index]["name"], [frame[index] for frame in self.frames]
                grid = network.grid(seen, 16 if name in wide else bits, self.clips_activations())
                layers.append([index, name, grid if bits < 32 else None])
            # [IMP tidl_import_common.cpp] The conversion layer takes the name of the output.
            names = [name for _, name, _ in layers]
            names[-1:] = [f"{names[-1]}_netFormat", names[-1]]
            stem = layers[-1][0]  # [IMP tidl_tflrt_common.cpp] the index of an output
            (self.folder / f"{stem}_tidl_net.bin").write_text(json.dumps(layers))
            (self.folder / f"{stem}_tidl_io_1.bin").write_text("buffers")
            rows = "".join(f"{at} {at} {name} \n" for at, name in enumerate(names))
            (self.folder / f"tempDir/{stem}_tidl_net.bin.layer_info.txt").write_text(rows)
        self.write_allowed_nodes(self.subgraphs)


class Executing(Runtime):
    def prepare(self, model):
        self.subgraphs = {}
        if not (self.folder / "allowedNode.txt").is_file():
            print(LINES["all-on-arm"], flush=True)
            return
        for path in self.folder.glob("*_tidl_net.bin"):
            self.subgraphs[path.name.split("_")[0]] = json.loads(path.read_text())

    def invoke(self, model):
        results, release = {}, self.tools.release
        for stem, layers in self.subgraphs.items():
            traced = []
            for index, _, grid in layers:
                values = model.real(index)
                if grid:
                    values = np.clip(np.rint(values * grid[0]), *grid[1:]) / np.float32(grid[0])
                results[index] = values
                # TIDL computes channels-first, and converts the layout again at an output.
                traced.append((values.transpose(0, 3, 1, 2) if values.ndim == 4 else values, grid))
            traced.append((values, None))
            for prefix in self.trace_prefixes(stem, cores=1):
                for number, (values, grid) in enumerate(traced):
                    network.write_trace(prefix, number, values, grid, release, floats=True)
        return results
