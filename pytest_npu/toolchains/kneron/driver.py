"""Calls ktc in Kneron's own interpreter. Its signatures vary by version, so they are inspected."""

from __future__ import annotations

import fcntl
import hashlib
import importlib
import inspect
import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.toolchains.driver_kit import Call, Refusal, serve

IMAGE_VERSION_FILE = Path("/workspace/version.txt")
OLDEST_VERSION = (0, 24)
# Only `evaluate` can estimate the speed at other bandwidths than the chip's defaults.
BANDWIDTHS = ("weight_bandwidth", "dma_bandwidth")
# The parameters for inputs and paths, which the driver sets and a case may not.
RESERVED = {
    "self", "model", "m", "platform", "onnx_model", "onnx_path", "bie_path", "input_mapping",
    "model_list", "output_dir", "overwrite_input_shapes",
}  # fmt: skip


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """The function's named parameters, with their defaults."""
    return {
        name: None if parameter.default is parameter.empty else parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def options_for(function: Callable[..., Any], call: Call) -> dict[str, Any]:
    """The options that this function has. The host has checked that some function has each."""
    options = call.arguments["options"]
    return {name: options[name] for name in parameters(function) if name in options}


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if error.name and not f"{name}.".startswith(f"{error.name}."):
            raise  # it is installed, but broken
        return None


def optimizer() -> Any:
    import ktc

    new = optional_module("kneronnxopt")
    return new.optimize if new else ktc.onnx_optimizer.onnx2onnx_flow


def private_api(platform: str = "") -> Any:
    """The module that can dump layers. It is not published, so any version may lack it."""
    for package in ("sys_flow_v2", "sys_flow") if platform == "730" else ("sys_flow",):
        try:
            module = importlib.import_module(f"{package}.inference")
        except Exception:  # the published API may still work
            continue
        if hasattr(module, "inference_dynasty_fx") and hasattr(module, "get_model_io"):
            return module
    return None


def release(ktc: Any) -> str:
    """The version, as PEP 440 writes it: kneron/toolchain:v0.25.0_3 is 0.25.0.post3."""
    above = [folder / "version.txt" for folder in Path(ktc.__file__).resolve().parents]
    texts = [p.read_text(errors="replace") for p in (IMAGE_VERSION_FILE, *above) if p.is_file()]
    tags = [text.strip().rpartition(":")[2] for text in texts if "toolchain:" in text]
    for tag in (*tags, str(getattr(ktc, "__version__", "")).rpartition(":")[2]):
        parts = re.fullmatch(r"v?(\d+(?:\.\d+)+)(?:_(\d+)\b)?(.*)", tag)
        if parts:
            local = ".".join(re.findall("[a-zA-Z0-9]+", parts[3]))
            return parts[1] + (f".post{parts[2]}" if parts[2] else "") + (local and f"+{local}")
    return "unknown"


def version(call: Call) -> dict[str, str]:
    import ktc

    installed = release(ktc)
    numbers = tuple(map(int, re.findall(r"\d+", installed)[:2]))
    if numbers and numbers < OLDEST_VERSION:
        oldest = "v{}.{}.0".format(*OLDEST_VERSION)
        raise Refusal(
            "toolchain-error",
            f"Kneron's toolchain v{installed} is not supported, because its reports and its "
            f"simulator's interface are different; use {oldest} or later",
        )
    functions = {
        "optimize": optimizer(),
        "ModelConfig": ktc.ModelConfig,
        "analysis": ktc.ModelConfig.analysis,
        "compile": ktc.compile,
    }
    signatures = {
        name: {key: value for key, value in parameters(function).items() if key not in RESERVED}
        for name, function in functions.items()
    }
    evaluate = parameters(ktc.ModelConfig.evaluate)
    signatures["evaluate"] = {name: evaluate[name] for name in BANDWIDTHS if name in evaluate}
    # Outside a container there is no image ID, so the package's files identify the installation.
    entry = Path(ktc.__file__)
    sources = sorted(entry.parent.rglob("*.py")) if entry.stem == "__init__" else [entry]
    return {
        "version": installed,
        "ktc": hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest(),
        "python": "{}.{}".format(*sys.version_info),
        "opset": "18" if optional_module("kneronnxopt") else "11",
        "layer_dumps": "yes" if private_api() else "no",
        "signatures": json.dumps(signatures, default=str),
    }


def optimize(call: Call) -> None:
    import onnx

    function = optimizer()
    model = function(onnx.load("model.onnx"), **options_for(function, call))
    if not isinstance(model, onnx.ModelProto):
        raise Refusal("toolchain-error", "the optimizer returned no model")
    onnx.save(model, "optimized.onnx")


def model_config(call: Call, **model: Any) -> Any:
    import ktc

    given = call.arguments["options"]
    others = {
        k: v for k, v in options_for(ktc.ModelConfig, call).items() if k not in ("id", "version")
    }
    platform = call.arguments["platform"]
    return ktc.ModelConfig(given["id"], str(given["version"]), platform, **model, **others)


def new_folder(call: Call, step: str) -> str:
    """Creates a step's output folder. It is empty, so any file in it comes from this step."""
    (call.folder / step).mkdir()
    return str(call.folder / step)


def checked_artifact(call: Call, step: str, returned: Any, kind: str) -> str:
    """The file that a step returned, if the step really wrote it for our platform."""
    path = Path(str(returned)).resolve()
    if call.folder / step not in path.parents or not path.is_file() or not path.stat().st_size:
        raise Refusal("toolchain-error", f"{step} returned, but wrote no {kind}")
    platforms = re.findall(r"(?:kdp|models_)(\d{3})\b", path.name)
    wanted = call.arguments["platform"]
    if platforms and wanted not in platforms:
        raise Refusal("target-mismatch", f"{path.name} is for the KL{platforms[0]}, not KL{wanted}")
    return str(path.relative_to(call.folder))


def model_inputs(call: Call, sample: Mapping[str, Any]) -> list[Any]:
    """A sample's arrays, in the order and layout of the optimized model."""
    axes = call.arguments["axes"]["inputs"]
    return [
        np.ascontiguousarray(sample[name].transpose(axes[name]) if name in axes else sample[name])
        for name in call.arguments["inputs"]
    ]


def quantize(call: Call) -> dict[str, Any]:
    import onnx

    config = model_config(call, onnx_model=onnx.load("model.onnx"))
    by_input = zip(*(model_inputs(call, sample) for sample in call.samples()))
    mapping = dict(zip(call.arguments["inputs"], map(list, by_input)))
    options = options_for(config.analysis, call)
    returned = config.analysis(mapping, output_dir=new_folder(call, "analysis"), **options)
    bie = checked_artifact(call, "analysis", returned, "BIE")

    config = model_config(call, bie_path=str(call.folder / bie))
    options = options_for(config.evaluate, call)
    bandwidths = {name: options[name] for name in BANDWIDTHS if options.get(name)}
    if bandwidths:
        config.evaluate(output_dir=new_folder(call, "evaluate"), **bandwidths)
    return {"artifact": bie}


def compile_nef(call: Call) -> dict[str, Any]:
    import ktc

    config = model_config(call, bie_path=str(call.folder / call.arguments["file"]))
    options = options_for(ktc.compile, call)
    returned = ktc.compile([config], output_dir=new_folder(call, "compile"), **options)
    return {"artifact": checked_artifact(call, "compile", returned, "NEF")}


def simulate(call: Call, sample: Mapping[str, Any], data_type: str) -> dict[str, Any]:
    """One sample's outputs, as "float" or "fixed", in the layout of the optimized model."""
    import ktc

    arguments, shapes = call.arguments, call.arguments["outputs"]
    results = ktc.kneron_inference(
        model_inputs(call, sample),
        input_names=arguments["inputs"],
        reordering=list(shapes),
        platform=int(arguments["platform"]),  # the default is the KL520, whatever the file is for
        data_type=data_type,
        **{f"{arguments['kind']}_file": str(call.folder / arguments["file"])},
    )
    if results is None or len(results) != len(shapes):
        count = 0 if results is None else len(results)
        raise Refusal("toolchain-error", f"the simulator gave {count} of {len(shapes)} outputs")
    outputs = {}
    for name, result in zip(shapes, results):
        array = np.asarray(result)
        if array.squeeze().shape == tuple(size for size in shapes[name] if size != 1):
            array = array.reshape(shapes[name])  # the NPU's tensors always have four axes
        outputs[name] = array if data_type == "float" else as_codes(array)
    return outputs


def as_codes(array: Any) -> Any:
    """The array as integers. None if it has other values, as the result of a CPU node may."""
    whole = np.all(np.abs(array) < 2**31) and np.array_equal(array, np.rint(array))
    return array.astype(np.int32) if whole else None


def by_channel(array: Any) -> Any:
    """The array with one row for each channel, which is axis 1."""
    if array.ndim < 2:
        return array.reshape(1, -1)
    return np.moveaxis(array, 1, 0).reshape(array.shape[1], -1)


class Scales:
    """A tensor's scales, as the simulator's own floats and integers show them.

    Kneron's integers are signed and have no zero point. Each channel may have its own scale.
    """

    def __init__(self) -> None:
        self.has_codes = True
        self._largest: Any = None  # for each channel, the largest integer so far and its float
        self._scales: Any = None  # one for all, or one for each channel, which is 0 until seen

    def learn(self, values: Any, codes: Any) -> None:
        self.has_codes, self._scales = codes is not None, None
        if codes is None or codes.shape != values.shape or not codes.size:
            return
        rows = by_channel(codes)
        at = np.arange(len(rows)), np.abs(rows).argmax(axis=1)
        largest = np.array([rows[at], by_channel(values)[at]], np.float64)
        if self._largest is not None:
            largest = np.where(abs(largest[0]) > abs(self._largest[0]), largest, self._largest)
        self._largest = largest
        scales = largest[1] / np.where(largest[0], largest[0], np.inf)
        common = scales[np.abs(largest[0]).argmax()]
        if decodes_to(largest[0], common, largest[1]):
            scales = common
        elif codes.ndim > 1:
            scales = scales.reshape(-1, *[1] * (codes.ndim - 2))
        if common > 0 and decodes_to(codes, scales, values):
            self._scales = scales

    def to_values(self, codes: Any) -> Any:
        """None if a scale that it needs is not known."""
        if codes is None or self._scales is None or np.any((codes != 0) & (self._scales == 0)):
            return None
        return codes * self._scales

    def to_codes(self, values: Any) -> Any:
        """None if the known scales do not give whole numbers."""
        if self._scales is None:
            return None
        codes = np.rint(values / np.where(self._scales, self._scales, np.inf))
        return as_codes(codes) if decodes_to(codes, self._scales, values) else None

    def encoding(self, codes: Any, bits: int) -> tuple[float, int, int, int] | None:
        """None unless one scale serves the whole tensor."""
        if codes is None or self._scales is None or np.ndim(self._scales):
            return None
        needed = max(int(codes.max()), -int(codes.min()) - 1).bit_length() + 1
        half = 2 ** (bits - 1) if needed <= bits else 2**15
        return float(self._scales), 0, -half, half - 1


def decodes_to(codes: Any, scales: Any, values: Any) -> bool:
    return bool(np.all(np.abs(codes * scales - values) <= 1e-2 * scales + 1e-5 * np.abs(values)))


def simulate_fixed_point(
    call: Call, sample: Mapping[str, Any], scales: Mapping[str, Scales]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """One sample's floats and integers.

    A simulation gives only one of the two, and can take minutes. So the other is computed from the
    scales once these are known. With `exact`, the integers are always the simulator's own.
    """
    if call.arguments["exact"]:
        codes = simulate(call, sample, "fixed")
        values = {name: scales[name].to_values(codes[name]) for name in codes}
        if all(array is not None for array in values.values()):
            return values, codes
        values = simulate(call, sample, "float")
    else:
        values = simulate(call, sample, "float")
        codes = {name: scales[name].to_codes(values[name]) for name in values}
        if all(codes[name] is not None or not scales[name].has_codes for name in codes):
            return values, codes
        codes = simulate(call, sample, "fixed")
    for name in values:
        scales[name].learn(values[name], codes[name])
    return values, codes


def in_source_layout(call: Call, name: str, array: Any) -> Any:
    axes = call.arguments["axes"]["outputs"].get(name)
    return (
        array.transpose(axes) if array is not None and axes and array.ndim == len(axes) else array
    )


def add_tensor(
    call: Call, name: str, values: Any, codes: Any, encoding: Any, node: str | None = None
) -> None:
    values, codes = (in_source_layout(call, name, array) for array in (values, codes))
    call.add_tensor(name, values.astype(np.float32), codes, encoding, node)


def run(call: Call) -> None:
    arguments = call.arguments
    scales = {name: Scales() for name in arguments["outputs"]}
    for sample in call.samples():
        if arguments["kind"] == "onnx":
            values, codes = simulate(call, sample, "float"), dict.fromkeys(scales)
        else:
            values, codes = simulate_fixed_point(call, sample, scales)
        for name in values:
            encoding = scales[name].encoding(codes[name], arguments["output_bits"])
            add_tensor(call, name, values[name], codes[name], encoding)
        call.end_sample()


def read_numbers(path: Path) -> Any:
    """The numbers of a text dump, or None if there is no such file."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path raises for a name that is too long)
        return None
    try:
        numbers = np.array(path.read_text("utf-8-sig").replace(",", " ").split(), np.float64)
    except ValueError:
        raise ValueError(f"{path} holds something other than numbers") from None
    if not numbers.size:
        raise ValueError(f"{path} is empty")
    return numbers


def read_dump(folder: Path, stem: str) -> tuple[Any, Any]:
    """One tensor's floats and integers, each None if it was not dumped. `diff` uses this too.

    They are flat unless _output_size.csv gives their shape. Raises ValueError for a damaged file.
    """
    values, codes, sizes = (
        read_numbers(folder / f"{stem}_{end}") for end in ("fl.txt", "fx.txt", "output_size.csv")
    )
    if codes is not None:
        codes = as_codes(codes)
        if codes is None:
            raise ValueError(f"{folder / stem}_fx.txt should hold integers")
    binary = folder / f"{stem}_fx.bin"
    if codes is None and os.path.isfile(binary):  # noqa: PTH113
        if values is None and sizes is None:
            raise ValueError(f"{binary} needs {stem}_output_size.csv or {stem}_fl.txt beside it")
        count, raw = int(sizes.prod()) if values is None else values.size, binary.read_bytes()
        if len(raw) not in (count, 2 * count):
            raise ValueError(f"{binary} has {len(raw)} bytes for {count} values of 8 or 16 bits")
        codes = np.frombuffer(raw, "i1" if len(raw) == count else "<i2")
    if values is not None and codes is not None and values.size != codes.size:
        raise ValueError(f"{folder / stem} has {values.size} floats but {codes.size} integers")

    def shaped(array: Any) -> Any:  # the file has channels, height, width and a 1
        fits = array is not None and sizes is not None and sizes[:3].prod() == array.size
        return array.reshape(1, *sizes[:3].astype(int)) if fits else array

    return shaped(values), shaped(codes)


def add_dumped_tensors(call: Call, folder: Path) -> None:
    outputs, tensors = call.arguments["outputs"], call.arguments["tensors"]
    stems = [
        ("layer_output_" if tensor["name"] in outputs else "layer_")
        + tensor["optimized_name"].replace("/", "_")
        for tensor in tensors
    ]
    uses = Counter(stems)
    for tensor, stem in zip(tensors, stems):
        values, codes = read_dump(folder, stem)
        if values is None or values.size != np.prod(tensor["shape"]) or uses[stem] > 1:
            continue  # fused or reshaped by the compiler, or one file for two tensors
        # "int8" is not 8 bits in every layer, so an inner layer's width is that of its file.
        bits = 8 if codes is not None and codes.itemsize == 1 else 15
        if tensor["name"] in outputs:
            bits = call.arguments["output_bits"]
        values = values.reshape(tensor["shape"])
        codes = None if codes is None else codes.reshape(tensor["shape"]).astype(np.int32)
        scales = Scales()
        scales.learn(values, codes)
        add_tensor(
            call, tensor["name"], values, codes, scales.encoding(codes, bits), tensor["node"]
        )


def trace(call: Call) -> None:
    arguments = call.arguments
    api, platform = private_api(arguments["platform"]), int(arguments["platform"])
    bie, work = call.folder / arguments["file"], call.folder / "dumps"
    inputs, _, shapes, io_info = api.get_model_io(bie, platform)
    for sample in call.samples():
        work.mkdir()
        arrays = zip(arguments["inputs"], model_inputs(call, sample))
        api.inference_dynasty_fx(
            bie,
            platform,
            {name: [array] for name, array in arrays},
            input_nodes=inputs,
            out_node_shape=shapes,
            d_ioinfo=io_info,
            p_working=work,
            dump_level=2,
        )
        folders = list(work.glob(f"res_kdp{platform}_*/in_000000.txt/mode_{platform}*"))
        if len(folders) != 1:
            raise Refusal("toolchain-error", "the simulator wrote no dump of its layers")
        add_dumped_tensors(call, folders[0])
        call.end_sample()
        shutil.rmtree(work)


def enter_image() -> None:
    """Sets the paths that the image's shell would, and waits until no other job uses ktc."""
    sys.path.append(str(IMAGE_VERSION_FILE.parent))
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"
    fcntl.flock(os.open(IMAGE_VERSION_FILE, os.O_RDONLY), fcntl.LOCK_EX)  # for /workspace/.tmp


if __name__ == "__main__":
    if IMAGE_VERSION_FILE.is_file():
        enter_image()
    serve(
        {
            "version": version,
            "optimize": optimize,
            "quantize": quantize,
            "compile": compile_nef,
            "run": run,
            "trace": trace,
        }
    )
