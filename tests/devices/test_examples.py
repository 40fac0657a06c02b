"""The example commands, against stand-ins. Nothing here reaches a board or a network."""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace as Thing

import numpy as np
import pytest

from pytest_npu.config.project import Board
from pytest_npu.devices.board import run_board, write_request
from pytest_npu.devices.comparison import matched
from pytest_npu.devices.recording import Recording
from pytest_npu.errors import FindingError
from pytest_npu.tensors import InputSpec, Traced

EXAMPLES = Path(__file__).parents[2] / "examples" / "boards"
IMAGE = np.arange(30, dtype=np.float32).reshape(1, 3, 2, 5)
OUTPUTS = [Traced("/head/out:0", IMAGE)]
STAND_IN_SSH = '#!/bin/sh\nshift 3\nexec sh -c "$1"\n'
STAND_IN_RUNTIME = """
import os
class SessionOptions:
    def add_session_config_entry(self, key, value): pass
class GraphOptimizationLevel: ORT_DISABLE_ALL = 0
class InferenceSession:
    def __init__(self, path, sess_options, providers, provider_options):
        assert os.path.exists(path) and os.path.isdir(provider_options[0]["artifacts_folder"])
        print("chatter on stdout")
    def get_providers(self): return [os.environ["PROVIDER"]]
    def run(self, names, inputs): return [inputs["in:0"] * 2]
"""


def request_folder(tmp_path, target, image=IMAGE, outputs=OUTPUTS):
    (tmp_path / "artifacts").mkdir()
    (tmp_path / "artifacts" / "model.onnx").write_text("a model")
    folder, ports = tmp_path / "a request", [InputSpec("in:0", image.shape, "float32")]
    about = {"target": target}
    write_request(folder, about, tmp_path / "artifacts", ports, [{"in:0": image}], outputs)
    return folder


def returned(folder):
    (frame,) = Recording(folder).frames(1)
    return matched(frame, OUTPUTS)[0]["/head/out:0"].values


def test_the_ti_example(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN_RUNTIME)
    (stand_in := tmp_path / "stand-in-for-ssh").write_text(STAND_IN_SSH)
    stand_in.chmod(0o755)
    folder = request_folder(tmp_path, "tda4vm")
    (folder / "artifact/artifacts/allowedNode.txt").touch()

    def run(provider):
        env = {"SSH": str(stand_in), "BOARD": "stand-in", "PROVIDER": provider}
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env["PYTHONPATH"] = str(tmp_path)
        board = Board(command=[str(EXAMPLES / "tidl_ssh.sh")], env=env)
        run_board(board, tmp_path, folder, 1, tmp_path / "kept")

    run("TIDLExecutionProvider")
    assert np.array_equal(returned(tmp_path / "kept"), IMAGE * 2)
    with pytest.raises(FindingError, match="status 1"):
        run("CPUExecutionProvider")


def run_kneron_example(monkeypatch, folder, product, outputs, shape_npu=IMAGE.shape):
    """Against a stand-in for `kp`, after the Python API reference of PLUS 3.1. Returns the jobs.

    A result has no name, as in kp_inference.c of PLUS 3.1.1 on the KL520, KL630 and KL720.
    """
    sent, results = [], list(outputs.values())
    numbers = Thing(quantized_fixed_point_descriptor_list=[Thing(scale=Thing(value=1), radix=1)])
    node = Thing(
        name="in:0",
        data_layout=Thing(name="KP_MODEL_TENSOR_DATA_LAYOUT_4W4C8B"),
        tensor_shape_info=Thing(v1=Thing(shape_npu=list(shape_npu))),
        quantization_parameters=Thing(v1=numbers),
    )
    model = Thing(id=1, input_nodes=[node], output_nodes=[Thing(name=name) for name in outputs])
    stand_in = Thing(
        core=Thing(
            scan_devices=lambda: Thing(
                device_descriptor_list=[Thing(usb_port_id=7, product_id=product)]
            ),
            connect_devices=lambda usb_port_ids: usb_port_ids,
            set_timeout=lambda device_group, milliseconds: None,
            load_model_from_file=lambda device_group, file_path: Thing(models=[model]),
            disconnect_devices=lambda device_group: None,
        ),
        inference=Thing(
            generic_data_inference_send=lambda group, job: sent.append(job),
            generic_data_inference_receive=lambda group: Thing(
                header=Thing(num_output_node=len(results))
            ),
            generic_inference_retrieve_float_node=lambda index, *_: Thing(
                name="", ndarray=results[index]
            ),
        ),
        GenericDataInferenceDescriptor=Thing,
        GenericInputNodeData=Thing,
        ChannelOrdering=Thing(KP_CHANNEL_ORDERING_CHW=1),
    )
    (folder / "outputs" / "0").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "kp", stand_in)
    monkeypatch.setattr(sys, "argv", ["kneron_plus.py", str(folder)])
    runpy.run_path(str(EXAMPLES / "kneron_plus.py"), run_name="__main__")
    return sent


@pytest.mark.parametrize(("target", "product", "row"), [("kl720", 0x720, 8), ("kl520", 0x100, 16)])
@pytest.mark.parametrize("name", ["/head/out:0", ""])
def test_the_kneron_example(tmp_path, monkeypatch, target, product, row, name):
    folder = request_folder(tmp_path, target)
    (job,) = run_kneron_example(monkeypatch, folder, product, {name: -IMAGE})
    pixels = np.frombuffer(job.input_node_data_list[0].buffer, np.int8).reshape(2, row, 4)
    assert np.array_equal(pixels[:, :5, :3], 2 * IMAGE[0].transpose(1, 2, 0))
    assert not pixels[:, 5:].any() and not pixels[..., 3].any()
    assert np.array_equal(returned(folder / "outputs"), -IMAGE)


def test_the_kneron_example_files_outputs_by_the_names_in_the_nef(tmp_path, monkeypatch):
    folder = request_folder(tmp_path, "kl720", outputs=[Traced("a", IMAGE), Traced("b", IMAGE)])
    run_kneron_example(monkeypatch, folder, 0x720, {"b": -IMAGE, "a": IMAGE})
    assert np.array_equal(np.load(folder / "outputs/0/a.npy"), IMAGE)
    assert np.array_equal(np.load(folder / "outputs/0/b.npy"), -IMAGE)


def test_the_kneron_example_transposes_for_a_channels_last_source(tmp_path, monkeypatch):
    last = IMAGE.transpose(0, 2, 3, 1)
    folder = request_folder(tmp_path, "kl720", last, [Traced("/head/out:0", last)])
    (job,) = run_kneron_example(monkeypatch, folder, 0x720, {"/head/out:0": IMAGE})
    pixels = np.frombuffer(job.input_node_data_list[0].buffer, np.int8).reshape(2, 8, 4)
    assert np.array_equal(pixels[:, :5, :3], 2 * last[0])
    assert np.array_equal(np.load(next(folder.glob("outputs/0/*"))), last)


@pytest.mark.parametrize(
    ("name", "shape_npu", "words"),
    [("/head/out:0", (1, 3, 4, 5), "the NEF takes"), ("other", IMAGE.shape, "the NEF has")],
)
def test_the_kneron_example_refuses_another_model(tmp_path, monkeypatch, name, shape_npu, words):
    folder = request_folder(tmp_path, "kl720")
    with pytest.raises(SystemExit, match=words):
        run_kneron_example(monkeypatch, folder, 0x720, {name: IMAGE}, shape_npu)
