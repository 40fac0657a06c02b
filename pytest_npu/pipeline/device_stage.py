"""The jobs behind the `device` stage."""

import os

from pytest_npu.cases.limits import resolve_limits
from pytest_npu.cases.project import Board
from pytest_npu.devices.turns import board_lock
from pytest_npu.pipeline.chain import Chain
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.results import Finding, Measurement

DEFAULT_SAMPLES = 16
_FLOAT_LIMITS = (
    "max_mismatches", "max_abs_error", "min_sqnr_db", "min_sample_sqnr_db", "min_cosine",
)  # fmt: skip


def measure_device(chain: Chain) -> Measurement:
    cell = chain.cell
    last = cell.toolchain.stages[-1]
    chain.build(last)
    asked = cell.stage_settings("device").samples
    count = asked or cell.stage_settings(last).samples or DEFAULT_SAMPLES
    about = {"artifact_sha256": chain.fingerprints["artifact"]}
    once = os.urandom(8).hex()  # so that nothing a board said is ever used again
    if isinstance(cell.device, Board):
        chain.obtain("emulation", "device", chain.identity, {"samples": count})
        with board_lock(cell.device):  # outside the job, whose timeout waiting must not use up
            entry = chain.obtain("device", "device", once, about, lasting=False)
    else:
        which = {"recording": cell.device}
        wanted = {**which, **about, "samples": count, "exactly": bool(asked)}
        survey = chain.obtain("recording", "device", once, wanted, lasting=False).record
        chain.fingerprints["recording"] = survey["digest"]
        chain.obtain("emulation", "device", chain.identity, {"samples": survey["samples"]})
        entry = chain.obtain("device", "device", once, which, lasting=False)
    measured = Measurement(**entry.record)
    measured.findings += _unjudged(cell, measured)
    return measured


def _unjudged(cell: Cell, measured: Measurement) -> list[Finding]:
    """A budget in steps lifts `max_mismatches`, also from an output that has no steps."""
    limits = resolve_limits(cell.layers, "device")
    findings = []
    for name, figures in measured.outputs.items():
        general = {limit.name: limit for limit in limits if limit.subject is None}
        held = general | {limit.name: limit for limit in limits if limit.subject == name}
        in_force = {limit.name for limit in held.values() if limit.bound is not None}
        is_unmeasured = "max_lsb" in in_force and "max_lsb" not in figures
        if is_unmeasured and figures["mismatches"] and in_force.isdisjoint(_FLOAT_LIMITS):
            findings.append(
                Finding(
                    code="bit-mismatch",
                    message=f"{figures['mismatches']} values of output '{name}' differ, and it "
                    f"has no integer codes for max_lsb ({held['max_lsb'].origin}) to count in",
                    hint=f"give it a limit of its own: outputs: {{{name}: {{max_abs_error: ...}}}}",
                )
            )
    return findings
