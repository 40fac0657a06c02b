"""The documented parameters, as (name, default, first minor version, first without it).

[manual 3, 4, 5] and [simulator] have the names and defaults, and [history] the versions.
"""

import inspect

from ktc.image import MINOR

REQUIRED = inspect.Parameter.empty
FLOW = "/data1/kneron_flow"
WIDTHS = [
    (f"{part}_bitwidth_mode", "int8")
    for part in ("datapath", "weight", "model_in", "model_out", "cpu_node")
]
BANDWIDTHS = [("weight_bandwidth", None, 25), ("dma_bandwidth", None, 25)]
EVALUATE = [
    ("self", REQUIRED),
    ("output_dir", FLOW),
    *WIDTHS,
    *BANDWIDTHS,
    ("compiler_tiling", "default", 31),
]
ANALYSIS = [
    ("self", REQUIRED),
    ("input_mapping", REQUIRED),
    ("output_dir", FLOW),
    ("threads", 4),
    ("quantize_mode", "default"),
    ("datapath_range_method", "percentage"),
    ("percentage", 0.999),
    ("percentage_16b", 0.999999, 31),
    ("percentile", 0.001),
    ("outlier_factor", 1.0),
    *WIDTHS,
    ("const_in_bitwidth_mode", "int16", 31),
    ("flops_ratio", 0.2, 29),
    ("quan_config", None, 31),
    ("compiler_tiling", "default"),
    ("mode", 1),
    ("optimize", 0),
]
COMPILE = [
    ("model_list", REQUIRED),
    ("output_dir", FLOW),
    ("dedicated_output_buffer", True),
    ("weight_compress", False),
    ("flatbuffer", True),
    ("compiler_tiling", "default", 32),
    ("hardware_cut_opt", False, 0, 32),
    *[(name, default, 32) for name, default, _ in BANDWIDTHS],
    ("debug", False),
]
INFERENCE = [
    ("pre_results", REQUIRED),
    ("input_names", REQUIRED),
    ("nef_file", ""),
    ("onnx_file", ""),
    ("bie_file", ""),
    ("model_id", None),
    ("data_type", "float"),
    ("reordering", None),
    ("platform", 520),
]


def documented(table):
    """Gives a function this release's signature. It gets the bound arguments, as a dict."""

    def present(name, default, since=0, until=100):
        return since <= MINOR < until

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(row[0], kind, default=row[1]) for row in table if present(*row)]
    )

    def decorate(function):
        def checked(*args, **kwargs):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = dict(bound.arguments)
            return function(given.pop("self"), given) if "self" in given else function(given)

        checked.__signature__ = signature
        return checked

    return decorate
