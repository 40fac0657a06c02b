"""`pytest-npu init`"""

import argparse
import os
import re
import shlex
from pathlib import Path

from pytest_npu.cli.arguments import add_input_shapes, listed, with_flag_advice
from pytest_npu.config.project import Project, find_root, load_project
from pytest_npu.errors import InputError
from pytest_npu.report.failure import printable
from pytest_npu.tools.init import draft_case
from pytest_npu.tools.init.draft import InitRequest
from pytest_npu.tools.init.tidl import ConfigCase
from pytest_npu.tools.init.tidl.config import is_config

_UNLABELLED = "Without labels, quantize is judged by SQNR, which some sound models miss."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .tflite file, or a config of tidl_model_import")
    add("--data", help="a folder of images, or anything else that `data` takes")
    add("--labels", help="anything that `labels` takes, unless the data gives its own")
    add("--target", default=[], **listed("targets to write into the case"))
    add_input_shapes(parser)
    add("-o", "--output", type=Path, help="default: MODEL's name with .npu.yaml, in this folder")
    add("--force", action="store_true", help="replace the case if it exists")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    stem = re.sub(r"[^\w.+-]", "_", Path(arguments.model).stem)
    path: Path = arguments.output or Path(f"{stem}.npu.yaml")
    if not path.name.endswith(".npu.yaml"):
        raise InputError(f"{path}: a case's name must end in .npu.yaml")
    _check_free(path, arguments.force)
    if not path.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder")
    project = load_project(find_root(path.parent.resolve()))
    targets = [each.name for name in arguments.target for each in project.catalogue.match(name)]
    if is_config(Path(arguments.model)):
        lines = _from_config(arguments, path, targets, project)
    else:
        lines = _from_model(arguments, path, targets)
    print(*map(printable, lines), sep="\n")


def _check_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists; pass --force to replace it, or -o for another name")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def _from_case(case: Path, text: str) -> str:
    return text if Path(text).is_absolute() else os.path.relpath(text, case.parent.resolve())


def _run_line(case: Path, targets: list[str], usual: str) -> str:
    command = ["pytest", str(case), *([] if targets else [f"--npu-target={usual}"])]
    return f"run: {shlex.join(command)}"


def _from_model(arguments: argparse.Namespace, path: Path, targets: list[str]) -> list[str]:
    if not arguments.data:
        raise InputError(f"a case for {arguments.model} needs samples; pass --data")
    wish = InitRequest(
        folder=str(path.parent.resolve()),
        model=_from_case(path, arguments.model),
        data=_from_case(path, arguments.data),
        labels=arguments.labels and _from_case(path, arguments.labels),
        input_shapes=dict(arguments.input_shape),
        targets=targets,
    )
    with with_flag_advice():
        text, draft = draft_case(wish)
    _write(path, text)
    notes = draft.notes if draft.labelled else [*draft.notes, _UNLABELLED]
    return [
        f"wrote {path}",
        f"preprocess: {draft.preprocess_basis}",
        *(f"note: {note}" for note in notes),
        _run_line(path, targets, "630"),
    ]


def _from_config(
    arguments: argparse.Namespace, path: Path, targets: list[str], project: Project
) -> list[str]:
    case = ConfigCase(
        Path(arguments.model),
        path,
        project,
        data=arguments.data and _from_case(path, arguments.data),
        labels=arguments.labels and _from_case(path, arguments.labels),
        targets=targets,
        input_shapes=dict(arguments.input_shape),
    )
    files = {path: case.text()} | case.more_files
    for file in files:
        _check_free(file, arguments.force)
    for file, text in files.items():
        _write(file, text)
    return [
        *(f"wrote {file}" for file in files),
        *(f"not carried over: {line}" for line in case.left_out),
        *(f"note: {note}" for note in case.notes),
        *(f"to mend: {problem}" for problem in case.to_mend),
        _run_line(path, case.targets, "tda4vm"),
    ]
