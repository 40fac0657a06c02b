"""Runs TI's tools, in their own interpreter. It must stay valid Python 3.7.

model.*       the .onnx or .tflite file that the host sends
artifacts/    what `build` writes, and what `run` and `trace` are sent
traces/I/     the layer traces of sample I
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from pytest_npu.toolchains.driver_kit import Call, Refusal, serve

IMPORTER = "tidl_model_import.out"
TEST_BENCH = "PC_dsp_test_dl_algo.out"
COMPILING, EXECUTING = "TIDLCompilationProvider", "TIDLExecutionProvider"
COMPILING_DELEGATE, EXECUTING_DELEGATE = "tidl_model_import_tflite.so", "libtidl_tfl_delegate.so"
SHARED = Path("/tmp")  # TIDL's own choice, whatever TMPDIR says
WORK_PREFIX = "npu-tidl-"
LONGEST_TOOLS_PATH = 200  # TIDL holds its shell commands in 500 bytes
TRACING_LEVELS = (3, 4, 5)
# Our prefix ends in no digit, so in every naming generation the first number is the data id.
FLOAT_TRACE = re.compile(r"(\d+)(?:_\d+){1,4}_\d+x\d+_float\.bin$")


def tools_folder() -> Path:
    """Returns the real path of the tools, since TIDL resolves links before it calls a shell."""
    written = os.environ.get("TIDL_TOOLS_PATH")
    if not written:
        raise Refusal("toolchain-error", "neither `tools` nor TIDL_TOOLS_PATH names its folder")
    if not Path(written).is_dir():
        raise Refusal("toolchain-error", f"its tools folder {written} does not exist")
    real = Path(written).resolve()
    if not re.fullmatch(r"[\w./+@,=%-]+", str(real)) or len(bytes(real)) > LONGEST_TOOLS_PATH:
        raise Refusal(
            "toolchain-error",
            f"TIDL cannot run from {real}: it passes that path to a shell without quotes. Move "
            f"the folder to a path of at most {LONGEST_TOOLS_PATH} characters, with no spaces or "
            "special characters; a link is not enough",
        )
    return real


def restart_with_libraries() -> None:
    """Restarts with the tools on the loader's path, which is read only when a process starts."""
    tools = os.environ.get("TIDL_TOOLS_PATH", "")
    tools = tools and os.path.realpath(tools)
    known = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if tools and ":" not in tools and known[:1] != [tools]:
        os.environ["LD_LIBRARY_PATH"] = ":".join([tools, *known])
        os.environ["TIDL_TOOLS_PATH"] = tools
        os.execv(sys.executable, [sys.executable, *sys.argv])


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def version(call: Call) -> dict[str, str]:
    tools = tools_folder()
    try:
        import onnxruntime

        kind = "TI's" if COMPILING in onnxruntime.get_available_providers() else "stock"
        runtime = f"{onnxruntime.__version__} ({kind})"
    except (ImportError, OSError) as error:
        kind, runtime = "missing", f"missing ({error})"
    try:
        tflite = importlib.import_module("tflite_runtime").__version__
    except (ImportError, OSError):
        tflite = "missing"
    if kind != "TI's" and tflite == "missing" and not (tools / IMPORTER).is_file():
        raise Refusal(
            "toolchain-error",
            f"onnxruntime is {runtime}, tflite_runtime is missing, and {tools} has no {IMPORTER}",
        )
    digest = hashlib.sha256()
    for path in sorted(tools.iterdir()):
        if path.is_file() and {".so", ".out", ".cfg"}.intersection(path.suffixes):
            digest.update(os.fsencode(path.name) + path.read_bytes())
    notes = " ".join(text_of(tools / f) for f in ("version.yaml", "versions.txt", "version.txt"))
    config = text_of(tools / "device_config.cfg")
    device = dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(\d+)", config))
    return {
        "versions_txt": " ".join(notes.split())[:1000],
        "device_name": device.get("DEVICE_NAME", ""),
        "on_chip_kib": device.get("MSMCSIZE_KB", ""),
        "tools": digest.hexdigest(),
        "onnxruntime": runtime,
        "tflite_runtime": tflite,
    }


@contextmanager
def locked(path: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def remove_abandoned_folders() -> None:
    """Removes the work folders of killed processes. A live process holds a lock on its own."""
    for folder in SHARED.glob(f"{WORK_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            # A folder that has just been made may not be locked yet.
            if status.st_uid == os.getuid() and time.time() - status.st_mtime > 60:
                with locked(folder, fcntl.LOCK_NB):
                    shutil.rmtree(folder)


@contextmanager
def work_folder(call: Call) -> Iterator[Path]:
    """Works in a real folder with a short, plain path, and moves what is new to the call's.

    TIDL resolves links, and puts paths into shell commands without quotes.
    """
    remove_abandoned_folders()
    work = Path(tempfile.mkdtemp(prefix=WORK_PREFIX, dir=SHARED))
    with locked(work):
        try:
            shutil.copy(call.folder / call.arguments["model"], work)
            if call.action == "build":
                (work / "artifacts").mkdir()
            else:
                shutil.copytree(call.folder / "artifacts", work / "artifacts")
            (work / "scratch").mkdir()
            os.chdir(work)
            yield work
        finally:
            os.chdir(call.folder)
            for path in work.iterdir():
                if path.name != "scratch" and not (call.folder / path.name).exists():
                    shutil.move(str(path), str(call.folder / path.name))
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def shared_traces(destination: Path) -> Iterator[None]:
    """Collects the traces that are written meanwhile, under a lock: all runs use the same names."""

    def written() -> dict[Path, int]:
        # With several cores, each name starts with the core's number.
        paths = [*SHARED.glob("tidl_trace*"), *SHARED.glob("C7x_*_tidl_trace*")]
        return {path: path.stat().st_ctime_ns for path in paths if path.is_file()}

    lock = SHARED / "npu-tidl.lock"
    with suppress(FileExistsError):
        lock.touch(exist_ok=False)
        lock.chmod(0o644)
    destination.mkdir(parents=True)
    with locked(lock):
        before = written()
        try:
            yield
        finally:
            for path, stamp in written().items():
                if before.get(path) != stamp:
                    shutil.move(str(path), str(destination / path.name))


class Runtime:
    """A flow in which TIDL is a part of an open-source runtime."""

    def __init__(self, call: Call, work: Path, tools: Path) -> None:
        self.call, self.work, self.tools = call, work, tools
        self.model = str(work / call.arguments["model"])
        self.options = {
            **call.arguments["options"],
            "tidl_tools_path": str(tools),
            "artifacts_folder": str(work / "artifacts"),
            "advanced_options:temp_buffer_dir": str(work / "scratch"),
            "advanced_options:nc_temp_info_dir": str(work / "scratch"),
        }

    def runner(self, options: dict[str, Any], *, compiling: bool) -> Callable[[Any], list[Any]]:
        """Returns a function from a sample to the outputs, in the order of the call's."""
        raise NotImplementedError

    def build(self) -> None:
        tracing = self.options["debug_level"] in TRACING_LEVELS
        with shared_traces(self.work / "scratch/traces") if tracing else nullcontext():
            run = self.runner(self.options, compiling=True)
            for sample in self.call.samples():
                run(sample)

    def run(self) -> None:
        options = dict(self.options)
        if options["debug_level"] in TRACING_LEVELS:
            options["debug_level"] = 0
        run, encodings = self.runner(options, compiling=False), self.call.arguments["encodings"]
        for sample in self.call.samples():
            for (name, shape), values in zip(self.call.arguments["outputs"].items(), run(sample)):
                array = in_shape(values, shape)
                if name in encodings:
                    self.call.add_tensor(name, codes=array, encoding=encodings[name])
                else:
                    self.call.add_tensor(name, array)
            self.call.end_sample()

    def trace(self) -> None:
        run = self.runner({**self.options, "debug_level": 4}, compiling=False)
        for index, sample in enumerate(self.call.samples()):
            with shared_traces(self.work / f"traces/{index}"):
                run(sample)


def in_shape(values: Any, shape: list[int] | None) -> Any:
    """Gives an output the model's shape if only axes of length 1 differ: TIDL pads to six axes."""
    if shape is not None and [n for n in values.shape if n != 1] == [n for n in shape if n != 1]:
        return values.reshape(shape)
    return values


class Providers(Runtime):
    """The flow through onnxruntime."""

    def runner(self, options: dict[str, Any], *, compiling: bool) -> Callable[[Any], list[Any]]:
        import onnxruntime

        provider = COMPILING if compiling else EXECUTING
        if provider not in onnxruntime.get_available_providers():
            raise Refusal(
                "toolchain-error",
                f"this is stock onnxruntime {onnxruntime.__version__}, which has no {provider} "
                "and would compute in float on the CPU",
                "set `toolchains.tidl.python` to an interpreter with TI's onnxruntime_tidl wheel",
            )
        settings = onnxruntime.SessionOptions()
        # Compiling and executing must see one graph, and its nodes must be the file's.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # TI's 1.23 wheel needs these, since TIDL changes shapes. Older wheels ignore them.
        settings.add_session_config_entry("session.disable_input_validation", "1")
        settings.add_session_config_entry("session.disable_output_validation", "1")
        session = onnxruntime.InferenceSession(
            self.model,
            sess_options=settings,
            providers=[provider, "CPUExecutionProvider"],
            provider_options=[options, {}],
        )

        def check_provider() -> None:
            # A session that compiles also lists the provider that executes.
            if not {COMPILING, EXECUTING}.intersection(session.get_providers()):
                raise Refusal(
                    "toolchain-error", f"onnxruntime fell back from {provider} to the CPU"
                )

        def run(sample: dict[str, Any]) -> list[Any]:
            outputs = session.run(list(self.call.arguments["outputs"]), sample)
            check_provider()
            return list(outputs)

        check_provider()
        return run


class Delegates(Runtime):
    """The flow through TFLite."""

    def runner(self, options: dict[str, Any], *, compiling: bool) -> Callable[[Any], list[Any]]:
        import numpy as np

        try:
            tflite = importlib.import_module("tflite_runtime.interpreter")
        except ImportError as error:
            raise Refusal(
                "toolchain-error",
                f"tflite_runtime cannot be imported: {error}",
                "set `toolchains.tidl.python` to an interpreter with TI's tflite_runtime wheel, "
                "or set `options.tidl.flow: onnxruntime`",
            ) from None
        library = str(self.tools / COMPILING_DELEGATE) if compiling else EXECUTING_DELEGATE
        interpreter = tflite.Interpreter(
            model_path=self.model, experimental_delegates=[tflite.load_delegate(library, options)]
        )
        interpreter.allocate_tensors()
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

        def run(sample: dict[str, Any]) -> list[Any]:
            for name, port in zip(self.call.arguments["inputs"], inputs):
                values = sample[name]
                if name in self.call.arguments["encodings"]:
                    scale, zero_point, low, high = self.call.arguments["encodings"][name]
                    steps = np.rint(values.astype(np.float32) / np.float32(scale))
                    values = np.clip(steps + zero_point, low, high)
                interpreter.set_tensor(port["index"], np.asarray(values, port["dtype"], order="C"))
            interpreter.invoke()
            return [interpreter.get_tensor(port["index"]) for port in outputs]

        return run


class Importer:
    """The flow through tidl_model_import.out and its test bench."""

    def __init__(self, call: Call, work: Path, tools: Path) -> None:
        self.call, self.work, self.tools = call, work, tools
        self.net = work / "artifacts/model_tidl_net.bin"

    def start(self, program: str, config: str, entries: dict[str, Any], flag: str = "") -> None:
        if not (self.tools / program).is_file():
            raise Refusal("toolchain-error", f"the tools folder has no {program}")
        # TI's parser skips `key=value`, and loses the lines after a comment.
        lines = [f"{key} = {config_value(value)}\n" for key, value in entries.items()]
        (self.work / config).write_text("".join(lines), encoding="utf-8")
        status = subprocess.call([str(self.tools / program), f"{flag}{self.work / config}"])
        if status < 0:
            raise Refusal("crash", f"{program} was killed by {signal.Signals(-status).name}")
        if status:
            raise Refusal("toolchain-error", f"{program} exited with status {status}")

    def frames(self, samples: Any) -> Path:
        path = self.work / "scratch/frames.bin"
        with path.open("wb") as file:
            for sample in samples:
                for name, dtype in self.call.arguments["inputs"].items():
                    file.write(sample[name].astype(dtype).tobytes())
        return path

    def build(self) -> None:
        entries = {
            **self.call.arguments["options"],
            "inputNetFile": self.work / self.call.arguments["model"],
            "outputNetFile": self.net,
            "outputParamsFile": self.work / "artifacts/model_tidl_io_",
            "inData": self.frames(self.call.samples()),
            "perfSimConfig": self.tools / "device_config.cfg",
            "perfSimTool": self.tools / "ti_cnnperfsim.out",
            "tidlStatsTool": self.tools / TEST_BENCH,
            "graphVizTool": self.tools / "tidl_graphVisualiser.out",
        }
        self.start(IMPORTER, "import.txt", entries)

    def traced(self) -> Iterator[Path]:
        """Runs the test bench once for each sample, since each frame overwrites the traces."""
        folder = self.work / "trace"
        for sample in self.call.samples():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            entries = {
                "netBinFile": self.net,
                "ioConfigFile": self.work / "artifacts/model_tidl_io_1.bin",
                "inData": self.frames([sample]),
                "outData": self.work / "scratch/out.bin",
                "inFileFormat": 1,
                "numFrames": 1,
                "postProcType": 0,
                "writeTraceLevel": 3,
                "tempBufferDir": self.work / "scratch",
            }
            self.start(TEST_BENCH, "infer.txt", entries, "s:")
            yield folder

    def run(self) -> None:
        """Reads the outputs from their traces, since `outData` has integers with no scale."""
        import numpy as np

        names: dict[int, str] = {}
        for line in text_of(Path(f"{self.net}.layer_info.txt")).splitlines():
            row = re.fullmatch(r"\s*\d+\s+(\d+)\s+(.*\S)\s*", line)
            if row:
                names.setdefault(int(row.group(1)), row.group(2))
        for folder in self.traced():
            matches = ((FLOAT_TRACE.search(path.name), path) for path in folder.iterdir())
            files = {int(match.group(1)): path for match, path in matches if match}
            by_name = {name: files[number] for number, name in names.items() if number in files}
            for name, shape in self.call.arguments["outputs"].items():
                if name not in by_name:
                    raise Refusal(
                        "toolchain-error",
                        f"{TEST_BENCH} returned, but left no trace of the output '{name}'",
                        "if TIDL fused that layer, cut the model before it with `model.outputs`",
                    )
                values = np.fromfile(str(by_name[name]), np.float32)
                fits = shape is not None and values.size == np.prod(shape)
                self.call.add_tensor(name, values.reshape(shape) if fits else values)
            self.call.end_sample()

    def trace(self) -> None:
        (self.work / "traces").mkdir()
        for index, folder in enumerate(self.traced()):
            folder.rename(self.work / f"traces/{index}")


def config_value(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f'"{value}"' if isinstance(value, (str, Path)) else str(value)


def in_flow(call: Call) -> None:
    flows = {"onnxruntime": Providers, "tflite": Delegates, "importer": Importer}
    tools = tools_folder()
    with work_folder(call) as work:
        getattr(flows[call.arguments["flow"]](call, work, tools), call.action)()


if __name__ == "__main__":
    restart_with_libraries()
    serve({"version": version, "build": in_flow, "run": in_flow, "trace": in_flow})
