"""`init`: writes a first case for a model and its data."""

import math
from typing import Any

from pytest_npu.config.writing import inline_yaml, section
from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.results import Record
from pytest_npu.results.metrics import TASKS

_LARGEST_DROP = 0.1


class Draft(Record):
    signature: list[str]
    preprocess: dict[str, Any] | None
    preprocess_basis: str
    calibration: dict[str, Any]
    evaluation: dict[str, Any]
    evaluation_samples: int
    labelled: bool
    notes: list[str]


class InitRequest(ChildJob[Draft]):
    """Inspects a model and its data. Paths are relative to `folder`, which will hold the case."""

    activity = "reading {model} and its data"
    folder: str
    model: str
    data: str
    labels: str | None
    input_shapes: dict[str, list[int]]
    targets: list[str]

    def run(self, workspace: Workspace) -> Draft:
        from pytest_npu.tools.init.probe import Probe

        return Probe(self, workspace.folder / "from-hooks").draft()


def case_text(request: InitRequest, draft: Draft) -> str:
    model = (
        {"path": request.model, "input_shapes": request.input_shapes}
        if request.input_shapes
        else request.model
    )
    lines = [
        "# A pytest-npu case. Paths are relative to this file. To run it: pytest --npu-target=630",
        *(f"#   {' '.join(line.splitlines())}" for line in draft.signature),
        f"model: {inline_yaml(model)}",
        "",
        "# --npu-target chooses among these; without them, it is the list of targets.",
        f"targets: {inline_yaml(request.targets)}"
        if request.targets
        else "# targets: [kl630, tda4vm]",
        "",
        f"# {draft.preprocess_basis}",
    ]
    if draft.preprocess is not None:
        lines.append("# x = (pixel * scale - mean) / std; resize may also be letterbox or crop.")
        lines += section("preprocess", draft.preprocess)
    lines.append("")
    if "seed" in draft.calibration:
        lines.append("# Both sections use the same seed, so no sample is used twice.")
    else:
        lines.append("# These are too few samples to split. Add more, and use separate sets.")
    lines += section("calibration", draft.calibration) + section("evaluation", draft.evaluation)
    if not draft.labelled:
        lines.append("  # labels: PATH    # a CSV, COCO JSON, or a folder of YOLO labels or masks")
    if "task" not in draft.evaluation:
        first, *others = (f"{n} (with `decode`)" if t.decoders else n for n, t in TASKS.items())
        lines.append(f"  # task: {first}    # or {', or '.join(others)}")
    lines += [f"  # {' '.join(note.splitlines())}" for note in draft.notes]
    lines += ["", "# quantization: {activation_bits: 16, range_method: percentile}", ""]
    return "\n".join([*lines, *_thresholds(draft), ""])


def _thresholds(draft: Draft) -> list[str]:
    if not draft.labelled:
        return [
            "# With no labels, quantize requires 20 dB of SQNR, which some good models miss.",
            "# Add labels if you can. Otherwise, set `task` and require agreement with the source:",
            "# thresholds:",
            "#   quantize: {min_sqnr_db: null, min: {agreement: 0.9}}",
        ]
    task = TASKS[draft.evaluation["task"]]
    metric = task.main_metric
    drop = min(math.ceil(200 / draft.evaluation_samples) / 100, _LARGEST_DROP)
    if drop <= task.budget or metric != "top1":
        return [
            "# thresholds:",
            f"#   quantize: {{max_drop: {{{metric}: {task.budget}}}}}    # the default",
        ]
    return [
        f"# Larger than the default {task.budget}, which {draft.evaluation_samples} samples cannot "
        "resolve. Tighten it with more data.",
        "thresholds:",
        f"  quantize: {{max_drop: {{top1: {drop}}}}}",
    ]
