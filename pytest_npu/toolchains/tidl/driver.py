"""Runs TI's tools, in their own interpreter. It must stay valid Python 3.7.

model.onnx    what the host sends
artifacts/    what `build` writes, and what `run` and `trace` are sent
traces/I/     the layer traces of sample I
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from pytest_npu.toolchains.driver_kit import Call, Refusal, serve

IMPORTER = "tidl_model_import.out"
TEST_BENCH = "PC_dsp_test_dl_algo.out"
COMPILING, EXECUTING = "TIDLCompilationProvider", "TIDLExecutionProvider"
SHARED = Path("/tmp")  # TIDL's own choice, whatever TMPDIR says
TRACING_LEVELS = (3, 4, 5)
# Our prefix ends in no digit, so in every naming generation the first number is the data id.
FLOAT_TRACE = re.compile(r"(\d+)(?:_\d+){1,4}_\d+x\d+_float\.bin$")


def tools_folder() -> Path:
    written = os.environ.get("TIDL_TOOLS_PATH")
    if not written:
        raise Refusal("toolchain-error", "neither `tools` nor TIDL_TOOLS_PATH names its folder")
    if not Path(written).is_dir():
        raise Refusal("toolchain-error", f"its tools folder {written} does not exist")
    return Path(written)


def restart_with_libraries() -> None:
    """The loader reads its path once, and only here is an image's own path known."""
    tools = os.environ.get("TIDL_TOOLS_PATH", "")
    known = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if tools and ":" not in tools and known[:1] != [tools]:
        os.environ["LD_LIBRARY_PATH"] = ":".join([tools, *known])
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
    if kind != "TI's" and not (tools / IMPORTER).is_file():
        raise Refusal("toolchain-error", f"onnxruntime is {runtime}, and {tools} has no {IMPORTER}")
    digest = hashlib.sha256()
    for path in sorted(tools.iterdir()):
        if path.is_file() and {".so", ".out", ".cfg"}.intersection(path.suffixes):
            digest.update(os.fsencode(path.name) + path.read_bytes())
    said = text_of(tools / "versions.txt") + " " + text_of(tools / "version.txt")
    device = re.search(r"(?m)^\s*DEVICE_NAME\s*=\s*(\d+)", text_of(tools / "device_config.cfg"))
    return {
        "versions_txt": " ".join(said.split())[:1000],
        "device_name": device.group(1) if device else "",
        "tools": digest.hexdigest(),
        "onnxruntime": runtime,
    }


@contextmanager
def plain_paths(call: Call) -> Iterator[tuple[Path, Path]]:
    """The working folder and the tools, by short paths that a shell takes unquoted."""
    for link in SHARED.glob("npu-tidl-*"):
        with suppress(OSError):  # a process that is killed leaves its link, which soon dangles
            if link.is_symlink() and not link.exists() and link.lstat().st_uid == os.getuid():
                link.unlink()
    work, tools = SHARED / f"npu-tidl-{os.urandom(6).hex()}", tools_folder()
    work.symlink_to(call.folder)
    try:
        (work / "scratch").mkdir()
        if not re.fullmatch(r"[A-Za-z0-9_./+-]+", str(tools)):
            (work / "tools").symlink_to(tools)
            tools = work / "tools"
            os.environ["TIDL_TOOLS_PATH"] = str(tools)
            os.environ["LD_LIBRARY_PATH"] = f"{tools}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        yield work, tools
    finally:
        work.unlink()


@contextmanager
def shared_traces(destination: Path) -> Iterator[None]:
    """Every process of the machine traces to the same names, so ours take turns."""

    def written() -> dict[Path, int]:
        found = SHARED.glob("tidl_trace*")
        return {path: path.stat().st_ctime_ns for path in found if path.is_file()}

    lock = SHARED / "npu-tidl.lock"
    with suppress(FileExistsError):
        lock.touch(exist_ok=False)
        lock.chmod(0o644)
    destination.mkdir(parents=True)
    with lock.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        before = written()
        try:
            yield
        finally:
            for path, stamp in written().items():
                if before.get(path) != stamp:
                    shutil.move(str(path), str(destination / path.name))


class Providers:
    """The flow through onnxruntime."""

    def __init__(self, call: Call, work: Path, tools: Path) -> None:
        self.call, self.work = call, work
        self.options = {
            **call.arguments["options"],
            "tidl_tools_path": str(tools),
            "artifacts_folder": str(work / "artifacts"),
            "advanced_options:temp_buffer_dir": str(work / "scratch"),
            "advanced_options:nc_temp_info_dir": str(work / "scratch"),
        }

    def runner(self, provider: str, **changes: Any) -> Any:
        import onnxruntime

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
        session = onnxruntime.InferenceSession(
            str(self.work / "model.onnx"),
            sess_options=settings,
            providers=[provider, "CPUExecutionProvider"],
            provider_options=[{**self.options, **changes}, {}],
        )

        def run(sample: dict[str, Any]) -> Any:
            outputs = session.run(list(self.call.arguments["outputs"]), sample)
            if provider not in session.get_providers():
                raise Refusal(
                    "toolchain-error", f"onnxruntime fell back from {provider} to the CPU"
                )
            return outputs

        return run

    def build(self) -> None:
        tracing = self.options["debug_level"] in TRACING_LEVELS
        with shared_traces(self.work / "traces") if tracing else nullcontext():
            run = self.runner(COMPILING)
            for sample in self.call.samples():
                run(sample)

    def run(self) -> None:
        level = self.options["debug_level"]
        run = self.runner(EXECUTING, debug_level=0 if level in TRACING_LEVELS else level)
        for sample in self.call.samples():
            for name, values in zip(self.call.arguments["outputs"], run(sample)):
                self.call.add_tensor(name, values)
            self.call.end_sample()

    def trace(self) -> None:
        run = self.runner(EXECUTING, debug_level=4)
        for index, sample in enumerate(self.call.samples()):
            with shared_traces(self.work / f"traces/{index}"):
                run(sample)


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
        with (self.work / "frames.bin").open("wb") as file:
            for sample in samples:
                for name, dtype in self.call.arguments["inputs"].items():
                    file.write(sample[name].astype(dtype).tobytes())
        return self.work / "frames.bin"

    def build(self) -> None:
        entries = {
            **self.call.arguments["options"],
            "inputNetFile": self.work / "model.onnx",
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
        """One process for each sample, since a frame's traces overwrite the last one's."""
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
        """`outData` holds bare codes. The outputs' traces hold their real values."""
        import numpy as np

        names: dict[int, str] = {}
        for line in text_of(Path(f"{self.net}.layer_info.txt")).splitlines():
            found = re.fullmatch(r"\s*\d+\s+(\d+)\s+(.*\S)\s*", line)
            if found:
                names.setdefault(int(found.group(1)), found.group(2))
        for folder in self.traced():
            matches = ((FLOAT_TRACE.search(path.name), path) for path in folder.iterdir())
            files = {int(match.group(1)): path for match, path in matches if match}
            by_name = {name: files[number] for number, name in names.items() if number in files}
            for name, shape in self.call.arguments["outputs"].items():
                if name not in by_name:
                    raise Refusal(
                        "toolchain-error",
                        f"{TEST_BENCH} returned, but left no trace of the output '{name}'",
                        "if TIDL merged that layer away, cut the model before it: `model.outputs`",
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
    flow = Importer if call.arguments["flow"] == "importer" else Providers
    with plain_paths(call) as (work, tools):
        (work / "artifacts").mkdir(exist_ok=True)
        getattr(flow(call, work, tools), call.action)()


if __name__ == "__main__":
    restart_with_libraries()
    serve({"version": version, "build": in_flow, "run": in_flow, "trace": in_flow})
