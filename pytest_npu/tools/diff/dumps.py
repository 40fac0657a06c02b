"""Compares two sets of dumps. With a model, that happens in a child process."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_npu.process.errand import run_errand
from pytest_npu.tools.diff.record import DumpDifference


def diff_dumps(
    a: Path, b: Path, model: Path | None, input_shapes: Mapping[str, Sequence[int]]
) -> DumpDifference:
    if model is None:
        from pytest_npu.tools.diff.layers import compare_dumps

        return compare_dumps(a, b, None)
    question = {"folder": Path.cwd(), "a": a, "b": b, "model": model, "shapes": input_shapes}
    return DumpDifference(**run_errand(f"{__name__}:with_model", question, f"running {model}"))


def with_model(
    folder: str, a: str, b: str, model: str, shapes: dict[str, list[int]]
) -> DumpDifference:
    from pytest_npu.models.files import about_model, open_model
    from pytest_npu.tools.diff.layers import compare_dumps

    os.chdir(folder)  # so that messages have the paths as they were given
    with about_model(Path(model)):
        graph = open_model(Path(model), shapes, None).graph()
    return compare_dumps(Path(a), Path(b), graph)
