"""Results of jobs, stored by the content of their inputs and shared between processes.

entries/KEY/IDENTITY/   a finished job; IDENTITY also covers the files that its hooks read
locks/KEY
runs/RUN/               what holds for one run alone: surveys, shared work and failed jobs
"""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from pytest_npu.digests import digest_of, file_digest, path_digest
from pytest_npu.pipeline.eviction import mark_in_use, tidy
from pytest_npu.results import Record

_MANIFEST = "manifest.json"
_POLL_SECONDS = 0.01
_CHECKED_UP_TO = 16 * 2**20  # a larger file is read again only if it has been touched


class Busy(Exception):
    """Another process has the job in hand, and this one would not wait."""

    def __init__(self, lock: Path) -> None:
        self._lock = lock

    def wait(self) -> None:
        with FileLock(self._lock).acquire(poll_interval=_POLL_SECONDS):
            pass


class Manifest(Record):
    run: str
    case_folder: str
    record: dict[str, Any]
    reads: dict[str, str]  # by hooks, relative to the case's folder
    files: dict[str, tuple[int, int, str]]  # size, time of change, digest
    seal: str = ""

    def digests(self) -> dict[str, str]:
        return {name: digest for name, (_, _, digest) in self.files.items()}

    def sealed(self) -> "Manifest":
        return self.model_copy(update={"seal": digest_of(self.model_dump(exclude={"seal"}))})


@dataclass(frozen=True)
class Entry:
    folder: Path
    record: dict[str, Any]
    cached: bool  # made by an earlier run
    digests: dict[str, str]  # of its files

    @property
    def identity(self) -> str:
        return self.folder.name


class Cache:
    def __init__(self, root: Path, run: str, *, lasting: bool = True) -> None:
        self.root, self._run, self._lasting = root, run, lasting
        self._in_use: IO[bytes] | None = None
        self.run_folder = root / "runs" / run

    def _shelf(self, key: str, lasting: bool) -> Path:
        return (self.root if lasting and self._lasting else self.run_folder) / "entries" / key

    def prepare(self) -> None:
        if self._in_use is None:
            if not self.root.exists():
                self.root.mkdir(parents=True, exist_ok=True)
                (self.root / ".gitignore").write_text("*\n")
            self._in_use = mark_in_use(self.root)

    def close(self) -> None:
        if self._in_use:
            self._in_use.close()
            self._in_use = None

    @contextmanager
    def lock(self, key: str, lasting: bool, *, wait: bool = True) -> Iterator[None]:
        locks = self._shelf(key, lasting).parents[1] / "locks"
        self.prepare()
        locks.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(locks / key).acquire(poll_interval=_POLL_SECONDS, blocking=wait)
        except Timeout:
            raise Busy(locks / key) from None
        with held:
            yield

    def find(self, key: str, lasting: bool, case_folder: Path) -> Entry | None:
        """Call under the key's lock. A damaged entry is removed."""
        shelf = self._shelf(key, lasting)
        for folder in sorted(shelf.iterdir()) if shelf.exists() else []:
            manifest = _intact_manifest(folder)
            if manifest is None:
                shutil.rmtree(folder, ignore_errors=True)
                continue
            is_ours = (manifest.run, manifest.case_folder) == (self._run, str(case_folder))
            reads = manifest.reads.items()
            if is_ours or all(path_digest(case_folder / name) == seen for name, seen in reads):
                os.utime(folder)  # for pruning
                return Entry(folder, manifest.record, manifest.run != self._run, manifest.digests())
        return None

    def store(
        self,
        key: str,
        lasting: bool,
        case_folder: Path,
        work: Path,
        record: dict[str, Any],
        reads: dict[str, str],
    ) -> Entry:
        """Move a finished job's folder into place, in one step. Call under the key's lock."""
        reads = {os.path.relpath(path, case_folder): seen for path, seen in reads.items()}
        files = {str(p.relative_to(work)): _stamp(p) for p in work.rglob("*") if p.is_file()}
        manifest = Manifest(
            run=self._run, case_folder=str(case_folder), record=record, reads=reads, files=files
        )
        (work / _MANIFEST).write_text(manifest.sealed().model_dump_json())
        folder = self._shelf(key, lasting) / digest_of(key, reads)[:32]
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        work.rename(folder)
        return Entry(folder, record, False, manifest.digests())

    def end_run(self, most_bytes: float = math.inf) -> None:
        """A run with failed jobs keeps its folder for a week, for their logs and replays."""
        self.close()
        failed = any(self.run_folder.glob("work/*"))
        shutil.rmtree(self.run_folder / "shared" if failed else self.run_folder, ignore_errors=True)
        with suppress(OSError):
            tidy(self.root, most_bytes)


def _stamp(path: Path) -> tuple[int, int, str]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, file_digest(path)


def _is_whole(path: Path, size: int, changed: int, digest: str) -> bool:
    status = path.stat()
    untouched = size > _CHECKED_UP_TO and status.st_mtime_ns == changed
    return status.st_size == size and (untouched or file_digest(path) == digest)


def _intact_manifest(folder: Path) -> Manifest | None:
    try:
        manifest = Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        whole = all(_is_whole(folder / name, *stamp) for name, stamp in manifest.files.items())
    except (OSError, ValidationError):
        return None
    return manifest if whole and manifest == manifest.sealed() else None
