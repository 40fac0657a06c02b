"""Calls ktc, in Kneron's own interpreter. Its signatures vary by version, so they are read."""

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
REPORT = "model_fx_report.json"
# The parameters that say what to work on and where, which no case may set.
OURS = {
    "self", "model", "m", "platform", "onnx_model", "onnx_path", "bie_path", "input_mapping",
    "model_list", "output_dir", "output_folder", "output_bie", "overwrite_input_shapes",
}  # fmt: skip


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    return {
        name: None if each.default is each.empty else each.default
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def taken_by(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The host has made sure that each option is taken by some function."""
    return {name: options[name] for name in parameters(function) if name in options}


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if error.name and not f"{name}.".startswith(f"{error.name}."):
            raise  # it is there, but broken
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
        except Exception:  # whatever keeps it from loading, the published API may still work
            continue
        if hasattr(module, "inference_dynasty_fx") and hasattr(module, "get_model_io"):
            return module
    return None


def release(ktc: Any) -> str:
    """kneron/toolchain:v0.25.0_3 is 0.25.0.post3. Outside the image, look around the package."""
    around = [folder / "version.txt" for folder in Path(ktc.__file__).resolve().parents]
    texts = [p.read_text(errors="replace") for p in (IMAGE_VERSION_FILE, *around) if p.is_file()]
    tags = [text.strip().rpartition(":")[2] for text in texts if "toolchain:" in text]
    for tag in (*tags, str(getattr(ktc, "__version__", "")).rpartition(":")[2]):
        found = re.fullmatch(r"v?(\d+(?:\.\d+)+)(?:_(\d+)\b)?(.*)", tag)
        if found:
            local = ".".join(re.findall("[a-zA-Z0-9]+", found[3]))
            return found[1] + (f".post{found[2]}" if found[2] else "") + (local and f"+{local}")
    return "unknown"


def is_before(version: str, minor: int) -> bool:
    found = re.match(r"0\.(\d+)", version)
    return found is not None and int(found[1]) < minor


def version(call: Call) -> dict[str, str]:
    import ktc

    found = release(ktc)
    if is_before(found, 17):
        raise Refusal(
            "toolchain-error", f"version {found} is too old; 0.17 is the first that works"
        )
    functions = {
        "optimize": optimizer(),
        "ModelConfig": ktc.ModelConfig,
        "evaluate": ktc.ModelConfig.evaluate,
        "analysis": ktc.ModelConfig.analysis,
        "compile": ktc.compile,
    }
    signatures = {
        name: {key: value for key, value in parameters(function).items() if key not in OURS}
        for name, function in functions.items()
    }
    # Outside a container no digest tells one installation from another.
    entry = Path(ktc.__file__)
    sources = sorted(entry.parent.rglob("*.py")) if entry.stem == "__init__" else [entry]
    return {
        "version": found,
        "ktc": hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest(),
        "python": "{}.{}".format(*sys.version_info),
        "opset": "18" if optional_module("kneronnxopt") else "11",
        "layer_dumps": "yes" if private_api() else "no",
        "signatures": json.dumps(signatures, default=str),
    }


def optimize(call: Call) -> None:
    import onnx

    function = optimizer()
    model = function(onnx.load("model.onnx"), **taken_by(function, call.arguments["options"]))
    if not isinstance(model, onnx.ModelProto):
        raise Refusal("toolchain-error", "the optimizer returned no model")
    onnx.save(model, "optimized.onnx")


def model_config(call: Call, **model: Any) -> Any:
    import ktc

    options = dict(call.arguments["options"])
    identity = options.pop("id"), str(options.pop("version")), call.arguments["platform"]
    return ktc.ModelConfig(*identity, **model, **taken_by(ktc.ModelConfig, options))


def call_into(call: Call, name: str, function: Callable[..., Any], *first: Any) -> Any:
    """Each step gets an empty folder, so that whatever lies there afterwards is fresh."""
    folder = call.folder / name
    folder.mkdir()
    places = {"output_dir": folder, "output_folder": folder, "output_bie": folder / "output.bie"}
    chosen = {key: str(path) for key, path in taken_by(function, places).items()}
    return function(*first, **taken_by(function, call.arguments["options"]), **chosen)


def check_platform(call: Call, what: str, platforms: set[str]) -> None:
    wanted = call.arguments["platform"]
    if platforms and wanted not in platforms:
        raise Refusal("target-mismatch", f"{what} is for the KL{min(platforms)}, not KL{wanted}")


def read_report(call: Call, step: str, *, required: bool) -> dict[str, Any]:
    """The entries of our platform. After a failure, the report is a stub that has none."""
    path = call.folder / step / REPORT
    if not (required or path.exists()):
        return {}
    try:
        report = dict(json.loads(path.read_bytes().decode(errors="replace")))
    except (OSError, TypeError, ValueError):
        raise Refusal(
            "toolchain-error", f"{step} returned, but left no readable {REPORT}"
        ) from None
    platforms = {key[3:6] for key in report if re.match(r"kdp\d{3}/", key)}
    if not platforms:
        raise Refusal("toolchain-error", f"{step} returned, but its report holds no results")
    check_platform(call, f"the report of {step}", platforms)
    prefix = f"kdp{call.arguments['platform']}/"
    return {key[len(prefix) :]: value for key, value in report.items() if key.startswith(prefix)}


def fresh_artifact(call: Call, step: str, returned: Any, kind: str) -> str:
    path = Path(str(returned)).resolve()
    if call.folder / step not in path.parents or not path.is_file() or not path.stat().st_size:
        raise Refusal("toolchain-error", f"{step} returned, but left no {kind}")
    check_platform(call, path.name, set(re.findall(r"(?:kdp|models_)(\d{3})\b", path.name)))
    return str(path.relative_to(call.folder))


def model_inputs(call: Call, sample: Mapping[str, Any]) -> list[Any]:
    arrays = []
    for name in call.arguments["inputs"]:
        axes = call.arguments["axes"]["inputs"].get(name)
        array = sample[name].transpose(axes) if axes else sample[name]
        if array.ndim == 4 and is_before(call.arguments["version"], 21):
            array = array.transpose(0, 2, 3, 1)
        arrays.append(np.ascontiguousarray(array))
    return arrays


def quantize(call: Call) -> dict[str, Any]:
    import onnx

    config = model_config(call, onnx_model=onnx.load("model.onnx"))
    has_reports = "output_dir" in parameters(config.analysis)  # since v0.22
    print(call_into(call, "evaluate", config.evaluate))
    estimate = read_report(call, "evaluate", required=has_reports)
    by_input = zip(*(model_inputs(call, sample) for sample in call.samples()))
    mapping = dict(zip(call.arguments["inputs"], map(list, by_input)))
    returned = call_into(call, "analysis", config.analysis, mapping)
    return {
        "artifact": fresh_artifact(call, "analysis", returned, "BIE"),
        "report": read_report(call, "analysis", required=has_reports),
        "estimate": estimate,
    }


def compile_nef(call: Call) -> dict[str, Any]:
    import ktc

    config = model_config(call, bie_path=str(call.folder / call.arguments["file"]))
    returned = call_into(call, "compile", ktc.compile, [config])
    return {"artifact": fresh_artifact(call, "compile", returned, "NEF")}


def infer(call: Call, sample: Mapping[str, Any], data_type: str) -> dict[str, Any]:
    """Without `platform` the simulator assumes the KL520, and old versions then crash."""
    import ktc

    arguments, outputs = call.arguments, call.arguments["outputs"]
    wanted = {"input_names": arguments["inputs"], "reordering": list(outputs)}
    results = ktc.kneron_inference(
        model_inputs(call, sample),
        platform=int(arguments["platform"]),
        data_type=data_type,
        **{f"{arguments['kind']}_file": str(call.folder / arguments["file"])},
        **taken_by(ktc.kneron_inference, wanted),
    )
    if results is None or len(results) != len(outputs):
        count = 0 if results is None else len(results)
        raise Refusal("toolchain-error", f"the simulator gave {count} of {len(outputs)} outputs")
    return {
        name: in_source_layout(call, name, np.asarray(result))
        for name, result in zip(outputs, results)
    }


def in_source_layout(call: Call, name: str, array: Any) -> Any:
    axes = call.arguments["axes"]["outputs"].get(name)
    return array.transpose(axes) if axes and array.ndim == len(axes) else array


def as_codes(array: Any) -> Any:
    """None for an output that is not made of integers, such as one that a CPU node computes."""
    whole = np.isfinite(array).all() and np.array_equal(array, np.rint(array))
    return array.astype(np.int32) if whole else None


def encoding_of(values: Any, codes: Any, bits: int) -> tuple[float, int, int, int] | None:
    """Codes are signed and have no zero point. None if their step is unseen, or is by channel."""
    if codes is None or codes.shape != values.shape or not codes.any():
        return None
    largest = np.abs(codes).argmax()
    step = float(values.flat[largest]) / int(codes.flat[largest])
    if not step > 0 or not np.allclose(codes * step, values, rtol=1e-5, atol=step * 1e-2):
        return None
    needed = max(int(codes.max()), -int(codes.min()) - 1).bit_length() + 1
    half = 2 ** (bits - 1) if needed <= bits else 2**15
    return step, 0, -half, half - 1


def derived_codes(values: Any, encoding: tuple[float, int, int, int] | None) -> Any:
    if encoding is None:
        return None
    steps = values / encoding[0]
    return as_codes(np.rint(steps)) if np.abs(steps - np.rint(steps)).max() < 1e-2 else None


def run(call: Call) -> None:
    """A simulation can take minutes, so once the steps are known, codes may follow from them."""
    arguments = call.arguments
    encodings: dict[str, Any] = dict.fromkeys(arguments["outputs"])
    for sample in call.samples():
        values = infer(call, sample, "float")
        codes = {name: derived_codes(values[name], encodings[name]) for name in values}
        unknown = any(each is None for each in codes.values())
        if arguments["kind"] != "onnx" and (arguments["exact"] or unknown):
            for name, result in infer(call, sample, "fixed").items():
                codes[name] = as_codes(result)
                if derived_codes(values[name], encodings[name]) is None:
                    bits = arguments["output_bits"]
                    encodings[name] = encoding_of(values[name], codes[name], bits)
        for name, real in values.items():
            call.add_tensor(name, real.astype(np.float32), codes[name], encodings[name])
        call.end_sample()


def read_dump(folder: Path, name: str, shape: list[int], suffix: str) -> Any:
    for stem in (f"layer_output_{name}", f"layer_{name}"):
        path = folder / f"{stem}_{suffix}.txt"
        if os.path.isfile(path):  # noqa: PTH113 (Path raises for a name that is too long)
            numbers = np.array(path.read_text().split(), np.float64)
            return numbers.reshape(shape) if numbers.size == np.prod(shape) else None
    return None


def trace(call: Call) -> None:
    arguments = call.arguments
    api, platform = private_api(arguments["platform"]), int(arguments["platform"])
    bie, work = call.folder / arguments["file"], call.folder / "dumps"
    inputs, _, shapes, io_info = api.get_model_io(bie, platform)
    spellings = Counter(name.replace("/", "_") for name, _, _ in arguments["tensors"])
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
            raise Refusal("toolchain-error", "the simulator left no dump of its layers")
        for name, shape, node in arguments["tensors"]:
            spelt = name.replace("/", "_")
            values, codes = (read_dump(folders[0], spelt, shape, kind) for kind in ("fl", "fx"))
            if values is not None and spellings[spelt] == 1:
                values = in_source_layout(call, name, values.astype(np.float32))
                codes = None if codes is None else as_codes(in_source_layout(call, name, codes))
                bits = arguments["output_bits"]
                # The widths of inner layers are not dumped, and "int8" is not 8 bits everywhere.
                known = encoding_of(values, codes, bits) if name in arguments["outputs"] else None
                call.add_tensor(name, values, codes, known, node)
        call.end_sample()
        shutil.rmtree(work)


def enter_image() -> None:
    """Do what the image's login shell would, and keep other jobs out of its /workspace/.tmp."""
    sys.path.append(str(IMAGE_VERSION_FILE.parent))
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"
    fcntl.flock(os.open(IMAGE_VERSION_FILE, os.O_RDONLY), fcntl.LOCK_EX)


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
