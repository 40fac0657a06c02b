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


def request_folder(tmp_path, target):
    (tmp_path / "artifacts").mkdir()
    (tmp_path / "artifacts" / "model.onnx").write_text("a model")
    folder, ports = tmp_path / "a request", [InputSpec("in:0", IMAGE.shape, "float32")]
    about = {"target": target}
    write_request(folder, about, tmp_path / "artifacts", ports, [{"in:0": IMAGE}], OUTPUTS)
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


@pytest.mark.parametrize(("target", "product", "row"), [("kl720", 0x720, 8), ("kl520", 0x100, 16)])
def test_the_kneron_example(tmp_path, monkeypatch, target, product, row):
    sent = []
    numbers = Thing(quantized_fixed_point_descriptor_list=[Thing(scale=Thing(value=1), radix=1)])
    node = Thing(
        data_layout=Thing(name="KP_MODEL_TENSOR_DATA_LAYOUT_4W4C8B"),
        quantization_parameters=Thing(v1=numbers),
    )
    stand_in = Thing(
        core=Thing(
            scan_devices=lambda: Thing(
                device_descriptor_list=[Thing(usb_port_id=7, product_id=product)]
            ),
            connect_devices=lambda usb_port_ids: usb_port_ids,
            set_timeout=lambda device_group, milliseconds: None,
            load_model_from_file=lambda device_group, file_path: Thing(
                models=[Thing(id=1, input_nodes=[node])]
            ),
            disconnect_devices=lambda device_group: None,
        ),
        inference=Thing(
            generic_data_inference_send=lambda group, job: sent.append(job),
            generic_data_inference_receive=lambda group: Thing(header=Thing(num_output_node=1)),
            generic_inference_retrieve_float_node=lambda *_: Thing(name="", ndarray=-IMAGE),
        ),
        GenericDataInferenceDescriptor=Thing,
        GenericInputNodeData=Thing,
        ChannelOrdering=Thing(KP_CHANNEL_ORDERING_CHW=1),
    )
    folder = request_folder(tmp_path, target)
    (folder / "outputs" / "0").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "kp", stand_in)
    monkeypatch.setattr(sys, "argv", ["kneron_plus.py", str(folder)])
    runpy.run_path(str(EXAMPLES / "kneron_plus.py"), run_name="__main__")

    pixels = np.frombuffer(sent[0].input_node_data_list[0].buffer, np.int8).reshape(2, row, 4)
    assert np.array_equal(pixels[:, :5, :3], 2 * IMAGE[0].transpose(1, 2, 0))
    assert not pixels[:, 5:].any() and not pixels[..., 3].any()
    assert np.array_equal(returned(folder / "outputs"), -IMAGE)
