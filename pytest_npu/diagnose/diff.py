"""Compares two sets of dumps. With a model, that happens in a child process."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_npu.diagnose.diff_record import DumpDifference
from pytest_npu.errors import InputError
from pytest_npu.process import Children, Exit, log_tail

_TIMEOUT = 1800


def diff_dumps(
    a: Path, b: Path, model: Path | None, input_shapes: Mapping[str, Sequence[int]]
) -> DumpDifference:
    if model is None:
        from pytest_npu.diagnose.diff_layers import compare_dumps

        return compare_dumps(a, b, None)
    children = Children(__name__)
    with tempfile.TemporaryDirectory() as name:
        reply, log = Path(name) / "reply.json", Path(name) / "log"
        argv = [str(a), str(b), str(model), json.dumps(input_shapes), str(reply)]
        try:
            ended = children.run(argv, folder=Path.cwd(), log=log, timeout=_TIMEOUT)
        finally:
            children.close()
        if ended != Exit(0):
            how = f"took more than {_TIMEOUT} s" if ended.timed_out else ended.describe()
            said = " | ".join(log_tail(log, 3))
            raise InputError(f"the process reading {model} {how}; try without --model. {said}")
        found = json.loads(reply.read_text())
    if isinstance(found, str):
        raise InputError(found)
    return DumpDifference(**found)


def warm_up() -> None:
    """There is only one child."""


def main(argv: list[str]) -> int:
    from pytest_npu.diagnose.diff_layers import compare_dumps
    from pytest_npu.models.files import about_model, open_model

    a, b, model, shapes, reply = argv
    try:
        with about_model(Path(model)):
            graph = open_model(Path(model), json.loads(shapes), None).graph()
        found: object = compare_dumps(Path(a), Path(b), graph).model_dump()
    except InputError as error:
        found = str(error)
        if "input_shapes" in str(error):
            found = f"{str(error).partition('model: {')[0]}--input-shape NAME=SIZES"
    Path(reply).write_text(json.dumps(found))
    return 0
