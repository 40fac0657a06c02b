"""What a config says of preprocessing and quantizing, as the keys of a case."""

import re
from typing import Any

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import InputError
from pytest_npu.toolchains.contract import Request
from pytest_npu.toolchains.tidl.config_import.config import Config
from pytest_npu.toolchains.tidl.flows import IMPORTER, USUAL_PERCENTILE
from pytest_npu.toolchains.tidl.options import read_options
from pytest_npu.toolchains.tidl.translation import fixed_options

Keys = dict[str, Any]


def preprocess_keys(config: Config, size: tuple[int, int] | None, notes: list[str]) -> Keys:
    """`size` is the input's width and height, where known."""
    channels = config.integer("inNumChannels", 3)
    colour = ("bgr", "rgb")[config.integer("inDataFormat", 1, range(2))]
    keys = _resize(config, size, notes) | {"interpolation": "area"}
    keys["color"] = "gray" if channels == 1 else colour
    means, scales = config.numbers("inMean"), config.numbers("inScale")
    if not config.integer("inDataNorm", 0):
        config.leave_out("it has no effect without `inDataNorm = 1`", "inMean", "inScale")
        return keys
    if any(abs(scale) < 1e-30 for scale in scales):
        raise config.error("inScale", "multiplies, so it should be other than 0")
    # TIDL multiplies where a case divides.
    deviations = [float(f"{1 / scale:.8g}") for scale in scales]
    for key, name, values in (("inMean", "mean", means), ("inScale", "std", deviations)):
        if channels == 1 and values:
            keys[name] = values[:1]
        elif len(values) == 3 or len(set(values)) == 1:
            keys[name] = values[:3]
        elif values:
            config.leave_out("it should have a value for each of 3 channels", key)
        else:
            notes.append(f"inDataNorm is 1, but {key} is not given: check `preprocess`.")
    return keys


def _resize(config: Config, size: tuple[int, int] | None, notes: list[str]) -> Keys:
    keeps_aspect = config.integer("inResizeType", 0) == 1
    resized = config.integer("resizeWidth", -1), config.integer("resizeHeight", -1)
    ratio = 1.0
    if max(resized) > 0 and resized != size:
        if size is None or resized[0] < size[0] or resized[1] < size[1]:
            why = "a crop needs an inWidth and an inHeight that fit within it"
            config.leave_out(why, "resizeWidth", "resizeHeight")
        else:
            ratio = min(size[0] / resized[0], size[1] / resized[1])
    if ratio < 1 and not keeps_aspect:
        notes.append(
            f"TIDL stretches an image to {resized[0]}x{resized[1]} before it crops; "
            "`resize: crop` keeps the aspect ratio, so images of another shape will differ."
        )
    if ratio < 1 or keeps_aspect:
        return {"resize": "crop", "crop_ratio": float(f"{ratio:.6g}")}
    return {"resize": "stretch"}


def quantization_keys(config: Config) -> tuple[Keys, Keys]:
    """`quantization`, which every toolchain follows, and `options.tidl` for the rest."""
    given = _importer_options(config)
    keeps = bool(given.pop("preQuantizedModel", 0))
    if given.get(IMPORTER.style) == IMPORTER.styles["tflite"]:
        keeps = bool(given.pop(IMPORTER.style))
    if keeps:
        return {"prequantized": "keep"}, {"flow": IMPORTER.name} | given

    effective = IMPORTER.defaults | given
    neutral = IMPORTER.scheme(effective).described()
    expressible = {
        "power_of_two": neutral["power_of_two"],
        "activation_bits": neutral["activation_bits"] in (8, 16),
        "weight_bits": neutral["weight_bits"] == neutral["activation_bits"] in (8, 16),
        "range_method": neutral["range_method"] != "mean-minmax",
        "percentile": 0 < (neutral["percentile"] or 0) <= 100
        and neutral["percentile"] != USUAL_PERCENTILE,
    }
    neutral = {key: value for key, value in neutral.items() if expressible.get(key, True)}
    any_soc = Catalogue().profiles["am68a"]  # it can do every style
    implied = fixed_options(IMPORTER, {}, Request("tidl", any_soc, Quantization(**neutral), {}))
    rest = {key: value for key, value in effective.items() if implied.get(key) != value}
    return neutral, {"flow": IMPORTER.name} | rest


def _importer_options(config: Config) -> Keys:
    given: Keys = {}
    kinds = {key: type(value) for key, value in IMPORTER.defaults.items()} | IMPORTER.optional
    for key in [key for key in config.unused() if key in kinds]:
        value: object
        if kinds[key] is str:
            value = ",".join(re.findall(r"[^\s,]+", config.text(key) or ""))
        else:
            values = config.integers(key) if kinds[key] is int else config.numbers(key)
            if len(values) != 1:
                raise config.error(key, "should be one number")
            value = values[0]
        try:
            given |= read_options({"flow": IMPORTER.name, key: value})[1]
        except InputError as error:
            config.leave_out(str(error).rpartition(": ")[2], key)
    return given
