"""The text of a first case."""

import math

from pytest_npu.config.writing import inline_yaml, section
from pytest_npu.results.metrics import TASKS
from pytest_npu.tools.init.draft import Draft, InitRequest

_WIDEST_DROP = 0.1


def case_text(wish: InitRequest, draft: Draft) -> str:
    model = (
        {"path": wish.model, "input_shapes": wish.input_shapes} if wish.input_shapes else wish.model
    )
    lines = [
        "# A pytest-npu case. Paths are relative to this file. To run it: pytest --npu-target=630",
        *(f"#   {' '.join(line.splitlines())}" for line in draft.signature),
        f"model: {inline_yaml(model)}",
        "",
        "# --npu-target chooses among these; without them, it is the list of targets.",
        f"targets: {inline_yaml(wish.targets)}" if wish.targets else "# targets: [kl630, tda4vm]",
        "",
        f"# {draft.preprocess_basis}",
    ]
    if draft.preprocess is not None:
        lines.append("# x = (pixel * scale - mean) / std; resize may also be letterbox or crop.")
        lines += section("preprocess", draft.preprocess)
    lines.append("")
    if "seed" in draft.calibration:
        lines.append("# One shuffle serves both, so no sample is used twice.")
    else:
        lines.append("# These are too few samples to split. Add more, and keep the two sets apart.")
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
            "# With no labels, quantize demands 20 dB of SQNR, which some sound models miss.",
            "# Labels make the better gate. Failing that, set `task` and gate on agreement:",
            "# thresholds:",
            "#   quantize: {min_sqnr_db: null, min: {agreement: 0.9}}",
        ]
    task = TASKS[draft.evaluation["task"]]
    metric = task.main_metric
    drop = min(math.ceil(200 / draft.evaluation_samples) / 100, _WIDEST_DROP)
    if drop <= task.budget or metric != "top1":
        return [
            "# thresholds:",
            f"#   quantize: {{max_drop: {{{metric}: {task.budget}}}}}    # the default",
        ]
    return [
        f"# Wider than the default {task.budget}, which {draft.evaluation_samples} samples cannot "
        "resolve. Tighten it with more data.",
        "thresholds:",
        f"  quantize: {{max_drop: {{top1: {drop}}}}}",
    ]
