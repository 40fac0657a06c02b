"""Gets a job's result: from the cache, from this run's failures, or from a child process."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pydantic import ValidationError

from pytest_npu.digests import digest_of, file_digest
from pytest_npu.errors import Key
from pytest_npu.pipeline.cache import Cache, Entry
from pytest_npu.pipeline.protocol import LOG_FILE, ORDER_FILE, REPLY_FILE, Order, Reply
from pytest_npu.pipeline.secrets import hidden
from pytest_npu.process import Exit, ForkServer, log_tail
from pytest_npu.process.redaction import redacted
from pytest_npu.results import Finding, ProcessLog, Stage

JOBS_MODULE = "pytest_npu.pipeline.jobs"
_LIBRARIES = ("numpy", "onnx", "onnxruntime", "pillow", "ai-edge-litert", "pycocotools")
_LEAST_ROOM = 2**18
_DOING = {
    "model": "reading the model",
    "evaluation": "reading the evaluation data",
    "calibration": "reading the calibration data",
    "source": "running the source model",
    "build": "building {stage}",
    "measure": "running what {stage} built",
    "ranges": "reading the calibration data",
    "layers": "tracing the layers",
    "check": "checking the model against the profile",
    "recording": "reading the recording",
    "emulation": "running the emulator",
    "device": "running on the board",
}


@dataclass
class StepFailed(Exception):
    stage: Stage  # the one whose test answers for it
    finding: Finding
    key: Key | None = None
    log: ProcessLog | None = None


@cache
def library_versions() -> dict[str, str]:
    def installed(name: str) -> str:
        try:
            return version(name)
        except PackageNotFoundError:
            return "absent"

    return {name: installed(name) for name in ("pytest-npu", *_LIBRARIES)}


@cache
def _code_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_of([file_digest(file) for file in files], library_versions())


class Steps:
    def __init__(self, cache: Cache, children: ForkServer | None = None) -> None:
        self._cache = cache
        self._children = children or ForkServer(JOBS_MODULE)
        self._entries: dict[tuple[str, str], Entry] = {}

    @property
    def scratch_folder(self) -> Path:
        """It goes at the end of the run, unless a failed job may need it for its replay."""
        self._cache.prepare()
        return self._cache.run_folder / "scratch"

    @property
    def shared_folder(self) -> Path:
        return self._cache.run_folder / "shared"

    def close(self) -> None:
        self._children.close()
        self._cache.close()

    def obtain(
        self,
        order: Order,
        inputs: object,
        timeout: float,
        secrets: Mapping[str, str],
        *,
        lasting: bool = True,
        wait: bool = True,
    ) -> Entry:
        """`inputs` is all that the result depends on, but for our code and what hooks read."""
        key = digest_of(order.kind, inputs, _code_digest())[:32]
        known_as = key, order.case_folder
        if known_as not in self._entries:
            try:
                with self._cache.lock(key, lasting, wait=wait):
                    found = self._cache.find(key, lasting, Path(order.case_folder))
                    self._entries[known_as] = found or self._run(
                        order, key, timeout, secrets, lasting
                    )
            except OSError as error:
                problem = Finding(
                    code="cache-unwritable",  # a code that no `xfail` can expect
                    message=f"the cache in {self._cache.root} cannot be written: "
                    f"{error.strerror or error}",
                    hint="free some space, or choose another folder with --npu-cache-dir",
                )
                raise StepFailed(order.stage, problem) from None
        return self._entries[known_as]

    def _run(
        self, order: Order, key: str, timeout: float, secrets: Mapping[str, str], lasting: bool
    ) -> Entry:
        name = f"{order.kind}-{digest_of(key, order.case_folder, timeout)[:12]}"
        work = self._cache.run_folder / "work" / name
        argv, verdict = [str(work / ORDER_FILE)], work / "failure.json"
        if verdict.exists():
            raise self._failure(order, _read_reply(verdict), work, argv)
        shutil.rmtree(work, ignore_errors=True)  # a worker may have died in it
        work.mkdir(parents=True)
        (work / ORDER_FILE).write_text(order.model_dump_json(exclude_unset=True))
        ended = self._children.run(argv, folder=work, log=work / LOG_FILE, timeout=timeout)
        reply = _without_secrets(work, secrets)
        if ended == Exit(0) and reply.record is not None:
            for scrap in (ORDER_FILE, REPLY_FILE):
                (work / scrap).unlink()
            folder = Path(order.case_folder)
            return self._cache.store(key, lasting, folder, work, reply.record, reply.reads)
        _check_room(work)
        if reply.problem is None or ended.timed_out or ended.status < 0:
            reply = Reply(problem=_process_problem(order, ended, timeout))
        (work / REPLY_FILE).write_text(reply.model_dump_json())
        (work / REPLY_FILE).rename(verdict)
        raise self._failure(order, reply, work, argv)

    def _failure(self, order: Order, reply: Reply, work: Path, argv: list[str]) -> StepFailed:
        problem = reply.problem or Finding(code="crash", message="the job left no reply")
        if reply.key is not None:
            return StepFailed(order.stage, problem, tuple(reply.key))
        log = work / LOG_FILE
        told = ProcessLog(path=str(log), tail=log_tail(log), replay=self._children.command(argv))
        return StepFailed(order.stage, problem, log=told)


def _read_reply(path: Path) -> Reply:
    try:
        return Reply.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return Reply()


def _without_secrets(work: Path, secrets: Mapping[str, str]) -> Reply:
    """The job's reply. Its log is cleaned too."""
    reply, log = _read_reply(work / REPLY_FILE), work / LOG_FILE
    if secrets:
        if log.exists() and (clean := redacted(raw := log.read_bytes(), secrets)) != raw:
            log.write_bytes(clean)
        problems = [vars(reply.problem)] if reply.problem else []
        for finding in (*problems, *(reply.record or {}).get("findings", ())):
            for field in ("message", "hint"):
                finding[field] = finding[field] and hidden(finding[field], secrets)
    return reply


def _check_room(work: Path) -> None:
    """On a full disk a job fails in any way at all, and the toolchain is not to blame."""
    try:
        with tempfile.TemporaryFile(dir=work) as file:
            file.write(os.urandom(_LEAST_ROOM))
    except OSError:
        shutil.rmtree(work, ignore_errors=True)  # which leaves room for the reports
        raise


def _process_problem(order: Order, ended: Exit, timeout: float) -> Finding:
    doing = _DOING[order.kind].format(stage=order.stage)
    if ended.timed_out:
        return Finding(
            code="timeout",
            message=f"{doing} took more than {timeout:g} s, and was stopped",
            hint=f"raise --npu-timeout or `stages.{order.stage}.timeout`",
        )
    if ended.status < 0:
        return Finding(code="crash", message=f"the process {doing} {ended.describe()}")
    message = f"the process {doing} {ended.describe()} and left no result"
    return Finding(code="crash" if ended.status else "toolchain-error", message=message)
