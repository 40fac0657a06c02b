"""Compares two sets of dumps. With a model, that happens in a child process."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_npu.diagnose.diff_record import DumpDifference
from pytest_npu.process.errand import run_errand


def diff_dumps(
    a: Path, b: Path, model: Path | None, input_shapes: Mapping[str, Sequence[int]]
) -> DumpDifference:
    if model is None:
        from pytest_npu.diagnose.diff_layers import compare_dumps

        return compare_dumps(a, b, None)
    question = [*map(str, (Path.cwd(), a, b, model)), input_shapes]
    return DumpDifference(**run_errand(f"{__name__}:with_model", question, f"running {model}"))


def with_model(question: list[Any]) -> dict[str, Any]:
    from pytest_npu.diagnose.diff_layers import compare_dumps
    from pytest_npu.models.files import about_model, open_model

    folder, a, b, model, input_shapes = question
    os.chdir(folder)  # so that messages have the paths as they were given
    with about_model(Path(model)):
        graph = open_model(Path(model), input_shapes, None).graph()
    return compare_dumps(Path(a), Path(b), graph).model_dump()
