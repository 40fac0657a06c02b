from ktc.image import FAULT, MINOR, misbehave


def checked(model, newest_opset):
    import onnx

    misbehave("optimize")
    if model.ir_version > 9:  # [users]
        raise RuntimeError(
            f"Unsupported model IR version: {model.ir_version}, max supported IR version: 9"
        )
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    assert opset <= newest_opset, f"opset {opset} is not supported"  # [manual 3]
    onnx.checker.check_model(model)
    del model.metadata_props[:]
    _rename_numbered_nodes(model.graph)
    if FAULT == "optimize changes the model":  # [history] lists such faults for v0.31.0
        node = next(node for node in model.graph.node if node.op_type in ("Relu", "Clip"))
        node.op_type = "Abs"
        del node.input[1:]
    return onnx.shape_inference.infer_shapes(model)


def _rename_numbered_nodes(graph):
    """[optimizer] Such a node and its result get `_kn`, unless that is an output of the model.

    [manual 4] names such nodes on the KL730 too, which has the newer optimizer.
    """
    outputs = {value.name for value in graph.output}
    numbered = [n for n in graph.node if n.name.isdigit() and n.output[0] not in outputs]
    renamed = {node.output[0]: f"{node.output[0]}_kn" for node in numbered}
    for node in numbered:
        node.name += "_kn"
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for value in graph.value_info:
        value.name = renamed.get(value.name, value.name)


def onnx2onnx_flow(m, opt_matmul=False, duplicate_shared_weights=False):
    return checked(m, 18 if MINOR >= 25 else 12)
