"""tidl_model_import.out and PC_dsp_test_dl_algo.out."""

import re
import sys
from pathlib import Path

from tidl_stand_in.installation import LINES, Installation, abort, check_shell_paths, fail

TYPES = {"0": "u1", "1": "i1", "2": "u2", "3": "i2", "5": "i4", "6": "f4"}


def read_config(path):
    """Skips `key=value` silently, and all that follows a comment after a number.

    [SDK arm-tidl/rt/test/src/configparser.c]. With no file, the status is 0
    [IMP tidl_import_main.cpp].
    """
    if not Path(path).is_file():
        print(f"Could not open {path}")
        sys.exit(0)
    config = {}
    for line in Path(path).read_text().splitlines():
        words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line.partition("#")[0])]
        if words[1:2] == ["="]:
            config[words[0]] = " ".join(words[2:])
        if re.search(r"\d\s+#", line):
            break
    return config


def read_frames(config, inputs, count):
    """[SDK arm-tidl/rt/test/src/tidl_tb_utils.c]"""
    import numpy as np

    frames = []
    with Path(config["inData"]).open("rb") as file:
        for _ in range(count):
            frames.append({})
            for name, shape, raw, dtype in inputs:
                size = int(np.prod(shape)) * np.dtype(raw).itemsize
                data = file.read(size)
                if len(data) < size:
                    print("Warning :: the file is too short to fill the input tensor")
                values = np.frombuffer(data.ljust(size, b"\0"), raw)
                frames[-1][name] = values.reshape(shape).astype(dtype)
    return frames


def importer(arguments):
    """[IMP tidl_import_config.cpp, tidl_import_core.cpp]"""
    config = read_config(arguments[0])
    tools = Installation("import", config)
    tools.strike()
    if tools.has("no-artifact"):
        return
    paths = ("tidlStatsTool", "perfSimTool", "outputNetFile", "inData")
    check_shell_paths(*(config[key] for key in paths))
    if not Path(config["perfSimConfig"]).is_file() or not Path(config["perfSimTool"]).is_file():
        print("Skipping Performance Simulation")
    if config.get("modelType") not in ("2", "onnx") or config.get("inFileFormat") != "1":
        fail("the stand-in reads only ONNX models and raw frames")
    from tidl_stand_in import network, protos

    model = protos.load(config["inputNetFile"])
    # [IMP tidl_onnxImport.cpp] It warns of "undefined behavior"; the stand-in fails.
    # [TOOLS docs/supported_ops_rts_versions.md] has the limit before 9.1.
    newest = 18 if tools.release >= (9, 1) else 11
    if protos.opset(model) > newest:
        fail(f"TIDL-RT only supports operators upto OPSET {newest}")
    if network.is_quantized(model) and tools.release < (9, 1):
        abort()
    for node in model.graph.node:
        if node.op_type in network.UNSUPPORTED:
            fail(f"This is NOT supported for {node.op_type} Operator")
    raw_types = config.get("rawDataInElementType", "").split() + ["0"] * len(model.graph.input)
    inputs = []
    for value, raw in zip(model.graph.input, raw_types):
        kind = value.type.tensor_type
        dtype = protos.DTYPES[kind.elem_type]
        inputs.append([value.name, [size.dim_value for size in kind.shape.dim], TYPES[raw], dtype])
    bits = int(config.get("numParamBits", 8))
    bits = max(16 if 8 < bits < 32 else bits, int(config.get("numFeatureBits", 8)))
    frames = []
    if Path(config["inData"]).is_file():
        frames = read_frames(config, inputs, int(config["numFrames"]))
    else:
        print(LINES["uncalibrated"])
    if config.get("preQuantizedModel") == "1" and network.has_all_ranges(model):
        bits = 32
    tools.calibrate(bits)
    built = network.build(
        model,
        range(len(model.graph.node)),
        frames,
        bits,
        clipping=int(config.get("calibrationOption", 0)) & 1,
        wide=config.get("outputFeature16bitNamesList", "").split(","),
    )
    built.header["inputs"] = inputs
    # An output's conversion layer takes its type from outElementType, whose default is -1.
    # [IMP tidl_import_common.cpp, tidl_import_core.cpp]
    converts_outputs = int(config.get("addDataConvertToNet", 0)) & 2
    typed = len(config.get("outElementType", "").split())
    built.header["untyped"] = bool(converts_outputs) and typed < len(built.header["outputs"])
    net = config["outputNetFile"]
    if bits < 32:  # [IMP tidl_import_core.cpp, tidl_import_quantize.cpp]
        for ending in ("stats_tool_out.bin", "LayerPerChannelMean.bin"):
            Path(net).with_name(f"{Path(arguments[0]).name}_{ending}").write_bytes(bytes(1000))
    built.save(net, config["outputParamsFile"] + "1.bin", f"{net}.layer_info.txt")
    print("**  ALL MODEL CHECK PASSED  **")


def test_bench(arguments):
    """Its status is 0 whatever happens. [SDK arm-tidl/rt/test/src/tidl_tb.c]"""
    assert arguments[0].startswith("s:")
    config = read_config(arguments[0][2:])
    tools = Installation("bench", config)
    tools.strike()
    if tools.has("no-artifact") or not Path(config["ioConfigFile"]).is_file():
        return
    from tidl_stand_in import network

    net = network.Network.load(config["netBinFile"])
    if net.header["untyped"]:  # [SDK ti_dl/algo/src/ref/tidl_dataConvert_ref.c]
        print(" Un-supported Data type in tidl_dataConvert_ref.c 436")
        return
    level = int(config.get("writeTraceLevel", 0))
    core = "C7x_1_" if tools.release >= (11, 2) else ""
    prefix = f"trace/{core}{Path(arguments[0]).name}_"
    for frame in read_frames(config, net.header["inputs"], int(config.get("numFrames", 1))):
        tensors = net.run(frame)
        Path(config["outData"]).write_text("bare codes")
        if level and Path("trace").is_dir():
            net.trace(tensors, prefix, tools.release, floats=level == 3)
