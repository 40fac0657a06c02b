"""The jobs behind the `device` stage."""

import os

from pytest_npu.config.project import Board
from pytest_npu.devices.lock import board_lock
from pytest_npu.pipeline.chain import Chain
from pytest_npu.pipeline.protocol import EXACTNESS_SAMPLES
from pytest_npu.results import Measurement


def measure_device(chain: Chain) -> Measurement:
    cell = chain.cell
    last = cell.toolchain.stages[-1]
    chain.build(last)
    asked = cell.stage_settings("device").samples
    count = asked or cell.stage_settings(last).samples or EXACTNESS_SAMPLES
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
    return Measurement(**entry.record)
