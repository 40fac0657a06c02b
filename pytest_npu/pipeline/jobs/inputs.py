"""Jobs on the user's own files: their digests, and the source model's outputs."""

import io
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from pytest_npu.compare.data_checks import RANGE_SAMPLES, input_ranges
from pytest_npu.data.sources import item_digest
from pytest_npu.digests import digest_of
from pytest_npu.errors import blame
from pytest_npu.models.files import about_model, model_digest
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.jobs.stamps import check_unchanged, stamped
from pytest_npu.pipeline.protocol import InputRanges, SourceRun, Survey
from pytest_npu.tensors import Tensors

_OUTPUTS_FILE = "outputs.npys"
_SURVEYED = ("model", "evaluation", "calibration")
MAX_STORED_BYTES = 2 * 2**30


def survey(context: Context) -> Survey:
    return stamped(partial(_survey, context, context.order.kind), context.folder)


def check_surveys_hold(context: Context) -> None:
    order = context.order
    for section in _SURVEYED if order.kind not in _SURVEYED else ():
        if folder := order.folders.get(section):
            check_unchanged(section, partial(_survey, context, section), Path(folder))


def _survey(context: Context, section: str) -> Survey:
    if section == "model":
        with about_model(context.model_path):
            return Survey(digest=model_digest(context.model_path))
    dataset = context.dataset(section)
    samples = dataset.sample_digests()
    survey = Survey(digest=digest_of(samples), sample_digests=samples)
    if labels := dataset.labels:
        with blame("evaluation", "labels"):
            values = [item_digest(label) for label in labels.read(dataset.indices)]
        survey.labels_digest = digest_of(values, labels.names, labels.names_are_guessed)
    return survey


def run_source(context: Context) -> SourceRun:
    """Every target is compared with these outputs. Those beyond the limit are computed anew."""
    with (context.folder / _OUTPUTS_FILE).open("wb") as file:

        def stored() -> Iterator[Tensors]:
            for sample in context.samples():
                if file.tell() < MAX_STORED_BYTES:
                    outputs = context.run_source(sample)
                    saved = io.BytesIO()  # on a real file, NumPy can overlook a full disk
                    for name in context.source.outputs:
                        np.save(saved, outputs[name], allow_pickle=False)
                    file.write(saved.getbuffer())
                yield sample.inputs

        inputs = stored()
        ranges = input_ranges(islice(inputs, RANGE_SAMPLES))
        deque(inputs, maxlen=0)
    source = context.source
    return SourceRun(format=context.model_format, node_names=source.node_names, ranges=ranges)


def calibration_ranges(context: Context) -> InputRanges:
    samples = iter(context.job.calibration_samples())
    ranges = input_ranges(islice(samples, RANGE_SAMPLES))
    deque(samples, maxlen=0)  # so that they are decoded once, for every build
    return InputRanges(ranges=ranges)


def stored_outputs(context: Context) -> Iterator[Tensors]:
    path = Path(context.order.folders["source"]) / _OUTPUTS_FILE
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size:
            yield {name: np.lib.format.read_array(file) for name in context.source.outputs}
