"""A stand-in for Kneron's optimizer. The signature is that of [manual 3]."""

from ktc.image import MINOR
from ktc.onnx_optimizer import checked

if MINOR < 25:  # [history] before that, the default environment has the older optimizer
    raise ModuleNotFoundError("No module named 'kneronnxopt'", name="kneronnxopt")


def optimize(
    model,
    duplicate_shared_weights=1,
    skip_check=False,
    overwrite_input_shapes=None,
    convert_f16=True,
    skipped_optimizers=None,
    skip_fuse_qkv=False,
    clear_descriptions=False,
    opt_matmul=False,
    clear_shapes=False,
    replace_avgpool_with_conv=False,
    replace_dilated_conv=False,
    defuse_gaps=False,
):
    return checked(model, 18)
