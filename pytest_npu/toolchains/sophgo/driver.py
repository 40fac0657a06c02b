"""Calls TPU-MLIR, in its own interpreter.

An MLIR file names its weights relative to the working folder, so all files lie side by side.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.toolchains.driver_kit import Call, Refusal, serve

NEEDED = ("tpu_mlir", "torch", "onnx", "onnxruntime", "onnxsim", "psutil", "pkg_resources")
LIBRARIES = "./libraries"
C_LIBRARIES = ("libc.so.6", "libm.so.6", "libpthread.so.0")
NOT_LAYERS = ("top.None", "top.Weight", "func.return")
# These give integers from integers, but compute in float between.
FLOAT_INSIDE = ("Cast", "Softmax", "LayerNorm", "GroupNorm", "InstanceNorm", "PixelNorm", "Interp")
# These only move or select values, which is exact in any type.
MOVING = (
    "Input", "Reshape", "Permute", "Concat", "Slice", "Squeeze", "Unsqueeze", "Gather", "Tile",
    "Depth2Space", "Upsample", "ShuffleChannel", "Pad", "SwapDimInner",
)  # fmt: skip
EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-20}
UNIFORM = re.compile(r"!quant\.uniform<([iu])(\d+)[^,]*, ([^:>]+)(?::(-?\d+))?>")


def version(call: Call) -> dict[str, str]:
    """Importing TPU-MLIR takes seconds, so this only looks for it."""
    from importlib import metadata

    for name in NEEDED:
        if find_spec(name) is None:
            raise Refusal("toolchain-error", f"this interpreter has no module '{name}'")
    libraries = {name: metadata.version(name) for name in ("numpy", "onnx", "onnxsim")}
    return {"version": metadata.version("tpu_mlir"), **libraries}


def start(call: Call) -> Path:
    """Restarts this process with a private folder of libraries, and returns the package's folder.

    The wheel has a C library that works only on Ubuntu 22.04, and the vendor's runner selects a
    chip by changing a link inside the installation. Links in the private folder replace both.
    """
    spec = find_spec("tpu_mlir")
    assert spec and spec.origin
    package, folder = Path(spec.origin).parent, Path(LIBRARIES)
    if not folder.exists():
        folder.mkdir()
        loaded = re.findall(r"/.*/(?=libc[.-])", Path("/proc/self/maps").read_text())[0]
        for name in C_LIBRARIES:
            (folder / name).symlink_to(Path(loaded, name))
        if call.arguments.get("cmodel"):
            (folder / "libcmodel.so").symlink_to(package / "lib" / call.arguments["cmodel"])
        paths = [LIBRARIES, str(package / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
        os.environ.update(TMPDIR=str(call.folder), PPL_BUILD_PATH="ppl")
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
        os.execv(sys.executable, [sys.executable, str(call.folder / "driver.py")])
    ours = os.environ["LD_LIBRARY_PATH"]
    import tpu_mlir  # noqa: F401  It sets the paths of its programs and modules.

    os.environ["LD_LIBRARY_PATH"] = ours
    return package


def run_tool(package: Path, name: str, *arguments: object) -> None:
    sys.argv = [str(package / f"python/tools/{name}.py"), *map(str, arguments)]
    checked(name, runpy.run_path, sys.argv[0], run_name="__main__")


def checked(step: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    """When the compiler fails, the vendor's error is just its long command line."""
    try:
        function(*arguments, **keywords)
    except RuntimeError as error:
        if not str(error).startswith("[!Error]"):
            raise
        raise Refusal("toolchain-error", f"tpuc-opt failed in {step}") from None


def keep_mlir(name: str, folder: str) -> None:
    """Puts an MLIR file, its weights and the list of names in a folder for the host."""
    Path(folder).mkdir()
    weights = Module(name).text("module.weight_file")
    for file in (name, weights, "names.json"):
        if file != weights or Path(file).exists():  # a model may have no weights
            shutil.copyfile(file, Path(folder, file))


class Tensor:
    """A result of an MLIR operation."""

    def __init__(self, name: str, operation: Any, value: Any) -> None:
        from mlir.ir import ShapedType

        self.name, self.value = name, value
        self.operator: str = operation.name.partition(".")[2]
        self.on_cpu = self.operator == "GenericCpu"
        if self.on_cpu and "quant" in str(operation.attributes["cpu_op_name"]):
            self.operator = "Cast"  # as the CV18xx chips write it
        self.operands: list[Tensor] = []
        used = [result for result in operation.results if str(result.type) != "none"]
        self.is_first_result = value == used[0]
        self.shape = list(ShapedType(value.type).shape)
        element = str(ShapedType(value.type).element_type)
        self.type = re.sub(r"!quant\.calibrated<(\w+).*", r"\1", element)
        self.encoding: tuple[float, int, int, int] | None = None
        uniform = UNIFORM.match(element)
        if uniform:
            limits = np.iinfo(f"{uniform[1].replace('i', '')}int{uniform[2]}")
            self.encoding = float(uniform[3]), int(uniform[4] or 0), limits.min, limits.max

    @property
    def computes_in_float(self) -> bool:
        if self.operator in MOVING:
            return False
        types = [tensor.type for tensor in (self, *self.operands)]
        return self.operator in FLOAT_INSIDE or any(name in EPSILON for name in types)

    def rounded(self, real: Any) -> Any:
        """The nearest values that it can hold: integer codes, or floats."""
        if self.encoding:
            scale, zero_point, low, high = self.encoding
            steps = real.astype(np.float64) / scale + zero_point
            return np.trunc(steps + np.copysign(0.5, steps)).clip(low, high)
        if self.type == "bf16":
            bits = real.astype(np.float32).view(np.uint32)
            return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
        return real.astype(np.float16) if self.type == "f16" else real

    def real(self, stored: Any) -> Any:
        if self.encoding:
            stored = (stored.astype(np.float64) - self.encoding[1]) * self.encoding[0]
        return stored.astype(np.float32)


class Module:
    """An MLIR file. `tensors` is in execution order."""

    def __init__(self, path: str) -> None:
        from mlir import ir

        self.context = ir.Context()
        self.context.allow_unregistered_dialects = True
        self.module = ir.Module.parse(Path(path).read_text(encoding="utf-8"), self.context)

    def text(self, attribute: str) -> str:
        return str(self.module.operation.attributes[attribute]).strip('"')

    def read_graph(self) -> Module:
        self._main = self.module.body.operations[0]
        operations = [view.operation for view in self._main.regions[0].blocks[0].operations]
        by_value: dict[Any, Tensor] = {}
        for operation in operations:
            names = re.findall(r'"([^"]*)"', str(operation.location))
            for name, value in zip(names, operation.results):
                if operation.name not in NOT_LAYERS and str(value.type) != "none":
                    by_value[value] = tensor = Tensor(name, operation, value)
                    tensor.operands = [by_value[v] for v in operation.operands if v in by_value]
        self.tensors = list(by_value.values())
        self._return = operations[-1]
        self.returned = [by_value[value] for value in self._return.operands]
        self.inputs = [tensor for tensor in self.tensors if tensor.operator == "Input"]
        self.outputs = [t.operands[0] if _is_final_cast(t) else t for t in self.returned]
        return self

    def entry(self, model_input: Tensor) -> Tensor:
        """An input after its conversion to the type of the first layers, if there is just one."""
        users = [tensor for tensor in self.tensors if model_input in tensor.operands]
        return users[0] if [user.operator for user in users] == ["Cast"] else model_input

    def write_with_outputs(self, more: Sequence[Tensor], path: str) -> None:
        from mlir import ir

        values = [tensor.value for tensor in (*self.returned, *more)]
        with self.context, self._return.location:
            inputs = [argument.type for argument in self._main.regions[0].blocks[0].arguments]
            signature = ir.FunctionType.get(inputs, [value.type for value in values])
            self._main.attributes["function_type"] = ir.TypeAttr.get(signature)
            ir.Operation.create("func.return", operands=values, ip=ir.InsertionPoint(self._return))
            self._return.erase()
        Path(path).write_text(self.module.operation.get_asm(enable_debug_info=True), "utf-8")


def _is_final_cast(tensor: Tensor) -> bool:
    return tensor.operator == "Cast" and tensor.type == "f32"


def transform(call: Call) -> dict[str, Any]:
    arguments = "--model_name", "model", "--model_def", "model.onnx", "--mlir", "top.mlir"
    run_tool(start(call), "model_transform", *arguments)
    keep_mlir("top.mlir", "top")
    tensors = Module("top.mlir").read_graph().tensors
    return {"layers": [tensor.name for tensor in tensors]}


def calibrate(call: Call) -> None:
    package, names = start(call), read_names()
    inputs = [tensor.name for tensor in Module("top.mlir").read_graph().inputs]
    order = [call.input_names.index(names["inputs"][name]) for name in inputs]
    with Path("samples.txt").open("w") as listing:
        for index in range(call.sample_count):
            print(",".join(f"samples/{index}_{k}.npy" for k in order), file=listing)
    flags = [f"--{name}={value}" for name, value in call.arguments.items()]
    run_tool(package, "run_calibration", "top.mlir", "--data_list=samples.txt", "-otable", *flags)


def lower(call: Call) -> dict[str, Any]:
    start(call)
    from tpu_mlir.python.utils.mlir_shell import mlir_lowering

    checked("lowering", mlir_lowering, "top.mlir", "tpu.mlir", **call.arguments)
    keep_mlir("tpu.mlir", "lowered")
    module = Module("tpu.mlir").read_graph()
    layers = [tensor for tensor in module.tensors if tensor.operator not in ("Input", "Cast")]
    return {
        "layers": [
            {"name": t.name, "on_cpu": t.on_cpu, "in_float": t.type in EPSILON} for t in layers
        ]
    }


def generate(mlir: str, binary: str, options: Mapping[str, Any]) -> list[str]:
    """Compiles a lowered model, and returns the binary's names for its outputs, in order."""
    from tpu_mlir.python.utils.mlir_shell import mlir_to_model

    files = {"tpu_mlir": mlir, "bmodel_path": binary, "final_mlir": "final.mlir"}
    checked("code generation", mlir_to_model, **files, **options)
    return list(json.loads(Module("final.mlir").text("module.outputs")))


def compile_model(call: Call) -> dict[str, Any]:
    start(call)
    return {"outputs": generate("tpu.mlir", call.arguments["binary"], call.arguments["codegen"])}


class Binary:
    """A compiled model on the chip's cmodel."""

    def __init__(self, path: str, module: Module, outputs: Mapping[str, Tensor]) -> None:
        self._module, self._outputs = module, outputs
        if path.endswith(".cvimodel"):
            import pyruntime_cvi

            self._net = pyruntime_cvi.Model(path, output_all_tensors=False)
        else:
            import pyruntime_bm

            self._model = pyruntime_bm.Model(path, 0, "")
            self._net = self._model.Net(self._model.networks[0])
        self.scales = {outputs[o.name]: o.qscale for o in self._net.outputs if o.name in outputs}

    @classmethod
    def exposing(cls, call: Call, module: Module, tensors: Sequence[Tensor]) -> Binary:
        """Builds the model again, with these tensors as further outputs."""
        more = [tensor for tensor in tensors if tensor not in module.outputs]
        module.write_with_outputs(more, "exposed.mlir")
        path = "exposed" + Path(call.arguments["binary"]).suffix
        names = generate("exposed.mlir", path, call.arguments["codegen"])
        return cls(path, module, dict(zip(names, [*module.outputs, *more])))

    def run(self, inputs: Mapping[Tensor, Any]) -> dict[Tensor, Any]:
        for (model_input, real), port in zip(inputs.items(), self._net.inputs):
            if port.dtype == "bf16":
                port.data.flat = real.view(np.uint32) >> 16
            elif port.data.dtype.itemsize == 1:
                port.data.flat = self._module.entry(model_input).rounded(real)
            else:
                port.data.flat = real
        self._net.forward()
        results = {}
        for port in (port for port in self._net.outputs if port.name in self._outputs):
            tensor, data = self._outputs[port.name], np.array(port.data)
            if port.dtype == "bf16":
                data = (data.astype(np.uint32) << 16).view(np.float32)
            elif tensor.encoding and data.dtype.kind == "f":  # without quant_output
                data = tensor.rounded(data)
                self.scales.pop(tensor, None)
            results[tensor] = data.astype(np.float32).reshape(tensor.shape)
        return results


class Interpreter:
    """The vendor's reference. It holds integer codes as float32."""

    def __init__(self, path: str, module: Module) -> None:
        import pymlir

        pymlir.set_mem_mode("value_mem")
        self._module, self._native = module, pymlir.module()
        self._native.load(path)
        self.tolerated: dict[str, float] = {}

    def run(
        self, inputs: Mapping[Tensor, Any], floats: Mapping[Tensor, Any], tolerance: float
    ) -> dict[Tensor, Any]:
        """Goes on from the binary's result of each layer in `floats` that is within tolerance."""
        results = dict(inputs)
        for tensor, real in inputs.items():
            self._native.set_tensor(tensor.name, real, real.shape)
        if not floats:
            self._native.invoke(False)  # False keeps the integer codes
        for tensor in (tensor for tensor in self._module.tensors if tensor not in inputs):
            if floats and tensor.is_first_result:
                self._native.invoke_at(tensor.name)
            result = np.array(self._native.get_tensor(tensor.name)).reshape(tensor.shape)
            error = float_error(tensor, result, floats[tensor]) if tensor in floats else 0
            if 0 < error <= allowed_error(tensor, tolerance):
                result = floats[tensor]
                self._native.set_tensor_from_int(tensor.name, result, result.shape)
                self.tolerated[tensor.name] = max(error, self.tolerated.get(tensor.name, 0))
            results[tensor] = result
        return results


def allowed_error(tensor: Tensor, tolerance: float) -> float:
    """In the unit of `float_error`. An index or a mask has no rounding, so it must be exact."""
    if tensor.encoding:
        return min(tolerance, 1)
    return tolerance if tensor.type in EPSILON else 0


def float_error(tensor: Tensor, expected: Any, actual: Any) -> float:
    """The largest difference: in steps for integers, and in rounding errors for floats."""
    difference = np.abs(expected.astype(np.float64) - actual)
    if tensor.type not in EPSILON or not difference.any():
        return float(difference.max())
    # A sum can cancel, so a small result has the rounding error of a typical one.
    size = np.maximum(np.abs(expected), np.sqrt(np.mean(np.square(expected, dtype=np.float64))))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float((difference / size).max() / EPSILON[tensor.type])


def read_names() -> dict[str, Any]:
    return dict(json.loads(Path("names.json").read_bytes()))


def model_inputs(call: Call, module: Module) -> Iterator[dict[Tensor, Any]]:
    """Rounded here, so that the interpreter and the binary start from the same values."""
    names = read_names()["inputs"]
    entries = {tensor: module.entry(tensor) for tensor in module.inputs}
    for sample in call.samples():
        yield {
            tensor: entry.real(entry.rounded(sample[names[tensor.name]].reshape(tensor.shape)))
            for tensor, entry in entries.items()
        }


def wanted_tensors(call: Call, module: Module) -> dict[Tensor, list[dict[str, Any]]]:
    """The tensors to report, in execution order, each with its descriptions in the source model."""
    names = read_names()
    if len(module.outputs) != len(names["outputs"]):
        counts = f"{len(module.outputs)} outputs, and the model has {len(names['outputs'])}"
        raise Refusal("output-shape", f"the converted model has {counts}")
    wanted: dict[Tensor, list[dict[str, Any]]] = {tensor: [] for tensor in module.tensors}
    for tensor, described in zip(module.outputs, names["outputs"]):
        wanted[tensor].append(described)
    if call.action == "trace":
        for tensor in module.inputs:
            wanted[module.entry(tensor)].append({"name": names["inputs"][tensor.name]})
        for tensor in module.tensors:
            described = names["layers"].get(tensor.name)
            if described and not wanted[tensor] and _same_layout(tensor.shape, described["shape"]):
                wanted[tensor].append(described)
    return {tensor: described for tensor, described in wanted.items() if described}


def _same_layout(a: Sequence[int], b: Sequence[int] | None) -> bool:
    return b is not None and [n for n in a if n != 1] == [n for n in b if n != 1]


def report(
    call: Call, tensor: Tensor, described: Mapping[str, Any], stored: Any, scale: float | None
) -> None:
    """`scale` is the one that the binary records, with which an application would decode."""
    if _same_layout(tensor.shape, described.get("shape")):
        stored = stored.reshape(described["shape"])
    if tensor.encoding:
        encoding = (scale or tensor.encoding[0], *tensor.encoding[1:])
        codes = stored.astype(np.int32)
        call.add_tensor(described["name"], None, codes, encoding)
    else:
        call.add_tensor(described["name"], stored)


def interpret(call: Call, module: Module, wanted: Mapping[Tensor, Any]) -> dict[str, Any]:
    interpreter = Interpreter(call.arguments["mlir"], module)
    tolerance = call.arguments.get("float_tolerance", 0)
    entries = [module.entry(tensor) for tensor in module.inputs]
    floats = [t for t in module.tensors if t.computes_in_float and t not in entries]
    floats = [t for t in floats if t in module.outputs or t not in module.returned]
    binary = Binary.exposing(call, module, floats) if tolerance and floats else None
    for inputs in model_inputs(call, module):
        given = binary.run(inputs) if binary else {}
        results = interpreter.run(inputs, {t: given[t] for t in floats if t in given}, tolerance)
        for tensor, descriptions in wanted.items():
            for described in descriptions:
                report(call, tensor, described, results[tensor], None)
        call.end_sample()
    return {"tolerated": interpreter.tolerated}


def emulate(call: Call, module: Module, wanted: Mapping[Tensor, Any]) -> None:
    outputs = dict(zip(call.arguments["outputs"], module.outputs))
    binary = Binary(call.arguments["binary"], module, outputs)
    entries = {module.entry(tensor): tensor for tensor in module.inputs}
    inner = [tensor for tensor in wanted if tensor not in (*entries, *module.outputs)]
    samples = list(model_inputs(call, module)) if inner else []
    untraced = [binary.run(inputs) for inputs in samples]
    if samples:
        binary = Binary.exposing(call, module, inner)
    for index, inputs in enumerate(samples or model_inputs(call, module)):
        results = binary.run(inputs)
        if samples and any(not np.array_equal(v, results[t]) for t, v in untraced[index].items()):
            raise Refusal("toolchain-error", "with its layers exposed, it gives other outputs")
        results.update({entry: entry.rounded(inputs[t]) for entry, t in entries.items()})
        for tensor, descriptions in wanted.items():
            scale = binary.scales.get(tensor) if call.action == "run" else None
            for described in descriptions:
                report(call, tensor, described, results[tensor], scale)
        call.end_sample()


def run(call: Call) -> dict[str, Any] | None:
    start(call)
    module = Module(call.arguments["mlir"]).read_graph()
    wanted = wanted_tensors(call, module)
    if "outputs" in call.arguments:
        emulate(call, module, wanted)
        return None
    return interpret(call, module, wanted)


if __name__ == "__main__":
    building = {"transform": transform, "calibrate": calibrate, "lower": lower}
    serve({"version": version, **building, "compile": compile_model, "run": run, "trace": run})
