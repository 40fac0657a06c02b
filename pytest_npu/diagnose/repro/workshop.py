"""Has the jobs of a reproduction done, each in a fork of one process that has the libraries."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pytest_npu.diagnose.repro.outline import Outline, Part
from pytest_npu.digests import digest_of
from pytest_npu.errors import InputError
from pytest_npu.pipeline.chain import DEFAULT_TIMEOUT
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import Order
from pytest_npu.process import Children, Exit, log_tail
from pytest_npu.results import Mismatch, Record, Stage


class Cut(Record):
    """The keys of a case for a part that has been written out."""

    model: str | dict[str, Any]
    calibration: dict[str, Any] | None = None
    evaluation: dict[str, Any]


class BoardLayer(Record):
    outline: Outline
    part: Part
    cut: Cut
    mismatch: Mismatch
    inputs_are_codes: bool


class Workshop:
    def __init__(self, children: Children, folder: Path, timeout: float | None) -> None:
        self._children, self.folder, self.timeout = children, folder, timeout

    def order(self, cell: Cell, stage: Stage, artifacts: Mapping[Stage, str]) -> dict[str, Any]:
        """What a job needs to open the cell's model, data and toolchain."""
        settings = cell.variant.settings
        kinds = ["model", "evaluation", *["calibration"] * bool(settings.calibration)]
        own = self.folder / digest_of(str(cell.variant.folder))[:16]
        own.mkdir(exist_ok=True)
        return Order(
            kind="measure",
            stage=stage,
            arguments={"recording": cell.device if isinstance(cell.device, int) else None},
            root=str(cell.toolchain.root.absolute()),
            case_folder=str(cell.variant.folder.absolute()),
            settings=settings,
            target=cell.at.target,
            toolchain=cell.at.toolchain,
            fingerprint=cell.toolchain.fingerprint(cell.at.target),
            folders={kind: str(own / kind) for kind in kinds},
            artifacts=dict(artifacts),
            shared_folder=str(own),
        ).model_dump(mode="json", exclude_unset=True)

    def do(self, job: str, **arguments: Any) -> Any:
        """Raises InputError if it cannot be done."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            request, reply, log = (Path(name, file) for file in ("request", "reply", "log"))
            request.write_text(json.dumps([job, arguments], default=str))
            ended = self._children.run(
                [str(request), str(reply)],
                folder=Path(name),
                log=log,
                timeout=self.timeout or DEFAULT_TIMEOUT,
            )
            if ended != Exit(0) or not reply.exists():
                lines = [f"the process of the job '{job}' {ended.describe()}", *log_tail(log)]
                raise InputError("\n  | ".join(lines))
            answer = json.loads(reply.read_text())
        if "problem" in answer:
            raise InputError(answer["problem"])
        return answer["result"]


@contextmanager
def open_workshop(timeout: float | None) -> Iterator[Workshop]:
    with (
        tempfile.TemporaryDirectory(prefix="npu-") as folder,
        closing(Children(f"{__package__}.jobs")) as children,
    ):
        yield Workshop(children, Path(folder), timeout)
