"""Holds a board's outputs, live or recorded, against the emulator's."""

from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.results import Measurement, Record


def survey_recording(context: Context) -> Record:
    raise NotImplementedError


def run_emulator(context: Context) -> Record:
    raise NotImplementedError


def compare_with_board(context: Context) -> Measurement:
    raise NotImplementedError
