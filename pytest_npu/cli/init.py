"""`pytest-npu init`"""

import argparse
import os
import re
import shlex
from pathlib import Path

from pytest_npu.cli.arguments import add_input_shapes, listed, with_flag_advice
from pytest_npu.config.project import find_root, load_project
from pytest_npu.errors import InputError
from pytest_npu.pipeline.session import Session
from pytest_npu.report.failure import printable
from pytest_npu.toolchains.contract import ImportedCase, ImportRequest
from pytest_npu.toolchains.registry import installed_classes
from pytest_npu.tools.init import InitRequest, case_text

_UNLABELLED = "Without labels, quantize is judged by SQNR, which some good models miss."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .tflite file, or a vendor's config file")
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
    targets = [one.name for name in arguments.target for one in project.catalogue.match(name)]
    request = ImportRequest(
        Path(arguments.model),
        path,
        project,
        data=arguments.data and _from_case(path, arguments.data),
        labels=arguments.labels and _from_case(path, arguments.labels),
        targets=targets,
        input_shapes=dict(arguments.input_shape),
    )
    for toolchain in installed_classes():
        if imported := toolchain.import_config(request):
            lines = _write_imported(imported, path, arguments.force)
            break
    else:
        lines = _from_model(arguments.model, request)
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


def _run_line(case: Path, target: str | None) -> str:
    command = ["pytest", str(case), *([f"--npu-target={target}"] if target else [])]
    return f"run: {shlex.join(command)}"


def _from_model(model: str, request: ImportRequest) -> list[str]:
    if not request.data:
        raise InputError(f"a case for {model} needs samples; pass --data")
    path = request.case
    job = InitRequest(
        folder=str(path.parent.resolve()),
        model=_from_case(path, model),
        data=request.data,
        labels=request.labels,
        input_shapes=request.input_shapes,
        targets=request.targets,
    )
    with Session(request.project.root) as session, with_flag_advice():
        draft = session.call(job)
    _write(path, case_text(job, draft))
    notes = draft.notes if draft.labelled else [*draft.notes, _UNLABELLED]
    return [
        f"wrote {path}",
        f"preprocess: {draft.preprocess_basis}",
        *(f"note: {note}" for note in notes),
        _run_line(path, None if request.targets else "630"),
    ]


def _write_imported(imported: ImportedCase, path: Path, force: bool) -> list[str]:
    for file in imported.files:
        _check_free(file, force)
    for file, text in imported.files.items():
        _write(file, text)
    written = [f"wrote {file}" for file in imported.files]
    return [*written, *imported.messages, _run_line(path, imported.suggested_target)]
