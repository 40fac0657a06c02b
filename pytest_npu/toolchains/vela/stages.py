"""What each stage builds."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_npu.errors import FindingError, InputError, format_list
from pytest_npu.models.tflite.flatbuffer import TfliteFile, outputs_of
from pytest_npu.models.tflite.source import TfliteSource
from pytest_npu.results import Finding, Metrics
from pytest_npu.results.fallbacks import cpu_fallback
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.vela.options import command_line, compiler_options, quantizer_options
from pytest_npu.toolchains.vela.rewriting import SIGNATURE, repacked, standalone, with_float_weights
from pytest_npu.toolchains.vendor import VendorToolchain

_QUANTIZED = "quantized.tflite"
_COMPILED = "model_vela.tflite"
_REFUSAL = re.compile(r"^Warning .*ofm: '(.*)'\nReason: (.*)", re.MULTILINE)


def convert(job: Job) -> Build:
    source = job.source()
    assert isinstance(source, TfliteSource)
    (job.folder / "converted.tflite").write_bytes(standalone(source.file, source.inputs))
    return Build(artifact="converted.tflite")


def quantize(toolchain: VendorToolchain, job: Job) -> Build:
    file = TfliteFile(job.artifacts["convert"].read_bytes(), None)
    coded = [index for index in file.used if file.quantization(index)]
    if any(file.constant(index) is None for index in coded):
        return _keep(job, file, coded)
    if job.request.quantization.prequantized == "keep":
        raise InputError(
            "`prequantized: keep`, but the model has no trained scales for its activations",
            key=("quantization", "prequantized"),
        )
    plain = job.folder / "float.tflite"
    plain.write_bytes(with_float_weights(file))
    arguments = quantizer_options(job.request) | {"signature": SIGNATURE}
    samples = job.calibration_samples()
    files = {"model.tflite": plain}
    with toolchain.call(job, "quantize", arguments, files=files, samples=samples) as done:
        quantized = done.keep(_QUANTIZED, job.folder / _QUANTIZED)
    # Of a larger model the quantizer puts the weights behind the flatbuffer. TFLite Micro does
    # not look there, and computes with whatever its arena holds.
    quantized.write_bytes(repacked(TfliteFile(quantized.read_bytes(), None)))
    plain.unlink()
    if not coded:
        return Build(artifact=_QUANTIZED)
    message = "the model was quantized afresh: only its weights are quantized"
    return Build(
        artifact=_QUANTIZED,
        options={"prequantized": "requantize"},
        findings=[Finding(code="requantized", message=message)],
    )


def _keep(job: Job, file: TfliteFile, coded: list[int]) -> Build:
    constants = [index for index in coded if file.constant(index) is not None]
    if any(file.dtype(index) == "uint8" for index in constants):
        raise FindingError(
            "prequantized-unsupported",
            "the model has uint8 weights, for which TFLite Micro has no kernels",
            "export it with int8 weights, or give the float model",
        )
    encodings = [e for i in coded if i not in constants and (e := file.encoding(i))]
    trained = {
        "prequantized": "keep",
        "activation_bits": max(encoding.bits for encoding in encodings),
        "per_channel": any(len(q[0]) > 1 for i in constants if (q := file.quantization(i))),
    }
    for name, value in trained.items():
        if (asked := getattr(job.request.quantization, name)) not in (None, value):
            raise InputError(
                f"vela cannot do {name}: {str(asked).lower()} for a model that is already "
                "quantized otherwise; give the float model",
                key=("quantization", name),
            )
    shutil.copyfile(job.artifacts["convert"], job.folder / _QUANTIZED)
    return Build(artifact=_QUANTIZED, options=trained | {"range_method": None})


def compile_model(toolchain: VendorToolchain, job: Job, own_config: Path | None) -> Build:
    options, files = compiler_options(job.request), {"model.tflite": job.artifacts["quantize"]}
    if own_config:
        options["config"], files["own.ini"] = "./own.ini", own_config
    with toolchain.call(job, "compile", {"flags": command_line(options)}, files=files) as done:
        compiled = done.keep(f"out/{_COMPILED}", job.folder / _COMPILED)
    summary = done.reply
    built = summary["accelerator_configuration"].lower().replace("_", "-")
    if built != options["accelerator_config"]:
        message = f"Vela built for {built}, not for {options['accelerator_config']}"
        raise FindingError("target-mismatch", message)

    # Vela's own counts are of lowered operators. What it leaves in the file is the CPU's.
    file, reasons = TfliteFile(compiled.read_bytes(), None), dict(_REFUSAL.findall(done.log))
    on_cpu = defaultdict(list)
    for op in file.operators:
        if (operator := file.operator_name(op)) != "ethos-u":
            on_cpu[operator].append(file.names[outputs_of(op)[0]])
    cpu_nodes = sum(map(len, on_cpu.values()))
    offloaded = len(file.operators) > cpu_nodes
    total = len(TfliteFile(job.artifacts["quantize"].read_bytes(), None).operators)
    metrics: Metrics = {
        "npu_nodes": max(total - cpu_nodes, 1) if offloaded else 0,
        "cpu_nodes": cpu_nodes,
        "sram_kib": float(summary["sram_memory_used"]),
        "cycles": round(float(summary["cycles_total"])),
        "binary_bytes": compiled.stat().st_size,
    }
    findings = [*_fallbacks(on_cpu, reasons), *_overflow(options, summary)]
    if not offloaded:
        message = f"no node runs on the NPU; the CPU has {format_list(on_cpu)}"
        findings.insert(0, Finding(code="no-offload", message=message))
    return Build(artifact=_COMPILED, metrics=metrics, findings=findings)


def _fallbacks(on_cpu: Mapping[str, list[str]], reasons: Mapping[str, str]) -> Iterator[Finding]:
    for operator, nodes in on_cpu.items():
        reason = f" ({reasons[nodes[0]]:.200})" if nodes[0] in reasons else ""
        yield cpu_fallback(
            nodes,
            f"Vela does not take this {operator}{reason}; left on the CPU, and out of "
            f"the cycle count: {format_list(nodes, 3)}",
        )


def _overflow(options: Mapping[str, Any], summary: Mapping[str, str]) -> Iterator[Finding]:
    """Vela takes the arena's size for a wish, and exceeds it without a word."""
    used, allowed = float(summary["sram_memory_used"]), float(summary["arena_cache_size"])
    if used > allowed:
        smaller = "" if options["optimise"] == "Size" else "try `optimise: Size`; "
        yield Finding(
            code="memory-fit",
            message=f"the model takes {used:g} KiB of SRAM, and the arena has {allowed:g} KiB",
            hint=f"{smaller}`max_sram_kib` makes a budget of it",
        )
