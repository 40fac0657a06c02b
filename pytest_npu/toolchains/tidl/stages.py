"""What each stage builds."""

import shutil
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pytest_npu.compare.data_checks import FEW_CALIBRATION_SAMPLES
from pytest_npu.models.graph import Graph
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.policy import Placement, decide_prequantized
from pytest_npu.results import Finding
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.tidl import model
from pytest_npu.toolchains.tidl.artifacts import (
    MODEL,
    Manifest,
    check_binaries,
    deployable,
    read_placement,
)
from pytest_npu.toolchains.tidl.flows import IMPORTER, Options
from pytest_npu.toolchains.tidl.messages import MEMORY_WARNINGS
from pytest_npu.toolchains.tidl.options import option_error, read_options
from pytest_npu.toolchains.tidl.tools import TidlLaunch, check_soc, release_of
from pytest_npu.toolchains.tidl.translation import (
    fixed_options,
    float_options,
    ignored_options,
    keeping_options,
)
from pytest_npu.toolchains.vendor import VendorToolchain

_ARTIFACTS = "artifacts"


class Builder:
    def __init__(self, toolchain: VendorToolchain, setup: TidlLaunch, job: Job) -> None:
        self._toolchain, self._job, self._asked = toolchain, job, job.request.quantization
        self._flow, self._given = read_options(job.request.options, setup.more_options)
        target = job.request.target
        check_soc(target, job.fingerprint, named_for_it=bool(setup.own_tools(target)))

    def convert(self) -> Build:
        """The 32-bit import, which shows faults of the import apart from those of quantizing."""
        job = self._job
        graph = job.source().graph()
        if job.source_is_quantized():
            _save(graph, job.folder / "source.onnx")
            if decide_prequantized(self._asked, is_quantized=True).keep:
                model.check_prequantized(job, graph)
                return Build(artifact="source.onnx")  # TIDL has no float import of such a model
            strip_quantizers(graph)
        options = float_options(self._flow, self._given)
        placement = self._import(graph, options, [model.any_sample(graph)])
        return job.with_placement("convert", placement, Build(artifact=_ARTIFACTS))

    def quantize(self) -> Build:
        job, flow = self._job, self._flow
        scales = decide_prequantized(self._asked, job.source_is_quantized())
        graph, keep = job.source().graph(), scales.keep
        options = fixed_options(flow, self._given, job.request)
        findings = list(ignored_options(flow, self._given, options, release_of(job.fingerprint)))
        findings += scales.findings
        settled: Options = {"prequantized": scales.option}
        self._check_keeping(keep)
        if keep:
            settled |= keeping_options(flow, self._given, job.request)
        elif scales.option == "requantize":
            strip_quantizers(graph)
        if wide := model.wide_tensors(graph, self._asked.layers):
            settled[flow.wide_layers] = wide

        samples: Iterable[Tensors] = [model.any_sample(graph)]
        frames = 1
        if not keep:
            frames, about_frames = self._frames()
            samples = islice(job.calibration_samples(), frames)
            findings += about_frames
        settled |= flow.with_frames(options, frames)
        options |= settled
        del options["prequantized"]
        placement = self._import(graph, options, samples)
        settled |= flow.scheme(options).described()
        if keep:  # the model's own quantizer chose these
            settled |= dict.fromkeys(("range_method", "percentile", "bias_correction"))
        build = Build(artifact=_ARTIFACTS, options=settled, findings=findings)
        return job.with_placement("quantize", placement, build)

    def compile(self) -> Build:
        """TIDL compiles as it quantizes. This is what a board needs of that, and no more."""
        built, folder = self._job.artifacts["quantize"], self._job.folder / _ARTIFACTS
        for path in deployable(built):
            copy = folder / path.relative_to(built)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        shutil.copyfile(built.with_name(MODEL), folder.with_name(MODEL))
        if self._flow is not IMPORTER:
            shutil.copyfile(built.with_name(MODEL), folder / MODEL)
        manifest = Manifest.beside(built)
        manifest.write_beside(folder)
        size = sum(path.stat().st_size for path in folder.glob("*.bin"))
        build = Build(
            artifact=_ARTIFACTS, metrics={"binary_bytes": size}, findings=manifest.memory_findings
        )
        return self._job.with_placement("compile", manifest.placement, build)

    def _check_keeping(self, keep: bool) -> None:
        key = self._flow.prequantized
        if bool(self._given.get(key, keep)) != keep:
            raise option_error(
                key,
                f"{key}: {self._given[key]} conflicts with a model whose trained scales are "
                f"{'kept' if keep else 'absent or dropped'}; use `quantization.prequantized`",
            )

    def _frames(self) -> tuple[int, list[Finding]]:
        """TIDL writes its binaries at exactly that frame: never if it is short of samples."""
        key, count = self._flow.frames, sum(1 for _ in self._job.calibration_samples())
        frames = self._given.get(key, -1)
        if frames == -1:
            return count, []
        if not 0 < frames <= count:
            raise option_error(
                key,
                f"{key} is {frames}, but `calibration` has {count} sample(s); "
                "leave the option out to use them all",
            )
        if not frames < FEW_CALIBRATION_SAMPLES <= count:
            return frames, []
        message = f"{key} is {frames}, so TIDL sees only that many of {count} calibration samples"
        hint = "leave the option out to use them all"
        return frames, [Finding(code="calibration-small", message=message, hint=hint)]

    def _import(self, graph: Graph, options: Options, samples: Iterable[Tensors]) -> Placement:
        job, flow = self._job, self._flow
        model.check_names(flow, self._given, graph)
        _save(graph, job.folder / MODEL)
        # An empty list is TI's default, and its config files have no way to write one.
        options = {key: value for key, value in options.items() if value != ""}
        types = graph.types
        arguments = {
            "flow": flow.name,
            "options": options | (model.input_keys(graph) if flow is IMPORTER else {}),
            "inputs": {name: types[name].dtype for name in graph.inputs},
            "outputs": {n: types[n].shape if n in types else None for n in graph.outputs},
        }
        files = {MODEL: job.folder / MODEL}
        with self._toolchain.call(job, "build", arguments, files=files, samples=samples) as done:
            folder, nodes = done.folder / _ARTIFACTS, [node.name for node in graph.nodes]
            if flow is IMPORTER:  # it takes all the nodes, or fails
                placement, subgraphs = Placement(npu=nodes), 1
            else:
                placement, subgraphs = read_placement(folder, nodes)
            check_binaries(folder, subgraphs)
            for frames in folder.rglob("*_calib_raw_data.bin"):
                frames.unlink()
            folder, log = done.keep(_ARTIFACTS, job.folder / _ARTIFACTS), done.log
        hint = "it runs on the host, but may fault on a board; try it there"
        Manifest(
            target=job.request.target.name,
            arguments=arguments,
            placement=placement,
            subgraphs=subgraphs,
            memory_findings=[
                Finding(code="memory-fit", message=f"{meaning} ('{words}')", hint=hint)
                for words, meaning in MEMORY_WARNINGS.items()
                if words in log
            ],
        ).write_beside(folder)
        return placement


def _save(graph: Graph, path: Path) -> None:
    path.write_bytes(graph.to_model().SerializeToString())
