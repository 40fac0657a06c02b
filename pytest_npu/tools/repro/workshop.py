"""Has the jobs of a reproduction done, each in a fork of one process that has the libraries."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pytest_npu.digests import digest_of
from pytest_npu.pipeline.chain import DEFAULT_TIMEOUT
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import Order
from pytest_npu.process import ForkServer
from pytest_npu.process.errand import run_errand_on
from pytest_npu.results import Mismatch, Record, Stage
from pytest_npu.tools.repro.outline import Outline, Part

_JOBS = f"{__package__}.jobs"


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
    def __init__(self, children: ForkServer, folder: Path, timeout: float | None) -> None:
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
        doing, timeout = f"of the job '{job}'", self.timeout or DEFAULT_TIMEOUT
        return run_errand_on(self._children, f"{_JOBS}:{job}", arguments, doing, timeout)


@contextmanager
def open_workshop(timeout: float | None) -> Iterator[Workshop]:
    with (
        tempfile.TemporaryDirectory(prefix="npu-") as folder,
        closing(ForkServer(_JOBS)) as children,
    ):
        yield Workshop(children, Path(folder), timeout)
