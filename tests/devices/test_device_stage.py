import json
import shutil
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np
import onnx
import pytest

from pytest_npu.config.project import Board
from pytest_npu.devices.lock import board_lock
from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.reference import Reference
from pytest_npu.toolchains.builtin.executors import traced_layers
from tests import tiny_model
from tests.dumps.writing import write_tidl
from tests.process.watching import stopped_in_its_hang

STAND_IN = Path(__file__).with_name("stand_in_board.py")
REPLAY = 'cp -r recorded/. "$0/outputs"; echo run >> runs.txt'


class Bench:
    """The tiny classifier on tflm, and what a sound board would give for it."""

    def __init__(self, project):
        self.project = project
        project.add_case()
        built = project.run_cells("tflm", stages=["compile"]).result("compile")
        self.fingerprint = built["fingerprints"]["artifact"]
        self.program = binary.load(Path(built["artifact"]), "tflm")
        reference = Reference(self.program)
        self.tensors = [
            reference.run({"image": x[None]}) for x in tiny_model.samples(60, 2)[0][:16]
        ]
        output = self.program.outputs["scores"]
        self.encoding = self.program.encoding(output)
        self.codes = np.stack([each[output] for each in self.tensors]).astype(np.int8)
        self.folder = project.root / "recorded"

    def run(self, more="", **options):
        self.project.add_case(more)
        return self.project.run_cells("tflm", stages=["device"], **options)

    def archive(self, more="", **arrays):
        np.savez(self.project.root / "board.npz", **arrays)
        return self.run(f"device: [{{dumps: board.npz}}]\n{more}")

    def from_folder(self, more=""):
        return self.run(f"device: [{{dumps: recorded}}]\n{more}")

    def live(self, script=REPLAY, more="", repeats=1, program="sh"):
        """A shell script stands in for the board. Its $0 is the request's folder."""
        for index, codes in enumerate(self.codes):
            (self.folder / str(index)).mkdir(exist_ok=True)
            np.save(self.folder / str(index) / "scores.npy", codes)
        board = {"command": [program, "-c", script], "repeats": repeats, "name": str(self.folder)}
        self.project.write("npu.yaml", json.dumps({"devices": {"tflm": board}}))
        return self.run(more, live_boards=True)


@pytest.fixture(scope="module")
def shared_bench(shared_project):
    return Bench(shared_project)


@pytest.fixture
def bench(shared_bench):
    shutil.rmtree(shared_bench.folder, ignore_errors=True)
    shared_bench.folder.mkdir()
    for name in ("npu.yaml", "runs.txt"):
        (shared_bench.project.root / name).unlink(missing_ok=True)
    return shared_bench


def test_codes_and_their_floats_match(bench):
    for scores in (bench.codes, bench.encoding.decode(bench.codes)[:, 0]):
        result = bench.archive(scores=scores, artifact_sha256=bench.fingerprint).result("device")
        assert (result["outcome"], result["samples"]) == ("passed", 16)
        assert (result["metrics"]["mismatches"], result["metrics"]["max_lsb"]) == (0, 0)
        assert (result["compared"], result["cached"]) == (["emulator", "board"], False)


def test_one_step_fails_unless_it_is_budgeted(bench):
    codes, budget = bench.codes.astype(int), "thresholds: {device: {max_lsb: 1}}"
    codes[15, 0, 1] += 1
    run = bench.archive(scores=codes)
    assert run.codes("device") == {"bit-mismatch"}
    assert run.result("device")["metrics"]["mismatches"] == 1
    assert bench.archive(budget, scores=codes).status == 0
    real = bench.encoding.decode(codes + 0.1 * (codes != bench.codes))
    assert bench.archive(budget, scores=real).result("device")["metrics"]["max_lsb"] == 2


def test_floats_off_the_grid_are_not_rounded_into_agreement(bench):
    run = bench.archive(scores=bench.encoding.decode(bench.codes + 0.05))
    assert run.codes("device") == {"bit-mismatch"}
    assert run.result("device")["metrics"]["off_grid"] == bench.codes.size


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        (lambda c: {"scores": c[:5]}, "holds 5 sample(s), and 16 are wanted"),
        (lambda c: {"scores": np.tile(c, (4, 1, 1))}, "`evaluation` has only 60"),
        (lambda c: {}, "holds no outputs"),
        (lambda c: {"score": c}, "lacks the output 'scores'; it holds score"),
        (lambda c: {"scores": c, "logits": c}, "holds logits, which the emulator has neither"),
        (lambda c: {"scores": c[..., :2]}, "has the shapes [1, 3] (emulator) and [1, 2] (board)"),
        (lambda c: {"scores": c * np.nan}, "NaN"),
        (lambda c: {"scores": c.astype(str)}, "where numbers are expected"),
        (
            lambda c: {"scores": c, "artifact_sha256": "ab" * 32},
            "net.npu.yaml:4: board.npz is stale",
        ),
    ],
)
def test_a_faulty_recording_never_passes(bench, arrays, said):
    run = bench.archive("thresholds: {device: {max_lsb: 255}}", **arrays(bench.codes))
    assert run.outcomes() == {"device": "failed"}
    assert said in run.messages("device")


def test_a_folder_of_samples_in_any_format(bench):
    for index, codes in enumerate(bench.codes):
        (folder := bench.folder / f"Result_{index}").mkdir()
        if index % 3 == 0:
            np.save(folder / "scores.npy", codes)
        else:
            (codes if index % 3 == 1 else bench.encoding.decode(codes)).tofile(
                folder / "scores.raw"
            )
    (bench.folder / "artifact.sha256").write_text(f"{bench.fingerprint}  tflm.npub\n")
    assert bench.from_folder().outcomes() == {"device": "passed"}
    (bench.folder / "Result_1" / "scores.raw").write_bytes(b"12345")
    assert "has 5 bytes, where one sample takes 3 (int8)" in bench.from_folder().output


def test_a_folder_of_outputs(bench):
    np.save(bench.folder / "scores.npy", bench.codes[:4])
    result = bench.from_folder("stages: {device: {samples: 4}}").result("device")
    assert (result["outcome"], result["samples"]) == ("passed", 4)


@pytest.mark.parametrize("floats", [True, False])
def test_traces_name_the_first_layer_that_differs(bench, floats):
    def traces(wrong):
        layers = []
        for index, layer in enumerate(traced_layers(bench.program, bench.tensors[0])):
            codes, encoding = (layer.codes + (layer.node in wrong)).astype(np.int8), layer.encoding
            layers.append((50 - index, layer.name, codes, encoding.scale, encoding.zero_point))
        write_tidl(bench.folder, layers, floats=floats)
        return bench.from_folder().result("device")

    sound = traces([])
    assert (sound["outcome"], sound["samples"]) == ("passed", 1)
    assert sound["metrics"]["layers_compared"] == len(bench.program.layers())
    faulty = traces(["pool", "mean"])  # the outputs agree
    assert (faulty["outcome"], faulty["first_bad_layer"]) == ("failed", "pool")
    mismatch = faulty["mismatch"]
    assert (mismatch["operator"], mismatch["inputs_identical"]) == ("AveragePool", True)


@pytest.mark.parametrize("ending", ["npy", "bin", "raw"])
def test_outputs_beside_traces_are_compared_too(bench, ending):
    def beside_sound_traces(codes):
        path = bench.folder / f"scores.{ending}"
        np.save(path, codes) if ending == "npy" else codes.tofile(path)
        return bench.from_folder().result("device")

    layers = [
        (index, each.name, each.codes.astype(np.int8), *astuple(each.encoding)[:2])
        for index, each in enumerate(traced_layers(bench.program, bench.tensors[0]))
    ]
    write_tidl(bench.folder, layers)
    (bench.folder / "subgraph_0_tidl_net.bin").write_bytes(b"no tensor")
    sound = beside_sound_traces(bench.codes[0])
    assert (sound["outcome"], sound["metrics"]["layers_compared"]) == ("passed", len(layers))
    faulty = beside_sound_traces(bench.codes[0] ^ 1)
    assert (faulty["outcome"], faulty["metrics"]["mismatches"]) == ("failed", 3)


def test_a_live_board_is_run_every_time_and_the_emulator_once(bench):
    def emulations():
        return {p: p.stat().st_mtime_ns for p in bench.project.root.rglob("outputs.tensors")}

    assert bench.live().result("device")["metrics"]["mismatches"] == 0
    before = emulations()
    assert bench.live().outcomes() == {"device": "passed"}
    assert emulations() == before != {}
    assert (bench.project.root / "runs.txt").read_text().count("run") == 2


def test_repeats_expose_a_flaky_board_and_each_must_keep_the_budget(bench):
    run = bench.live(f"{REPLAY}; cp recorded/0/scores.npy recorded/1", repeats=2)
    assert run.codes("device") == {"nondeterministic", "bit-mismatch"}
    assert "disagree on 1 of 16 samples" in run.output


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ({"script": f'{REPLAY}; rm "$0"/outputs/15/*'}, "toolchain-error", "outputs/15 lacks"),
        ({"script": "true"}, "toolchain-error", "holds no outputs"),
        ({"script": f"{REPLAY}; echo no dongle; exit 3"}, "toolchain-error", "| no dongle"),
        ({"program": "./absent.sh"}, "toolchain-error", "cannot be started"),
    ],
)
def test_a_failing_command_fails_the_test(bench, options, code, said):
    run = bench.live(**options)
    assert run.codes("device") == {code}
    assert said in run.output


def test_a_command_that_hangs_is_a_timeout(bench):
    tried = []

    def run_for(seconds):
        tried.append(seconds)
        return bench.live("echo hanging; sleep 600", f"stages: {{device: {{timeout: {seconds}}}}}")

    run = stopped_in_its_hang(run_for, lambda run: "| hanging" in run.output)
    assert run.codes("device") == {"timeout"}
    assert f"more than {tried[-1]} s" in run.output


def test_nobody_else_can_have_a_board_while_it_runs(bench):
    lock = board_lock(Board(command=["another"], name=str(bench.folder)))
    try_it = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    run = bench.live(f"{sys.executable} -c '{try_it}' {lock.lock_file}")
    assert "BlockingIOError" in run.output
    with lock.acquire(blocking=False):
        assert lock.is_locked


def test_a_budget_in_steps_does_not_excuse_an_output_that_has_none(project):
    project.add_case(
        "device: [{dumps: board.npz}]\nstages: {device: {samples: 2}}\n"
        "thresholds: {device: {max_lsb: 255}}"
    )
    model = tiny_model.classifier()
    model.graph.node.append(onnx.helper.make_node("Atan", ["scores"], ["angle"], "atan"))
    model.graph.output.append(onnx.helper.make_tensor_value_info("angle", 1, [1, 3]))
    onnx.save(model, project.root / "model.onnx")
    np.savez(project.root / "board.npz", scores=np.zeros((2, 3), int), angle=np.ones((2, 3)))
    run = project.run_cells("tflm", stages=["device"])
    assert run.outcomes() == {"device": "failed"}
    assert "of output 'angle' differ, and it has no integer codes" in run.output


def test_through_pytest_an_emulator_that_stops_early_fails_the_stage(project):
    project.use_stand_ins().add_case("""
        variants:
          sound: {}
          short: {options: {faulty: {fault: stops-early, stage: compile}}}
    """)
    board = {"command": [sys.executable, str(STAND_IN)], "repeats": 1}
    project.write("npu.yaml", json.dumps({"devices": {"tflm": board}}))
    run = project.pytest("--npu-target=tflm", "--npu-toolchain=faulty", "--npu-device", "-kdevice")
    assert run.outcomes(variant="sound") == {"device": "passed"}, run.output
    assert "the toolchain gave no result for" in run.messages("device", variant="short")
