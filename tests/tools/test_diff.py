import argparse
import json
from contextlib import chdir

import numpy as np
import onnx
import pytest

from pytest_npu.cli import diff as command
from pytest_npu.errors import InputError
from pytest_npu.models.files import open_model
from pytest_npu.models.runtime import OrtSession
from pytest_npu.results import Result, Results, Run
from pytest_npu.tools.diff.layers import compare_dumps
from tests import tiny_model
from tests.dumps.writing import write_tidl

ORDER = ["image", "c", "d", "e", "scores"]
CODES = np.random.default_rng(0).integers(-100, 100, (1, 6, 4, 4)).astype(np.int8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    onnx.save(tiny_model.classifier(), path)
    return path


@pytest.fixture(scope="module")
def graph(model):
    return open_model(model, {}, None).graph()


@pytest.fixture
def diff(tmp_path, capsys):
    def run(*words):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        with chdir(tmp_path):
            status = command.run(parser.parse_args([*map(str, words), "--json", "out.json"]))
        return status, capsys.readouterr().out, json.loads((tmp_path / "out.json").read_text())

    return run


def codes(*wrong):
    return {name: CODES + (name in wrong) for name in ORDER}


def npy_folder(folder, tensors):
    folder.mkdir(parents=True)
    for name, array in tensors.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def kneron_folder(folder, tensors):
    inner = folder / "in_000000.txt" / "mode_720_piano"
    inner.mkdir(parents=True)
    for name, array in tensors.items():
        np.savetxt(inner / f"layer_output_{name}_fx.txt", array.ravel(), "%d")
        np.savetxt(inner / f"layer_output_{name}_fl.txt", array.ravel() / 7.3, "%f")
    return folder


def tidl_folder(folder, tensors, **options):
    layers = [(9 - i, name, array, 0.5, 0) for i, (name, array) in enumerate(tensors.items())]
    return write_tidl(folder, layers, **options)


def decoded_folder(folder, tensors):
    return npy_folder(folder, {name: array * np.float32(0.37) for name, array in tensors.items()})


def test_an_emulator_against_a_board(tmp_path, diff, model):
    tidl_folder(tmp_path / "host", codes())
    tidl_folder(tmp_path / "board", codes("d", "e"), floats=False, info=None, prefix="tidl_trace")
    status, text, found = diff("host", "board", "--model", model)
    assert (status, found["first_bad_layer"], found["mode"]) == (1, "pool", "exact")
    assert "pool (AveragePool, kernel_shape [2, 2], strides [2, 2])" in text
    assert "its inputs were identical" in text
    assert diff("board", "host")[2]["first_bad_layer"] == "d"
    assert diff("host", "host")[0] == 0


@pytest.mark.parametrize("write", [npy_folder, kneron_folder, decoded_folder])
def test_the_model_gives_the_order_that_files_lack(tmp_path, graph, write):
    a, b = write(tmp_path / "a", codes()), write(tmp_path / "b", codes(*ORDER))
    found = compare_dumps(a, b, graph)
    assert (found.first_bad_layer, found.mismatch.max_lsb, found.notes) == ("image", 1, [])
    assert "order is unknown" in compare_dumps(a, b, None).notes[0]


def test_an_rknn_snapshot_has_its_own_order(tmp_path):
    tensors = {"_z_Out_0": CODES * 0.5, "a": CODES * 0.5}
    npy_folder(tmp_path / "golden" / "npy", tensors)
    npy_folder(tmp_path / "simulator" / "npy", {name: -each for name, each in tensors.items()})
    (tmp_path / "error_analysis.txt").write_text("[Conv] /z/Out:0   0.9 | 1\n[Relu] a   0.9 | 1\n")
    found = compare_dumps(tmp_path / "golden", tmp_path / "simulator", None)
    assert (found.first_bad_layer, found.order) == ("_z_Out_0", "error_analysis.txt")


def test_layers_on_one_side_are_a_difference(tmp_path, diff):
    np.savez(tmp_path / "a.npz", **{"/x/y:0": CODES, "mine": CODES})
    npy_folder(tmp_path / "b", {"_x_y_0": CODES, "yours": CODES})
    status, text, found = diff("a.npz", "b")
    assert (status, found["only_in_a"], found["only_in_b"]) == (1, ["mine"], ["yours"])
    assert "only in B: yours" in text
    assert text.startswith("different: one side lacks 2 tensor(s)")


@pytest.mark.parametrize(
    ("kept", "missing"),
    [(["scores"], []), (ORDER[:-1], ["scores"]), (["image", "d"], ["e", "scores"])],
)
def test_with_a_model_only_covered_inner_layers_may_be_left_out(tmp_path, graph, kept, missing):
    whole = npy_folder(tmp_path / "a", codes() | {"the tool's own": CODES})
    part = npy_folder(tmp_path / "b", dict.fromkeys(kept, CODES))
    for a, b in (whole, part), (part, whole):
        result = compare_dumps(a, b, graph)
        assert (result.same, result.missing) == (not missing, missing)


@pytest.mark.parametrize("other", [CODES.view(np.uint8), CODES[..., :2], CODES.reshape(1, 4, 6, 4)])
def test_other_signs_and_shapes_are_not_the_same(tmp_path, diff, other):
    np.savez(tmp_path / "a.npz", x=CODES)
    np.savez(tmp_path / "b.npz", x=other)
    assert diff("a.npz", "b.npz")[0] == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["a.npz", "other.npz"], "no layer is in both: a.npz has x, and other.npz has y"),
        (["a.npz", "real.npz"], "integers with no scale in A"),
        (["empty.npz", "empty.npz"], "the layers that are in both hold no values: x"),
        (["a.npz", "absent"], "absent does not exist"),
        (["a.npz", "."], "holds no .npy files"),
        (["a.npz", "bad.npz"], "bad.npz"),
        (["a.npz", "a.npz", "--model", "bad.npz"], "model bad.npz"),
        (["a.npz", "bad.json"], "one is a results file"),
        (["bad.json", "bad.json"], "bad.json: is not a results file"),
    ],
)
def test_bad_input(tmp_path, diff, words, said):
    np.savez(tmp_path / "a.npz", x=CODES)
    np.savez(tmp_path / "other.npz", y=CODES)
    np.savez(tmp_path / "empty.npz", x=CODES[:0])
    np.savez(tmp_path / "real.npz", x=CODES / 3)
    (tmp_path / "bad.npz").write_bytes(b"PK\x03\x04 cut")
    (tmp_path / "bad.json").write_text("{}")
    with pytest.raises(InputError, match=said):
        diff(*words)


def run_layers(graph, after):
    tensors, kept = {"image": tiny_model.samples(1, 3)[0]}, {}
    tensors["image"] = kept["image"] = after("image", tensors["image"])
    for node in graph.nodes:
        tensors |= OrtSession(graph.part([node], node.output).to_model()).run(tensors)
        if (name := node.output[0]) in ORDER:
            tensors[name] = kept[name] = after(name, tensors[name])
    return kept


@pytest.mark.parametrize("quantized", [True, False])
@pytest.mark.parametrize(("tensor", "node"), [("c", "conv"), ("d", "pool"), ("e", "mean")])
def test_the_cause_of_a_loss_is_named_and_not_its_victims(tmp_path, graph, tensor, node, quantized):
    def faulty(name, value):
        step = np.abs(value).max() / 127
        value = np.minimum(value, value.max() / 3) if name == tensor else value
        return np.rint(value / step) * step if quantized else value

    a, b = tmp_path / "float.npz", tmp_path / "faulty.npz"
    np.savez(a, **run_layers(graph, lambda name, value: value))
    np.savez(b, **run_layers(graph, faulty))
    found = compare_dumps(a, b, graph)
    assert found.first_bad_layer == node == compare_dumps(b, a, graph).first_bad_layer
    if quantized:
        victim = found.layers[-1]
        assert victim.sqnr_db < 10 and victim.own_sqnr_db > 35
    assert compare_dumps(a, b, None).first_bad_layer == tensor


def write_results(path, version="9.0", **variants):
    results = [
        Result(
            id=f"net::{variant}::{stage}",
            case="net",
            target="tda4vm",
            variant=variant,
            toolchain="tidl",
            stage=stage,
            outcome="passed",
            options={"bits": 8, "advanced": {"level": level}},
            metrics={"sqnr_db": 10.0 * level} if stage == "quantize" else {},
            toolchain_version=version,
        )
        for variant, level in variants.items()
        for stage in ("quantize", "compile")
    ]
    run = Run(complete=True, planned=[], deselected=[])
    path.write_text(Results(run=run, results=results).model_dump_json())


def changes(found):
    return [(each["name"], each["a"], each["b"]) for each in found["differences"]]


def test_two_variants_of_one_run(tmp_path, diff):
    write_results(tmp_path / "r.json", ort=1, importer=2)
    status, text, found = diff("r.json#ort", "r.json#importer")
    assert status == 1
    assert changes(found) == [("options.advanced.level", 1, 2), ("metrics.sqnr_db", 10, 20)]
    assert "options.advanced.level" in text
    with pytest.raises(InputError, match="did you mean 'importer'"):
        diff("r.json#ort", "r.json#importr")
    with pytest.raises(InputError, match="choose between"):
        diff("r.json#ort", "r.json")


def test_two_runs(tmp_path, diff):
    write_results(tmp_path / "a.json", ort=1, importer=2)
    write_results(tmp_path / "b.json", "9.1", ort=1)
    write_results(tmp_path / "c.json", other=1)
    status, _, found = diff("a.json", "b.json")
    assert (status, changes(found)) == (1, [("toolchain_version", "9.0", "9.1")])
    assert found["only_in_a"] == ["net::importer::quantize", "net::importer::compile"]
    assert diff("a.json", "a.json")[0] == 0
    with pytest.raises(InputError, match="no test is in both"):
        diff("a.json", "c.json")
