"""A stand-in toolchain: `builtin`, with the fault that a case asks for in its options.

options: {faulty: {fault: segfault, stage: quantize}}
"""

import ctypes
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pytest_npu.toolchains.builtin import Builtin
from pytest_npu.toolchains.contract import Build


def segfault():
    os.write(2, b"last words \xff\xfe before the crash\n")
    ctypes.string_at(0)


def hang():
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    Path(os.environ["FAULTY_PIDS"]).write_text(f"{os.getpid()} {helper.pid}")
    time.sleep(600)


def wrong_fold():
    from pytest_npu.models import folding

    absorb = folding._absorb
    folding._absorb = lambda graph, node, gain, offset: absorb(graph, node, gain * 1.001, offset)


def wrong_rounding():
    from pytest_npu.fixedpoint.emulator import convolution, rescaling

    division = rescaling.division
    convolution.division = rescaling.division = lambda by, headroom=0: division(
        replace(by, rounding="half_even"), headroom
    )


def raise_error():
    raise RuntimeError("unimplemented feature")


IN_BUILD = {
    "segfault": segfault,
    "abort": os.abort,
    "hang": hang,
    "exit-0": lambda: os._exit(0),
    "exception": raise_error,
    "wrong-fold": wrong_fold,
}
ON_VALUES = {
    "nan": lambda value: value * float("nan"),
    "cropped": lambda value: value[..., :-1],
    "halved": lambda value: value / 2,
    "constant": lambda value: value * 0,
}


class Faulty(Builtin):
    note = "a stand-in"

    def fingerprint(self, target):
        return {"version": os.environ.get("FAULTY_VERSION", "1.0")}

    def options(self, stage, request):
        return super().options(stage, replace(request, options={}))

    def build(self, stage, job):
        if log := os.environ.get("FAULTY_BUILDS"):
            with Path(log).open("a") as file:
                print(stage, job.request.target.name, file=file)
        fault = _fault(stage, job)
        if fault == "no-artifact":
            return Build(artifact="nothing.bin")
        if os.environ.get("FAULTY_TODAY") == stage:  # as a build that does not repeat
            wrong_fold()
        if fault in IN_BUILD:
            IN_BUILD[fault]()
        return super().build(stage, job)

    def executor(self, stage, job):
        fault = _fault(stage, job)
        if fault == "wrong-rounding":
            wrong_rounding()
        if fault == "other-target":
            other = job.request.target.model_copy(update={"name": "kl520"})
            job = replace(job, request=replace(job.request, target=other))
        executor = super().executor(stage, job)
        run = executor.run
        if fault == "unreadable-weights":
            executor.evidence = "same-simulator"
        if fault == "stops-early":
            executor.run = lambda samples: islice(run(samples), 5)
        if fault == "swapped":
            executor.run = lambda samples: (
                replace(
                    given,
                    values=dict(zip(given.values, reversed(given.values.values()), strict=True)),
                )
                for given in run(samples)
            )
        if fault in ON_VALUES:
            executor.run = lambda samples: (
                replace(each, values={n: ON_VALUES[fault](v) for n, v in each.values.items()})
                for each in run(samples)
            )
        return executor

    def quantized_model(self, job):
        segfault()


def _fault(stage, job):
    options = job.request.options
    return options.get("fault") if options.get("stage") == stage else None
