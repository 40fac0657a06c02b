"""`pytest-npu init`"""

import argparse
import os
import re
import shlex
from pathlib import Path

from pytest_npu.cases.project import load_project
from pytest_npu.errors import InputError
from pytest_npu.report.failure import printable
from pytest_npu.scaffold import draft_case
from pytest_npu.scaffold.draft import Wish

_UNLABELLED = "Without labels, quantize is judged by SQNR, which some sound models miss."


def _input_shape(text: str) -> tuple[str, list[int]]:
    if not (match := re.fullmatch(r"(.+)=([1-9][0-9]*(?:[,x][1-9][0-9]*)*)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=1,3,224,224")
    return match[1], [int(size) for size in re.split("[,x]", match[2])]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .tflite file")
    add("--data", required=True, help="a folder of images, or anything else that `data` takes")
    add("--labels", help="anything that `labels` takes, unless the data gives its own")
    add("--target", action="append", default=[], help="a target to write into the case")
    add("--input-shape", action="append", default=[], type=_input_shape, metavar="NAME=SIZES")
    add("-o", "--output", type=Path, help="default: MODEL's name with .npu.yaml, in this folder")
    add("--force", action="store_true", help="replace the case if it exists")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    stem = re.sub(r"[^\w.+-]", "_", Path(arguments.model).stem)
    path: Path = arguments.output or Path(f"{stem}.npu.yaml")
    if not path.name.endswith(".npu.yaml"):
        raise InputError(f"{path}: a case's name must end in .npu.yaml")
    if path.exists() and not arguments.force:
        raise InputError(f"{path} exists; pass --force to replace it, or -o for another name")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder")
    folder, catalogue = path.parent.resolve(), load_project(Path.cwd()).catalogue

    def from_case(text: str) -> str:
        return text if Path(text).is_absolute() else os.path.relpath(text, folder)

    patterns = [pattern for text in arguments.target for pattern in text.split(",")]
    wish = Wish(
        folder=str(folder),
        model=from_case(arguments.model),
        data=from_case(arguments.data),
        labels=arguments.labels and from_case(arguments.labels),
        input_shapes=dict(arguments.input_shape),
        targets=[profile.name for pattern in patterns for profile in catalogue.match(pattern)],
    )
    try:
        text, draft = draft_case(wish)
        path.write_text(text, encoding="utf-8")
    except InputError as error:
        raise InputError(
            re.sub(
                r"model: \{path.*input_shapes: \{(.*): .*", r"--input-shape \1=SIZES", str(error)
            )
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    command = ["pytest", str(path), *([] if wish.targets else ["--npu-target=630"])]
    notes = draft.notes if draft.labelled else [*draft.notes, _UNLABELLED]
    lines = [f"wrote {path}", f"preprocess: {draft.preprocess_basis}"]
    lines += [f"note: {note}" for note in notes]
    print(*map(printable, [*lines, f"run: {shlex.join(command)}"]), sep="\n")
