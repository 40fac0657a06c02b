"""`tidl` on each generation of TI's tools, and on a board. Stand-ins play TI's part."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from pytest_npu.devices.board import write_request
from pytest_npu.tensors import Traced
from pytest_npu.toolchains.tidl.flows import AO
from tests import tiny_model
from tests.stand_ins.vendors.tidl.install import Tools
from tests.toolchains.test_tidl import IMPORTER, compiled, first_outputs, job_for
from tests.toolchains.test_tidl_tflite import add_model

ON_BOARD = Path(__file__).parents[2] / "examples/boards/tidl_on_board.py"


@pytest.mark.parametrize(
    ("release", "options", "opset"),
    [
        ("09_00_00_02", {}, 11),
        ("09_01_00_00", {}, 18),  # its outputs have six axes, whatever the environment says
        ("11_00_06_00", {}, 19),
        ("11_02_16_00", {}, 21),  # its wheel needs two session options
        ("09_00_00_02", IMPORTER, 11),
        ("11_02_16_00", IMPORTER, 18),
    ],
)
def test_each_release_gets_an_opset_that_it_reads_and_gives_the_models_shapes(
    project, release, options, opset
):
    newest = onnx.version_converter.convert_version(tiny_model.classifier(), 22)
    newest.ir_version = 10
    onnx.save(newest, project.root / "new.onnx")
    tools = Tools(project.root / "tools", release=release)
    toolchain, job = job_for(project, tools, options, "new.onnx")
    toolchain.build("convert", job)
    assert onnx.load(job.folder / "model.onnx").opset_import[0].version == opset
    outputs, expected = first_outputs(toolchain, job, "convert")
    np.testing.assert_allclose(outputs["scores"], expected["scores"], atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("release", "fault", "codes"),
    [
        ("08_06_00_05", None, []),  # its float pass always warns of memory
        ("08_06_00_05", "msmc", ["memory-fit"]),
        ("11_02_04_00", "no-plan-file", ["memory-fit"]),
        ("11_02_04_00", "bad-stats", ["input-range"]),
    ],
)
def test_tidls_warnings_are_warnings(project, release, fault, codes):
    tools = Tools(project.root / "tools", release=release, fault=(fault, {}))
    toolchain, job = job_for(project, tools)
    findings = toolchain.build("quantize", job).findings + compiled(toolchain, job)[0].findings
    assert [finding.code for finding in findings] == codes


def test_the_tools_of_a_tda54_are_not_taken_for_those_of_an_am62a(project):
    tools = Tools(project.root / "tools", soc="tda54")
    (tools.folder / "version.yaml").unlink()
    tools.configure(project)
    project.add_case()
    assert project.run_cells("am62a", stages=["convert"]).codes("convert") == {"target-mismatch"}


@pytest.mark.parametrize(
    ("release", "kind"), [("09_01_00_00", None), ("11_02_16_00", None), ("11_00_06_00", "int8")]
)
def test_the_board_script_gives_the_emulators_outputs(project, release, kind):
    tools = Tools(project.root / "tools", soc="am68a", release=release)
    toolchain, job = job_for(project, tools, model=kind and add_model(project, kind))
    toolchain.build("quantize", job)
    sample, folder = job.calibration()[0], project.root / "request"
    (outputs,) = toolchain.executor("quantize", job).run([sample])
    ((name, expected),) = (outputs.codes or outputs.values).items()
    artifact = compiled(toolchain, job)[1]
    write_request(folder, {}, artifact, job.source().inputs, [sample], [Traced(name, expected)])
    (folder / "outputs/0").mkdir(parents=True)
    env = os.environ | tools.settings()["env"] | {"LD_LIBRARY_PATH": str(tools.folder)}
    subprocess.run([sys.executable, ON_BOARD], cwd=folder, env=env, check=True)
    np.testing.assert_array_equal(np.load(folder / f"outputs/0/{name}.npy"), expected, strict=True)


@pytest.mark.parametrize(
    ("file", "scale_type"), [("pretrainedResnet.tflite", 0), ("pretrainedResnet_quant.tflite", 3)]
)
def test_real_tflite_models_pass_through_the_delegate(project, corpus, file, scale_type):
    Tools(project.root / "tools", soc="am68a").configure(project)
    project.write(
        "resnet.npu.yaml",
        f"""
        model: {corpus}/mlperf-tiny/{file}
        calibration: {{data: "{corpus}/cifar10/calib200.npz#images", samples: 20}}
        evaluation: {{data: "{corpus}/cifar10/test1000.npz#images", samples: 8}}
        """,
    )
    run = project.run_cells("am68a")
    assert set(run.outcomes().values()) == {"passed"}, run.output
    assert run.result("quantize")["options"][f"{AO}quantization_scale_type"] == scale_type
