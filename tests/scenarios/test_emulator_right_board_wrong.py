"""Emulator right, board wrong, on the TDA4VM. Stand-ins play TIDL and the board."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from pytest_npu.cli import main
from pytest_npu.config.case import load_case
from pytest_npu.errors import UsageError
from pytest_npu.pipeline.matrix import Matrix
from tests.models.onnx_builder import model_of, weights
from tests.scenarios import stand_in_ti_board
from tests.stand_ins.vendors.tidl.install import Tools

NETWORK = """
    [stem] a = Conv(x, w)
    [pool] b = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [0, 0, 0, 0]> (a)
    [head] y = Conv(b, v)
"""
CASE = """\
model: ssd.onnx
calibration: calibration.npy
evaluation: frame.npy
"""
RECORDED = CASE + "device: [{dumps: board}]\n"
XFAIL = """\
xfail:
  - {match: {toolchain_version: "<8.2"}, stage: device, finding: bit-mismatch, reason: pool bug}
"""
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 0, 0]}


def install(project, release):
    folder = project.root / f"tools-{release}"
    shutil.rmtree(folder, ignore_errors=True)
    tools = Tools(folder, release="{:0>2}_{:0>2}_00_00".format(*release.split(".")))
    board = {"command": [sys.executable, stand_in_ti_board.__file__, release], "repeats": 1}
    settings = {"toolchains": {"tidl": tools.settings()}, "devices": {"tda4vm": board}}
    project.write("npu.yaml", json.dumps(settings))


@pytest.fixture(scope="module")
def built(shared_project):
    """The model, and one frame's traces from the emulator and from a board of release 8.0."""
    root = shared_project.root
    constants = {"w": weights(4, 3, 1, 1), "v": weights(4, 4, 1, 1)}
    onnx.save(model_of(NETWORK, inputs="float[1,3,12,12] x", **constants), root / "ssd.onnx")
    np.save(root / "calibration.npy", weights(4, 3, 12, 12))
    np.save(root / "frame.npy", frame := weights(1, 3, 12, 12))
    install(shared_project, "8.0")
    shared_project.write("ssd.npu.yaml", CASE)
    run = shared_project.run_cells("tda4vm", stages=["compile"])
    assert run.status == 0, run.output
    artifact = Path(run.result("compile")["artifact"])
    for side, release in (("host", None), ("board", (8, 0))):
        (root / side).mkdir()
        network = stand_in_ti_board.network_in(artifact, release)
        network.trace(network.run({"x": frame}), f"{root / side}/tidl_trace", (8, 0))
        network.save(root / "net.bin", root / "io.bin", root / side / "net.bin.layer_info.txt")
    return shared_project


@pytest.fixture
def ssd(built, monkeypatch):
    monkeypatch.chdir(built.root)
    return built


def test_two_folders_of_dumps_give_the_first_layer_that_differs(ssd, capsys):
    assert main(["diff", "host", "board", "--model", "ssd.onnx", "--json", "diff.json"]) == 1
    found = json.loads(Path("diff.json").read_text())
    assert [layer["layer"] for layer in found["layers"]] == ["stem", "pool", "head"]
    assert min(Path("board").glob("*.y")).stat().st_size == 4 * 5 * 5  # files start at the head
    mismatch = found["mismatch"]
    assert (mismatch["layer"], mismatch["operator"]) == ("pool", "AveragePool")
    assert mismatch["attributes"] == POOL
    assert "its inputs were identical" in capsys.readouterr().out


@pytest.mark.parametrize(
    "given", [["host", "board", "--model", "ssd.onnx"], ["ssd.npu.yaml", "--stage", "device"]]
)
def test_the_reproduction_is_that_layer_with_what_each_side_gave(ssd, given, tmp_path):
    ssd.write("ssd.npu.yaml", RECORDED)
    assert main(["repro", *given, "--target", "tda4vm", "--out", str(tmp_path)]) == 0
    assert [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["pool"]

    def dumped(side, number):
        (file,) = Path(side).glob(f"tidl_trace{number:04}*_float.bin")
        return np.fromfile(file, np.float32)

    saved = {"evaluation/a": ("board", 3), "expected/0/b": ("host", 2), "actual/0/b": ("board", 2)}
    for name, origin in saved.items():
        found = np.load(tmp_path / f"{name}.npy").ravel()
        np.testing.assert_allclose(found, dumped(*origin), rtol=1e-6)
    assert "Replaying needs the board" in " ".join((tmp_path / "README.md").read_text().split())
    assert load_case(tmp_path / "repro.npu.yaml")[0].settings.toolchain == ["tidl"]
    assert "--npu-device" in (tmp_path / "pytest.ini").read_text()
    with pytest.raises(UsageError, match="no board is listed"):  # rather than a green run
        Matrix(tmp_path, live_boards=True)


def test_a_sweep_finds_the_bug_with_no_model(ssd):
    assert main(["sweep", "--target", "tda4vm", "--op", "AveragePool", "--out", "sweep"]) == 0
    found = {}
    with ssd.session(live_boards=True) as session:
        for case in ssd.root.glob("sweep/*_k3_s?_p0.npu.yaml"):
            result = session.run(session.cells(case)[0], "device")
            found[result.case] = [finding.code for finding in result.errors]
    assert found == {
        "tda4vm_AveragePool_k3_s1_p0": [],
        "tda4vm_AveragePool_k3_s2_p0": ["bit-mismatch"],
    }


def test_the_expected_failure_lapses_with_the_release(ssd):
    ssd.write("ssd.npu.yaml", RECORDED + XFAIL)
    assert ssd.run_cells("tda4vm", stages=["device"]).outcomes() == {"device": "xfailed"}
    install(ssd, "8.2")
    try:
        run = ssd.run_cells("tda4vm", stages=["device"])
    finally:
        install(ssd, "8.0")
    assert (run.outcomes(), run.result("device")["first_bad_layer"]) == (
        {"device": "failed"},
        "pool",
    )


def test_the_importer_config_becomes_a_case_whose_missing_list_is_an_error(
    project, ssd, monkeypatch
):
    shutil.copy("ssd.onnx", project.root)
    for index in range(4):
        pixels = (weights(12, 12, 3 + index, low=0)[..., :3] * 255).astype(np.uint8)
        Image.fromarray(pixels).save(project.root / f"{index}.png")
    listed = project.write("frames.txt", "".join(f"{index}.png\n" for index in range(4)))
    config = "modelType = 2\ninputNetFile = ssd.onnx\ninData = frames.txt\nnumFrames = 2\n"
    arguments = [str(project.write("ssd.txt", config)), "--target", "tda4vm"]
    monkeypatch.chdir(project.root)
    assert main(["init", *arguments]) == 0
    assert project.run_cells("tda4vm", ["builtin"], stages=["quantize"]).status == 0

    for file in {listed, *project.root.glob("*.images.txt")}:
        file.unlink()
    run = project.run_cells("tda4vm", ["builtin"], stages=["convert", "quantize"])
    assert run.status == 1 and run.codes("quantize") == {"bad-input"}
    assert ".txt does not exist" in run.output
