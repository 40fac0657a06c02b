from ktc.image import MINOR, misbehave


def checked(model, newest_opset):
    import onnx

    misbehave("optimize")
    if model.ir_version > 9:
        raise RuntimeError(
            f"Unsupported model IR version: {model.ir_version}, max supported IR version: 9"
        )
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    assert opset <= newest_opset, f"opset {opset} is not supported"
    onnx.checker.check_model(model)
    del model.metadata_props[:]
    return onnx.shape_inference.infer_shapes(model)


def onnx2onnx_flow(m, opt_matmul=False, duplicate_shared_weights=False):
    return checked(m, 18 if MINOR >= 25 else 12)
