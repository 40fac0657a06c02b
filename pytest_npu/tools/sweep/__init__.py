"""`sweep`: a case for each form of each operator, as a conformance suite for a toolchain."""

from collections.abc import Sequence
from pathlib import Path

from pytest_npu.errors import UsageError, format_list, suggest
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.tools.sweep.forms import all_forms
from pytest_npu.tools.sweep.plan import WriteSweep, precisions_of


def plan_sweep(
    matrix: Matrix, name: str | None, operators: Sequence[str], folder: Path
) -> WriteSweep:
    """The toolchain need not be set up yet."""
    if len(targets := matrix.requested_targets) != 1:
        raise UsageError(
            f"a sweep is for one target, not {format_list(each.name for each in targets)}"
        )
    (target,) = targets
    if name is None and target.vendor_toolchain in matrix.project.settings.toolchains:
        name = target.vendor_toolchain
    toolchain = matrix.toolchain(name or target.default_toolchain)
    if not toolchain.serves(target):
        raise UsageError(f"{target.name} is not served by {toolchain.name}")
    known = {name.lower(): name for name in sorted({form.operator for form in all_forms()})}
    for operator in operators:
        if operator.lower() not in known:
            raise UsageError(f"unknown operator '{operator}'; {suggest(operator, known.values())}")
    return WriteSweep(
        folder=str(folder.absolute()),
        target=target,
        toolchain=toolchain.name,
        format=toolchain.formats[0],
        precisions=precisions_of(toolchain, target),
        operators=[known[operator.lower()] for operator in operators or known],
    )
