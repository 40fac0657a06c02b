import json
import random
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml

from pytest_npu.cli import main
from pytest_npu.config.targets import Catalogue
from pytest_npu.models.files import open_model
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.pipeline.stage_result import blank_result
from pytest_npu.results import Finding
from pytest_npu.tools.repro import package, reproducing
from pytest_npu.tools.repro.jobs import CutPart, ReadOutline
from pytest_npu.tools.repro.outline import Operation, Outline
from pytest_npu.tools.repro.package import Redactor
from pytest_npu.tools.repro.reducing import Failure, smallest_failing
from tests.models.onnx_builder import model_of, weights
from tests.toolchains.kneron_image import KneronImage
from tests.tools import planted

SUITE = Path(__file__).parents[2] / "model_suite"


def cell_of(case, target="630"):
    (cell,) = Matrix(case.parent, [target]).cells(case)
    return cell


@pytest.fixture
def repro(project, tmp_path_factory):
    """As the command does it, but on processes that are warm. Gives the folder and the trials."""

    def run(case):
        folder, trials = tmp_path_factory.mktemp("sent"), []
        with chdir(project.root), project.session() as session:
            failure = reproducing.first_failure(session, cell_of(case), "quantize")
            reproducing.reduced(session, failure, 900, trials.append, folder)
        return folder, trials

    return run


def node_names(folder):
    return [node.name for node in onnx.load(folder / "model.onnx").graph.node]


def case_in(folder):
    return yaml.safe_load((folder / "repro.npu.yaml").read_text())


def test_a_loss_is_grown_from_its_layer_until_it_shows_and_then_replays(project, repro):
    more = "quantization: {layers: {conv0: 16}}\nthresholds: {findings: {output-collapsed: ignore}}"
    case = planted.chain(project, "net", 2, more)
    model = onnx.load(project.root / "net.onnx")
    for node in model.graph.node:
        node.doc_string = "/home/someone/train.py(12): forward"
    onnx.save(model, project.root / "net.onnx")
    folder, trials = repro(case)
    assert trials[0].endswith("conv2 (Conv), relu2 (Relu): passes")
    assert node_names(folder) == ["relu2", "conv3"]  # the lopsided tensor, and its reader
    assert b"someone" not in (folder / "model.onnx").read_bytes()
    assert "quantization" not in case_in(folder)
    assert case_in(folder)["thresholds"]["quantize"] == {"min_sqnr_db": 17}  # two layers

    whole = open_model(project.root / "net.onnx", {}, ["c2", "c3"])
    seen = whole.run({"x": np.load(project.root / "test.npy")[1, None]})
    np.testing.assert_allclose(np.load(folder / "evaluation/c2.npy")[1], seen["c2"], atol=1e-3)
    assert len(np.load(folder / "calibration/c2.npy")) == 32
    expected, actual = (np.load(folder / side / "1/c3.npy") for side in ("expected", "actual"))
    np.testing.assert_allclose(expected, seen["c3"], atol=1e-4)
    assert np.linalg.norm(actual - expected) > 0.1 * np.linalg.norm(expected)

    shutil.rmtree(project.root)
    project.root = folder
    replay = project.pytest()
    assert (replay.status, replay.outcomes()) == (1, {"quantize": "failed"}), replay.output
    record = json.loads((folder / "repro.json").read_text())
    assert replay.result("quantize")["metrics"] == record["metrics"]
    assert record["checked"] and record["options"]["activation_bits"] == 8


def test_a_task_budget_that_sound_layers_miss_is_not_made_into_a_reproduction(project, repro):
    case = project.add_case("thresholds: {quantize: {min: {top1: 1}}}\n")
    data = dict(np.load(project.root / "test.npz"))
    data["y"][0] += 1
    np.savez(project.root / "test.npz", **data)
    with pytest.raises(reproducing.NoReproduction, match="ordinary rounding"):
        repro(case)


def test_an_opaque_error_is_bisected_and_its_log_tells_nothing_of_this_machine(project, repro):
    """A stand-in plays Kneron's toolchain."""
    body = """
        [stem] features = Conv(x, w)
        [pool] pooled = GlobalAveragePool(features)
    """
    model = model_of(body, inputs="float[1,3,64,128] x", outputs="pooled", w=weights(16, 3, 1, 1))
    onnx.save(model, project.root / "net.onnx")
    for name in ("calibration", "test"):
        np.save(project.root / f"{name}.npy", weights(1, 3, 64, 128))
    KneronImage(project)
    folder, _ = repro(project.write("net.npu.yaml", planted.CASE.format("net")))
    assert node_names(folder) == ["pool"]
    assert "kdp630/unimplemented feature" in (folder / "log.txt").read_text()
    assert (folder / "expected/0/pooled.npy").exists() and not (folder / "actual").exists()
    for file in filter(Path.is_file, folder.rglob("*")):
        for place in (project.root.parent, SUITE.parent, "/tmp/"):
            assert str(place).encode() not in file.read_bytes(), file


def test_a_bit_mismatch_is_cut_to_its_layer_by_the_command(project):
    """The stand-in's emulator rounds ties to even."""
    more = "toolchain: faulty\noptions: {faulty: {fault: wrong-rounding, stage: compile}}\n"
    planted.chain(project.use_stand_ins(), "net", -2, more)
    project.write("repro/mine.txt", "mine")
    run = project.cli("repro", "net.npu.yaml", "--target", "630", "--stage", "compile")
    assert run.status == 0 and "wrote repro-2" in run.output, run.output
    folder = project.root / "repro-2"
    assert node_names(folder) == ["conv0"]
    expected, actual = (
        np.stack([np.load(file) for file in sorted(folder.glob(f"{side}_codes/*/c0.npy"))])
        for side in ("expected", "actual")
    )
    record = json.loads((folder / "repro.json").read_text())
    assert np.count_nonzero(expected != actual) == record["outputs"]["c0"]["mismatches"] > 0
    assert "[bit-mismatch]" in (folder / "README.md").read_text()


@pytest.mark.parametrize("kind", ["qdq", "tflite"])
def test_each_part_of_another_kind_of_source_computes_what_it_did_in_the_whole(
    project, kind, request
):
    if kind == "qdq":
        path = SUITE / "models/mobile_qdq.onnx"
    else:
        from pytest_npu.tools.smoke_model import tflite_model

        (path := project.root / "net.tflite").write_bytes(tflite_model(8, 0))
    (port,) = open_model(path, {}, None).inputs
    np.save(project.root / "x.npy", weights(2, *port.shape[1:], low=0))
    cell = cell_of(project.write("net.npu.yaml", f"model: {path}\nevaluation: x.npy\n"))
    session = project.session()
    request.addfinalizer(session.close)
    evaluation = session.pipeline(cell).samples("evaluation")
    outline = session.call(ReadOutline(model=evaluation.model))
    for index in outline.nodes[1:3]:
        part, folder = outline.part([index]), project.root / str(index)
        folder.mkdir()
        cut = session.call(
            CutPart(evaluation=evaluation, calibration=None, part=part, samples=1, folder=folder)
        )
        (file,) = folder.glob("model.*")
        assert file.suffix == path.suffix and file.stat().st_size < path.stat().st_size / 2
        source = open_model(file, {}, None)
        assert bool(source.parameters()) == (kind == "qdq")
        found = source.run({n: np.load(folder / f)[0] for n, f in cut.evaluation["data"].items()})
        sample = {port.name: np.load(project.root / "x.npy")[:1]}
        for name, value in open_model(path, {}, part.outputs).run(sample).items():
            np.testing.assert_allclose(found[name], value, atol=1e-5)


def test_the_search_ends_on_the_shortest_run_of_nodes_that_fails():
    rng = random.Random(0)
    operations = [
        Operation(name=str(i), operator="Relu", reads=[f"t{i}"], makes=[f"t{i + 1}"])
        for i in range(200)
    ]
    outline = Outline(format="onnx", operations=operations, inputs=["t0"], outputs=["t200"])
    for _ in range(30):
        start = rng.randrange(195)
        needed, tried = {start, end := start + rng.randrange(5)}, []

        def fails(nodes, needed=needed, tried=tried):
            tried.append(nodes)
            return needed <= nodes

        suspects = frozenset(rng.sample(sorted(needed), rng.randrange(2)))
        assert smallest_failing(outline, suspects, fails) == set(range(start, end + 1))
        assert len(tried) == len(set(tried)) < 25
    assert smallest_failing(outline, frozenset([7]), lambda nodes: False) is None


def test_another_crash_is_not_the_same_failure(project):
    cell = cell_of(project.add_case())

    def ended(message, code="crash"):
        findings = [Finding(code=code, message=message)]
        return blank_result(cell, "quantize").model_copy(update={"findings": findings})

    failure = Failure(cell, ended("SIGSEGV at 0x7f12 in /tmp/a1/lib.so"))
    assert failure.recurs_in(ended("SIGSEGV at 0x5e in /tmp/bc/lib.so"))
    assert not failure.recurs_in(ended("SIGABRT at 0x7f12 in /tmp/a1/lib.so"))
    assert not failure.recurs_in(ended("SIGSEGV at 0x7f12 in /tmp/a1/lib.so", "no-offload"))


def test_variables_and_paths_are_hidden_and_node_names_are_not(project, monkeypatch):
    monkeypatch.setenv("LICENCE", "from-the-shell")
    project.write("npu.yaml", "toolchains: {qnn: {env: {KEY: hunter22, L: 'x${LICENCE}'}}}")
    redactor = Redactor(cell_of(project.add_case()))
    said = f"hunter22 from-the-shell {project.root}/m.onnx '/usr/x/lib.so' /head/Conv a/b"
    assert redactor.text(said) == "<KEY> <LICENCE> <project>/m.onnx '<path>/lib.so' /head/Conv a/b"


def test_a_projects_own_profile_goes_along(project, tmp_path_factory):
    own = project.write("mine.yaml", "extends: kl630\ninferred: {model_mb: 3}\n")
    target, folder = Catalogue([own]).profiles["mine"], tmp_path_factory.mktemp("sent")
    package.write_package(folder, target, "builtin", "quantize", [], [], {})
    (sent,) = Matrix(folder, ["mine"]).requested_targets
    assert sent.facts == target.facts
    assert {"model_mb", "operators.HardSwish"} <= set(sent.inferred) <= set(target.inferred)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--stage", "convert"], 1, "nothing to reproduce"),
        (["--out", "test.npz"], 2, "test.npz exists"),
        (["--stage", "device"], 2, "has no device stage"),
        (["--model", "model.onnx"], 2, "for two sets of dumps"),
    ],
)
def test_with_nothing_to_send_no_folder_is_left(project, capsys, arguments, status, said):
    project.add_case()
    with chdir(project.root):
        assert main(["repro", "net.npu.yaml", "--target", "630", *arguments]) == status
    assert said in "".join(capsys.readouterr())
    assert not (project.root / "repro").exists()
