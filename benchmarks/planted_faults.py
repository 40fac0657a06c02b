"""Plants faults in real models, data, toolchains and boards, and counts those that are caught.

    python benchmarks/planted_faults.py [--seed N] [--verbose] [FAULT or MODEL ...]

It needs NPU_CORPUS. docs/figures.md has the table, and says what counts.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir, closing
from pathlib import Path

from planted.faults import CHANGES, FAULTS, IN_FILES, STAGES
from planted.in_files import CASE
from planted.stand_ins import DAMAGED, PLAN
from tabulate import tabulate

from pytest_npu.pipeline.job_runner import CHILD_MODULE
from pytest_npu.pipeline.session import Session
from pytest_npu.process import ForkServer
from pytest_npu.regression.baselines import update_baselines
from pytest_npu.report.failure import failure_text
from pytest_npu.tools.init import InitRequest, case_text

HERE = Path(__file__).resolve().parent
TARGET = "am68a"  # several faults need its zero points and per-channel scales
HEALTHY_TARGETS = (TARGET, "kl630")
CIFAR, MNIST = "cifar10/test1000.npz", "mnist5k/mnist5k.npz"
MODELS = {
    "resnet8": ("mlperf-tiny/pretrainedResnet.onnx", CIFAR),
    "mnist": ("mnist-models/mnist.onnx", MNIST),
    "mlp": ("mnist-models/mnist-pytorch-mlp.onnx", MNIST),
    "vww": ("mlperf-tiny/vww_96_float.onnx", "coco-val/images"),
    "yunet": ("yunet/yunet_n_320_320.onnx", "coco-person-crops/images"),
    "resnet8-int8": ("mlperf-tiny/pretrainedResnet_quant.tflite", CIFAR),
    "mnist-int8": ("mnist-models/mnist-12-int8.onnx", MNIST),
}
YUNET_IMAGES = 48
EXPLAIN_SECONDS = 1200  # so that a busy machine names the same layers


class Bench:
    """A project with a folder for each run. All runs share one fork server and one cache."""

    def __init__(self, root, seed, server):
        self.root, self.seed, self.server = root, seed, server
        board = {"command": [sys.executable, "-m", "planted.stand_ins"], "name": str(root)}
        devices = dict.fromkeys(HEALTHY_TARGETS, board)
        (root / "npu.yaml").write_text(json.dumps({"devices": devices}))

    def session(self, target):
        return Session(
            self.root, targets=[target], toolchains=["planted"], live_boards=True,
            server=self.server,
        )  # fmt: skip

    def init(self, name, model, edit=lambda folder: None):
        """Copies a model and its data, and writes the case as `pytest-npu init` does."""
        corpus, folder = Path(os.environ["NPU_CORPUS"]), self.root / name
        file, data = (corpus / path for path in MODELS[model])
        folder.mkdir()
        copy = Path(shutil.copyfile(file, folder / f"model{file.suffix}"))
        if data.is_file():
            data = shutil.copyfile(data, folder / "data.npz").name
        elif model == "yunet":
            (folder / "images").mkdir()
            for image in sorted(data.iterdir())[:YUNET_IMAGES]:
                shutil.copyfile(image, folder / "images" / image.name)
            data = "images"
        damaged = edit(folder)
        request = InitRequest(
            folder=str(folder),
            model=copy.name,
            data=str(data),
            labels=f"{HERE}/zoo/hooks.py:shows_a_person" if model == "vww" else None,
            input_shapes={},
            targets=[],
        )
        with self.session(TARGET) as session:
            (folder / CASE).write_text(case_text(request, session.call(request)))
        return damaged

    def run(self, name, fault=None, target=TARGET, *, explain=0, end_to_end=False, only=None):
        """Yields each stage's result. A stage runs only when its result is asked for."""
        plan = {"fault": fault and fault.name, "seed": self.seed, "end_to_end": end_to_end}
        (self.root / PLAN).write_text(json.dumps(plan))
        with self.session(target) as session:
            (cell,) = session.cells(self.root / name / CASE)
            for stage in [only] if only else cell.stages:
                yield session.run(cell, stage, explain)


def reasons_to_fail(result):
    missed = {(check.limit, check.subject) for check in result.checks if not check.passed}
    return missed | {finding.code for finding in result.errors}


def run_until_caught(bench, fault, healthy):
    """The results, and the first that fails for a reason that the healthy run does not have."""
    results = {}
    with closing(bench.run(fault.name, fault)) as stages:
        for result in stages:
            results[result.stage] = result
            if reasons_to_fail(result) - reasons_to_fail(healthy[result.stage]):
                break
        else:
            return results, None
    if result.stage in ("convert", "quantize"):
        (result,) = bench.run(fault.name, fault, explain=EXPLAIN_SECONDS, only=result.stage)
    return results, result


def warnings_in(results):
    return {f.code for r in results.values() for f in r.findings if f.severity == "warning"}


def usual_checks(result, healthy):
    """Whether the cosine and the task metric raise an alarm. A run with no outputs raises both."""
    if not result.outputs:
        return True, True
    cosine = min(figures.get("cosine", 0) for figures in result.outputs.values())
    accepted = healthy.metrics.get("top1_reference")
    return cosine < 0.99, accepted is not None and result.metrics["top1"] < 0.99 * accepted


def figures(result):
    metrics = result.metrics
    shown = [f"cosine {metrics['cosine']:.4f}"] if "cosine" in metrics else []
    if "top1" in metrics:
        shown.append(f"top-1 {metrics['top1_reference']:.3f} to {metrics['top1']:.3f}")
    return ", ".join(shown)


def run_healthy(bench, model, target, verbose):
    results = {result.stage: result for result in bench.run(model, target=target)}
    red = next((result for result in results.values() if result.outcome != "passed"), None)
    quantized = results["quantize"]
    by_cosine, by_metric = usual_checks(quantized, quantized)
    is_lossy = quantized.outputs and (by_metric if "top1" in quantized.metrics else by_cosine)
    verdict = "passed"
    if red:
        others_pass = all(r.outcome == "passed" for r in results.values() if r is not quantized)
        verdict = "failed, as the usual check" if is_lossy and others_pass else "failed"
    if red and verbose:
        print(failure_text(red), file=sys.stderr)
    row = {"Model": model, "Target": target, "Result": verdict, "Figures": figures(quantized)}
    return results, row | {"Cosine": by_cosine, "1% drop": by_metric}


def run_fault(bench, fault, healthy, verbose):
    folder, rng, damaged = bench.root / fault.name, fault.rng(bench.seed), None
    if fault.place == "export":
        damaged = bench.init(fault.name, fault.model, lambda folder: fault.plant(folder, rng))
    else:
        shutil.copytree(bench.root / fault.model, folder)
    if fault.place in CHANGES:
        passed = list(healthy.values())
        update_baselines(passed, {passed[0].case: folder / CASE})
        damaged = fault.plant(folder, rng)
    results, red = run_until_caught(bench, fault, healthy)

    if red and red.log and "bad-input" not in reasons_to_fail(red):
        raise SystemExit(f"{fault.name} broke its stand-in:\n{failure_text(red)}")

    stage = STAGES[fault.place]
    is_late = stage in ("compile", "device")
    (deployed,) = bench.run(fault.name, fault, only="quantize", end_to_end=is_late)
    if fault.place not in IN_FILES:
        if not deployed.outputs:
            raise SystemExit(f"{fault.name} broke its stand-in:\n{failure_text(deployed)}")
        built = results["convert"] if stage == "convert" else deployed
        damaged = json.loads(Path(built.artifact).with_name(DAMAGED).read_text())
    by_cosine, by_metric = usual_checks(deployed, healthy["quantize"])

    if red and verbose:
        print(f"planted in {damaged}\n{failure_text(red)}", file=sys.stderr)
    warned = sorted(warnings_in(results) - warnings_in(healthy))
    layer = "none"
    if red and red.first_bad_layer:
        layer = "right" if red.first_bad_layer in (damaged or []) else "wrong"
    return {
        "Fault": fault.name,
        "In": fault.place,
        "Model": fault.model,
        "Result": "caught" if red else "warning only" if warned else "missed",
        "Stage": red and ("right" if red.stage == stage else f"wrong: {red.stage}"),
        "Layer": red and (layer if damaged or layer == "wrong" else "has none"),
        "Findings": ", ".join(sorted({f.code for f in red.errors}) if red else warned),
        "Figures": figures(deployed),
        "Cosine": by_cosine,
        "1% drop": by_metric,
    }


def print_table(rows, counted):
    words = {True: "alarm", False: ""}
    shown = [{key: words.get(value, value) for key, value in row.items()} for row in rows]
    print(tabulate(shown, "keys", "github"), end="\n\n")
    for column in counted:
        counts = Counter(row[column] for row in shown if row[column])
        listed = ", ".join(f"{count} {value}" for value, count in counts.most_common())
        print(f"{column}: {listed or 'none'}, of {len(rows)}")
    print()


def register_toolchain(folder):
    """Makes the stand-in known to this process and its children, through an entry point."""
    info = folder / "planted-0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 0\n")
    (info / "entry_points.txt").write_text(
        "[pytest_npu.toolchains]\nplanted = planted.stand_ins:Planted\n"
    )
    sys.path.append(str(folder))
    paths = [str(folder), str(HERE), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def measure(bench, names, verbose):
    faults = [FAULTS[name] for name in names if name in FAULTS]
    healthy, healthy_rows, fault_rows = {}, [], []
    for model in MODELS:
        if model not in names and all(fault.model != model for fault in faults):
            continue
        bench.init(model, model)
        for target in HEALTHY_TARGETS if model in names else [TARGET]:
            healthy[model, target], row = run_healthy(bench, model, target, verbose)
            healthy_rows.append(row)
            print(*row.values(), sep=" | ", file=sys.stderr)
    for fault in faults:
        fault_rows.append(run_fault(bench, fault, healthy[fault.model, TARGET], verbose))
        print(*fault_rows[-1].values(), sep=" | ", file=sys.stderr)
    print_table(healthy_rows, ["Result", "Cosine", "1% drop"])
    if faults:
        print_table(fault_rows, ["Result", "Stage", "Layer", "Cosine", "1% drop"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="faults, or healthy models; default: all")
    parser.add_argument("--seed", type=int, default=0, help="chooses the layers and the noise")
    parser.add_argument("--verbose", action="store_true", help="print each failure")
    arguments, known = parser.parse_args(), [*MODELS, *FAULTS]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if "NPU_CORPUS" not in os.environ:
        parser.error("set NPU_CORPUS to the folder of real models and data")
    os.environ["NPU_CORPUS"] = str(Path(os.environ["NPU_CORPUS"]).resolve())
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # every child would compile its imports again
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        root = Path(temporary).resolve()
        register_toolchain(root / ".site")
        with closing(ForkServer(CHILD_MODULE)) as server:
            bench = Bench(root, arguments.seed, server)
            measure(bench, arguments.names or known, arguments.verbose)


if __name__ == "__main__":
    main()
