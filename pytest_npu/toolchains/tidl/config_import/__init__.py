"""Turns a config of tidl_model_import.out into a case."""

import re
from pathlib import Path

from pytest_npu.config.writing import inline_yaml, section
from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.toolchains.contract import ImportedCase, ImportRequest
from pytest_npu.toolchains.tidl.config_import.config import Config, is_config
from pytest_npu.toolchains.tidl.config_import.files import Finder, ImageList, onnx_inputs, read_list
from pytest_npu.toolchains.tidl.config_import.numerics import (
    Keys,
    preprocess_keys,
    quantization_keys,
)
from pytest_npu.toolchains.tidl.flows import IMPORTER

_KNOWN = [*IMPORTER.defaults, *IMPORTER.optional, *IMPORTER.reserved]
_ONE_IMAGE, _LIST = 0, 2
_DEVICE_CONFIG = "perfSimConfig"


def import_config(request: ImportRequest) -> ImportedCase | None:
    if not is_config(request.config):
        return None
    case = ConfigCase(request)
    messages = [
        *(f"not carried over: {line}" for line in case.left_out),
        *(f"note: {note}" for note in case.notes),
        *(f"to fix: {problem}" for problem in case.to_fix),
    ]
    files = {request.case: case.text()} | case.more_files
    return ImportedCase(files, messages, None if case.targets else "tda4vm")


class ConfigCase:
    def __init__(self, request: ImportRequest) -> None:
        config, case, project = request.config, request.case, request.project
        self._config, self._case, self._project = Config(config), case, project
        keys = self._config.entries.keys()
        if "netBinFile" in keys and "inputNetFile" not in keys:
            raise InputError(
                f"{config} has `netBinFile`, so it is an inference config, for TI's test bench. "
                "Give the import config that built that network: it has `inputNetFile`"
            )
        if not keys & _KNOWN:
            raise InputError(
                f"{config} has no line such as `inputNetFile = model.onnx`, so it is not a config "
                "of tidl_model_import.out"
            )
        self._finder = Finder(config, case.parent.resolve())
        self.to_fix: list[str] = []
        self.notes: list[str] = []
        self.more_files: dict[Path, str] = {}
        self._model, size = self._read_model(dict(request.input_shapes))
        self._preprocess = preprocess_keys(self._config, size, self.notes)
        self._calibration, self._evaluation = self._read_data(request.data, request.labels)
        self.targets = self._read_targets(request.targets)
        self._config.leave_out(
            "the case compares the model's own outputs, without TIDL's decoding of boxes",
            "metaArchType",
            "metaLayersNamesList",
        )
        self._quantization, self._options = quantization_keys(self._config)
        self._predicts = "tidl" not in project.settings.toolchains
        self._account_for_the_rest()

    @property
    def left_out(self) -> list[str]:
        return [f"line {line}: {text}" for line, text in sorted(self._config.left_out)]

    def text(self) -> str:
        lines = _comments([f"A pytest-npu case, from {self._config.path.name}."])
        lines += _comments(["Paths are relative to this file."])
        for heading, entries in [
            ("To fix before it runs:", self.to_fix),
            ("Not carried over:", self.left_out),
            ("Notes:", self.notes),
        ]:
            if entries:
                lines += ["#", *_comments([heading, *(f"  {entry}" for entry in entries)])]
        model = self._model if len(self._model) > 1 else self._model["path"]
        lines.append(f"model: {inline_yaml(model)}")
        lines.append(
            f"targets: {inline_yaml(self.targets)}" if self.targets else "# targets: [tda4vm]"
        )
        if self._predicts:
            lines.append("toolchain: builtin    # remove this once npu.yaml configures tidl")
        lines += ["", "# x = (pixel - mean) / std, so std is 1 / inScale."]
        lines += section("preprocess", self._preprocess)
        lines += section("calibration", self._calibration) + section("evaluation", self._evaluation)
        lines += section("quantization", self._quantization)
        lines += ["options:", *(f"  {line}" for line in section("tidl", self._options))]
        return "\n".join([*lines, ""])

    def _locate(self, key: str, written: str) -> tuple[str, Path | None]:
        located = self._finder.find(written)
        if not located and (located := self._finder.same_name(written)):
            self.notes.append(f"{written} does not exist, so {key} is assumed to be {located}.")
        return self._finder.for_case(written, located), located

    def _read_model(self, shapes: dict[str, list[int]]) -> tuple[Keys, tuple[int, int] | None]:
        config = self._config
        config.integer("modelType", 0, range(4))  # the file's own kind is what counts
        written, located = config.text("inputNetFile"), None
        if written is None:
            path = "model.onnx"
            self.to_fix.append("The config names no model (inputNetFile): set `model`.")
        elif Path(written).suffix.lower() not in (".onnx", ".tflite"):
            path = f"{Path(written).stem}.onnx"
            why = "only ONNX and TFLite models can be tested"
            config.leave_out(why, "inputNetFile", "inputParamsFile")
            self.to_fix.append(f"Export the model to ONNX as {path}, or set `model`.")
        else:
            path, located = self._locate("inputNetFile", written)
            config.text("inputParamsFile")  # it repeats the model, except for Caffe
            if not located:
                self.to_fix.append(f"The model {path} does not exist: set `model`.")
        is_onnx = located is not None and located.suffix.lower() == ".onnx"
        inputs = onnx_inputs(located) if located and is_onnx else {}
        if is_onnx and not inputs:
            self.to_fix.append(f"{path} cannot be read as an ONNX model: set `model`.")
        if len(inputs) > 1 or len(config.integers("inWidth")) > 1:
            self.to_fix.append(
                "The model has several inputs: give each `data` as a mapping from their names. "
                "`preprocess` is that of the first."
            )
        size = self._read_size(inputs, shapes)
        outputs = re.findall(r"[^\s,]+", config.text("outDataNamesList") or "")
        model = {"path": path, "input_shapes": shapes, "outputs": outputs}
        return {key: value for key, value in model.items() if value}, size

    def _read_size(
        self, inputs: dict[str, list[int]], shapes: dict[str, list[int]]
    ) -> tuple[int, int] | None:
        """The first input's width and height. Fills `shapes` where the model leaves sizes open."""
        keys = "inNumChannels", "inHeight", "inWidth"
        stated = [max(self._config.integer(key, -1), 0) for key in keys]
        name, own = next(iter(inputs.items()), ("", []))
        if len(own) == 4 and own[3] not in (1, 3):
            for key, ours, theirs in zip(keys, own[1:], stated, strict=True):
                if ours and theirs and ours != theirs:
                    self._config.leave_out(f"the model's input has {ours} there", key)
            stated = [ours or theirs for ours, theirs in zip(own[1:], stated, strict=True)]
            if not all(own[1:]) and all(stated):
                shapes.setdefault(name, [1, *stated])
        elif not inputs and all(stated):
            self.notes.append(
                f"The input's size comes from the model; the config has {stated[2]}x{stated[1]}. "
                "If the model leaves it open, add `model.input_shapes`."
            )
        if own and not all(own[1:]) and name not in shapes:
            self.to_fix.append(f"The size of the input '{name}' is open: add `model.input_shapes`.")
        return (stated[2], stated[1]) if all(stated[1:]) else None

    def _read_images(self) -> tuple[str | None, ImageList | None]:
        """What `data` should say, and what it holds if it is there."""
        config = self._config
        written, kind = config.text("inData"), config.integer("inFileFormat", _LIST)
        if kind not in (_ONE_IMAGE, _LIST):
            why = "raw and random frames cannot be read; save the samples as images or .npy"
            config.leave_out(why, "inData", "inFileFormat")
        if written is None or kind not in (_ONE_IMAGE, _LIST):
            return None, None
        path, located = self._locate("inData", written)
        if located is None:
            return path, None
        if kind == _ONE_IMAGE:
            return path, ImageList(1, labelled=False, missing=[], rewritten=None)
        try:
            images = read_list(located, self._finder, self._case.parent.resolve())
        except InputError as error:
            config.leave_out(str(error), "inData")
            return None, None
        if images.missing:
            self.to_fix.append(
                f"{path} lists images that do not exist: {format_list(images.missing, 2)}."
            )
        if images.rewritten:
            copy = self._case.with_name(self._case.name.removesuffix(".npu.yaml") + ".images.txt")
            self.more_files[copy] = images.rewritten
            self.notes.append(f"{copy.name} is {path} with paths that hold from this folder.")
            path = copy.name
        return path, images

    def _read_data(self, own: str | None, labels: str | None) -> tuple[Keys, Keys]:
        config = self._config
        path, images = self._read_images()
        frames = config.integer("numFrames", -1)
        if images is None:
            absent = f"{path} does not exist" if path else "The config names no usable images"
            if own:
                self.notes.append(f"{absent}, so --data serves for calibration too.")
            else:
                self.to_fix.append(f"{absent}: set `data` in `calibration` and `evaluation`.")
            path = own or path or "images"
        elif frames > images.count:
            config.leave_out(f"there are only {images.count} image(s)", "numFrames")
        calibration: Keys = {"data": path}
        evaluation: Keys = {"data": own or path} | ({"labels": labels} if labels else {})
        if frames > 0 and (images is None or frames <= images.count):
            calibration["samples"] = frames
        if evaluation["data"] == path:
            if images and 0 < frames < images.count:
                evaluation["skip"] = frames
            else:
                self.notes.append("Evaluation uses the calibration images; give it others.")
        task = config.integer("postProcType", 0)
        if task == 1 or (task == 3 and labels):
            evaluation["task"] = "classification" if task == 1 else "segmentation"
        elif task:
            why = "to score the task, give `evaluation` its `labels` and `task` or `decode`"
            config.leave_out(why, "postProcType")
        if not labels and not (task == 1 and (own or images is None or images.labelled)):
            self.notes.append("Without labels, quantize is judged by SQNR alone.")
        return calibration, evaluation

    def _read_targets(self, asked: list[str]) -> list[str]:
        """The device config selects the SoC, though several share each number in it."""
        written = self._config.text(_DEVICE_CONFIG) or ""
        if asked:
            return asked
        profiles = self._project.catalogue.profiles.values()
        socs = [profile for profile in profiles if profile.vendor_toolchain == "tidl"]
        words = set(re.findall(r"[a-z0-9]+", written.lower()))
        fitting = [soc for soc in socs if words & {soc.name, *soc.aliases}]
        if located := written and self._finder.find(written):
            device = re.search(rb"(?m)^\s*DEVICE_NAME\s*=\s*([0-9]{1,9})", located.read_bytes())
            fitting = [
                soc
                for soc in fitting or socs
                if not device or soc.vendor_settings.get("device_name") == int(device[1])
            ]
        if len(fitting) == 1:
            return [fitting[0].name]
        choice = format_list((soc.name for soc in fitting or socs), 8)
        self._config.leave_out(
            f"it does not identify the SoC; choose from {choice}", _DEVICE_CONFIG
        )
        return []

    def _account_for_the_rest(self) -> None:
        config = self._config
        for key in config.unused():
            advice = suggest(key, _KNOWN)
            unknown = "no case has such a key"
            if advice.startswith("did"):
                unknown += f"; {advice}"
            config.leave_out(IMPORTER.reserved.get(key, unknown), key)
        if config.comment_after_number:
            self.notes.append(
                f"Line {config.comment_after_number} has a comment after a number. TI's parser "
                "seems to lose the lines that follow one; they are read here."
            )
        if self._predicts:
            self.notes.append(
                "npu.yaml does not configure tidl, so the case names builtin, which predicts the "
                "loss and does not read `options`."
            )
            if unread := [key for key in self._options if key != "flow"]:
                self.notes.append(f"The prediction leaves out {format_list(unread, 12)}.")


def _comments(lines: list[str]) -> list[str]:
    return ["# " + "".join(c if c.isprintable() else "?" for c in line) for line in lines]
