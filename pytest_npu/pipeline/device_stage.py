"""The jobs behind the `device` stage."""

from pytest_npu.pipeline.chain import Chain
from pytest_npu.results import Measurement


def measure_device(chain: Chain) -> Measurement:
    raise NotImplementedError
