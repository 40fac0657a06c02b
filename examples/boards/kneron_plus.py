#!/usr/bin/env python3
"""A board command for a KL520, KL630 or KL720 dongle, through Kneron PLUS 3.

NOT RUN ON HARDWARE: it follows Kneron's documents, and is tested against a stand-in for `kp`.
It takes 8-bit image inputs, NCHW or NHWC. docs/devices.md describes the protocol.

devices:
  kl630:
    command: [/opt/plus/bin/python, boards/kneron_plus.py]
    env: {SCPU_FIRMWARE: firmware/KL630/kp_firmware.tar}   # and NCPU_FIRMWARE on a KL520
"""

import json
import os
import sys
from pathlib import Path

import kp
import numpy as np

PRODUCTS = {"kl520": 0x100, "kl630": 0x630, "kl720": 0x720}
ALIGNMENTS = {"4W4C8B": (4, 4), "1W16C8B": (1, 16), "16W1C8B": (16, 1)}  # of width and channels


def is_channels_last(shape, node):
    """A NEF takes NCHW, while the samples of a .tflite model are NHWC. Other shapes are refused."""
    wanted = list(node.tensor_shape_info.v1.shape_npu)
    if shape == wanted:
        return False
    if len(shape) == 4 and [shape[axis] for axis in (0, 3, 1, 2)] == wanted:
        return True
    sys.exit(f"error: an input has the shape {shape}, but the NEF takes {wanted}")


def in_nef_order(ports, nodes):
    """The request's inputs or outputs, by the NEF's names. Without names, by position."""
    by_name = {port["name"]: port for port in ports}
    names = [node.name for node in nodes]
    if len(nodes) != len(ports) or (any(names) and set(names) != set(by_name)):
        sys.exit(f"error: the request has {list(by_name)}, but the NEF has {names}")
    return [by_name[name] for name in names] if any(names) else ports


def packed(real, node, target):
    """One input, as the NPU reads it."""
    if is_channels_last(list(real.shape), node):
        real = real.transpose(0, 3, 1, 2)
    layout = node.data_layout.name.rpartition("_")[2]
    numbers = node.quantization_parameters.v1.quantized_fixed_point_descriptor_list
    if layout not in ALIGNMENTS or real.ndim != 4 or len(numbers) != 1:
        sys.exit(f"error: this example cannot pack an input of {real.shape} as {layout}")
    gain = numbers[0].scale.value * 2.0 ** numbers[0].radix
    codes = np.clip(np.rint(real[0] * gain), -128, 127).astype(np.int8)
    columns, block = ALIGNMENTS[layout]
    columns = 16 if target == "kl520" else columns
    channels, height, width = codes.shape
    codes = np.pad(codes, [(0, -channels % block), (0, 0), (0, -width % columns)])
    blocks = codes.reshape(-1, block, height, codes.shape[2])
    return blocks.transpose((2, 0, 3, 1) if target == "kl520" else (0, 2, 3, 1)).tobytes()


def connect(target):
    if target not in PRODUCTS:
        sys.exit(f"error: this example does not serve {target}")
    devices = kp.core.scan_devices().device_descriptor_list
    ports = [device.usb_port_id for device in devices if device.product_id == PRODUCTS[target]]
    if not ports:
        sys.exit(f"error: no {target} is plugged in")
    return kp.core.connect_devices(usb_port_ids=ports[:1])


def run(group, folder, request):
    kp.core.set_timeout(device_group=group, milliseconds=30_000)
    if "SCPU_FIRMWARE" in os.environ:
        kp.core.load_firmware_from_file(
            device_group=group,
            scpu_fw_path=os.environ["SCPU_FIRMWARE"],
            ncpu_fw_path=os.environ.get("NCPU_FIRMWARE", ""),
        )
    nef = str(folder / request["artifact"])
    model = kp.core.load_model_from_file(device_group=group, file_path=nef).models[0]
    input_ports = in_nef_order(request["inputs"], model.input_nodes)
    output_ports = in_nef_order(request["outputs"], model.output_nodes)  # results have no names
    channels_last = is_channels_last(input_ports[0]["shape"], model.input_nodes[0])
    for sample in range(request["samples"]):
        inputs = [np.load(folder / "inputs" / str(sample) / p["file"]) for p in input_ports]
        job = kp.GenericDataInferenceDescriptor(
            model_id=model.id,
            inference_number=sample,
            input_node_data_list=[
                kp.GenericInputNodeData(buffer=packed(real, node, request["target"]))
                for real, node in zip(inputs, model.input_nodes)
            ],
        )
        kp.inference.generic_data_inference_send(group, job)
        result = kp.inference.generic_data_inference_receive(group)
        for index, port in enumerate(output_ports):
            real = kp.inference.generic_inference_retrieve_float_node(
                index, result, kp.ChannelOrdering.KP_CHANNEL_ORDERING_CHW
            ).ndarray
            if channels_last and real.ndim == 4:
                moved = real.transpose(0, 2, 3, 1)
                real = moved if list(moved.shape) == port["shape"] else real
            np.save(folder / "outputs" / str(sample) / port["file"], real)


def main():
    folder = Path(sys.argv[1])
    request = json.loads((folder / "request.json").read_text())
    group = connect(request["target"])
    try:
        run(group, folder, request)
    finally:
        kp.core.disconnect_devices(device_group=group)


if __name__ == "__main__":
    main()
