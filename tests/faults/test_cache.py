"""The cache gives what a cold run would give, whatever happens to it or to the inputs."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.dataset import Dataset, Sample
from pytest_npu.pipeline.jobs.sharing import shared_samples, shared_tensors
from pytest_npu.pipeline.session import Session
from pytest_npu.tensors import InputSpec
from pytest_npu.toolchains.builtin import Builtin
from tests import tiny_model
from tests.faults.sabotage import PASSED, figures, sabotage
from tests.project import Project

FILES = {
    "net.npu.yaml": """\
        model: model.onnx
        preprocess: hook.py:prepare
        calibration: calibration
        evaluation: {data: images, labels: labels.txt}
        quantization: {range_method: percentile, percentile: 99.9}
        """,
    "hook.py": """\
        import constants

        def prepare(image):
            return image.transpose(2, 0, 1) / constants.FULL + 0.0
        """,
    "constants.py": "FULL = 255",
    "labels.txt": "".join(f"{index}.png {index % 3}\n" for index in range(6)),
    "npu.yaml": "profiles: [own.yaml]",
    "own.yaml": "extends: kl630\ndescription: ours\ndocumented: {weight_bits: [8]}",
}


def quantize(project):
    result = project.run_cells("own", stages=["quantize"]).result("quantize")
    assert result["samples"] == 6, result["findings"]
    return result


def draw(path, seed):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype="u1")).save(
        path
    )


@pytest.fixture(scope="module")
def warm(shared_project):
    root = shared_project.root
    for name, text in FILES.items():
        shared_project.write(name, text)
    for index in range(6):
        draw(root / f"images/{index}.png", index)
        draw(root / f"calibration/{index}.png", 10 + index)
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 200}
    onnx.save(tiny_model.classifier(), root / "model.onnx", **apart)
    assert not quantize(shared_project)["cached"]
    return root


@pytest.fixture
def moved(warm, tmp_path):
    project = Project(tmp_path / "deeper/checkout")
    shutil.copytree(warm, project.root, dirs_exist_ok=True)
    return project


def replacing(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new, 1))


def change_a_weight(path):
    model = onnx.load(path, load_external_data=False)
    weight = next(t for t in model.graph.initializer if t.raw_data and t.data_type == t.FLOAT)
    weight.raw_data = bytes([weight.raw_data[0] ^ 1]) + weight.raw_data[1:]
    path.write_bytes(model.SerializeToString())


def flip_a_bit(path, at=0):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


CHANGES = {
    "model.onnx": change_a_weight,
    "weights": flip_a_bit,
    "images/3.png": lambda path: draw(path, 99),
    "calibration/3.png": lambda path: draw(path, 99),
    "labels.txt": replacing("0.png 0", "0.png 1"),
    "hook.py": replacing("0.0", "0.1"),
    "constants.py": replacing("255", "254"),
    "net.npu.yaml": replacing("99.9", "90.0"),
    "own.yaml": replacing("8", "4"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_input_misses_even_with_its_old_date(moved, name):
    before = (path := moved.root / name).stat()
    CHANGES[name](path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not quantize(moved)["cached"]


def test_another_version_of_the_toolchain_misses(moved, monkeypatch):
    monkeypatch.setattr(Builtin, "fingerprint", lambda *_: {"version": "99"})
    assert not quantize(moved)["cached"]


def test_a_moved_and_touched_checkout_hits_and_never_names_its_old_place(warm, moved):
    for path in moved.root.rglob("*"):
        os.utime(path, (1e9, 1e9))
    result = quantize(moved)
    assert result["cached"]
    assert str(warm) not in json.dumps(result)


def test_samples_names_are_cached_so_they_go_from_the_cases_folder(tmp_path):
    project = Project(tmp_path / "old")
    project.add_case()
    spec = Evaluation(data="../old/test.npz#x")
    port = InputSpec("x", (1, 3, 8, 8), "float32")
    (sample,) = Dataset(spec, "evaluation", project.root, tmp_path).samples([port], None, 1)
    assert sample.name == "sample 0 of test.npz#x"


def test_a_model_that_changes_during_a_run_does_not_poison_the_cache(project):
    sabotage(project, "os.rename('model.onnx', 'old.onnx'); os.rename('new.onnx', 'model.onnx')")
    onnx.save(tiny_model.classifier(seed=5), project.root / "new.onnx")
    run = project.run_cells("630", stages=["convert", "quantize"])
    for stage in ("convert", "quantize"):
        assert "model.onnx changed during the run" in run.messages(stage)
    (project.root / "old.onnx").rename(project.root / "model.onnx")
    run = project.run_cells("630")
    assert run.outcomes() == PASSED
    assert not any(result["cached"] for result in run.results)


def test_a_file_that_is_touched_during_a_run_fails_nothing(project):
    sabotage(project, "os.utime('model.onnx'); os.utime('test.npz')")
    assert project.run_cells("630", stages=["convert"]).outcomes() == {"convert": "passed"}


def test_a_damaged_entry_is_made_again(project):
    def cut(path):
        os.truncate(path, path.stat().st_size // 2)

    def flip(path):
        flip_a_bit(path, -8)

    def flatter(path):
        path.write_text(path.read_text().replace('"sqnr_db":', '"sqnr_db":1'))

    project.add_case()
    truth = figures(project.run_cells("630", stages=["compile"]))
    for damage, of_manifests in [(cut, True), (flatter, True), (cut, False), (flip, False)]:
        files = (p for p in project.root.glob(".npu_cache/entries/**/*") if p.is_file())
        whole = {p: p.read_bytes() for p in files if (p.name == "manifest.json") == of_manifests}
        for path in filter(whole.get, whole):
            damage(path)
        damaged = {p: p.read_bytes() for p in whole if p.read_bytes() != whole[p]}
        assert figures(project.run_cells("630", stages=["compile"])) == truth
        assert damaged and not any(p.read_bytes() == bad for p, bad in damaged.items())


def test_damage_to_a_runs_shared_files_changes_no_sample(tmp_path):
    def decode(count):
        return (Sample(str(n), {"x": np.full(3, n)}, None) for n in range(2)[:count])

    def samples(path):
        return [(s.name, s.inputs["x"].tolist()) for s in shared_samples(path, None, decode)]

    def tensors(path):
        return shared_tensors(path, lambda: {"x": np.arange(9)})["x"].tolist()

    rng = random.Random(0)
    for read in (samples, tensors):
        truth = read(path := tmp_path / read.__name__)
        whole = path.read_bytes()
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            assert read(path) == truth
        for _ in range(30):
            path.write_bytes(whole)
            flip_a_bit(path, rng.randrange(len(whole)))
            assert read(path) == truth


def test_two_runs_at_once_share_a_cache_and_measure_nothing_twice(tmp_path):
    def run(name):
        case = Project(tmp_path / name).add_case()
        with Session(case.parent, targets=["630"], cache_dir=tmp_path / "cache") as session:
            (cell,) = session.cells(case)
            return [session.run(cell, stage) for stage in cell.stages]

    with ThreadPoolExecutor(2) as pool:
        for one, other in zip(*pool.map(run, "ab"), strict=True):
            assert (one.outcome, one.metrics) == ("passed", other.metrics)
            assert one.cached != other.cached
    assert not any(tmp_path.glob("cache/runs/*"))
