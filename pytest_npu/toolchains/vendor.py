"""The host side of a toolchain whose software runs in another process, through a driver."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pytest_npu.config.fields import Name, NameList
from pytest_npu.config.targets import Profile
from pytest_npu.config.validation import ConfigModel, at_key, validate
from pytest_npu.digests import file_digest
from pytest_npu.errors import FindingError, UsageError
from pytest_npu.process.launchers import Container, Launcher
from pytest_npu.results import Evidence
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.toolchains.calls import DriverCall
from pytest_npu.toolchains.contract import Executor, Job, Outputs, Toolchain

_PROBE_SECONDS = 300
_BATCH_BYTES = 512 * 2**20
_BATCH_SAMPLES = 1000
_TRACE_BATCH_SAMPLES = 16


class Launch(ConfigModel):
    """A toolchain's entry in npu.yaml. By default it runs in pytest's own interpreter."""

    python: Name | None = None
    command: NameList | None = None
    image: Name | None = None
    env: dict[str, Name] = {}
    engine: Name | None = None
    memory: Annotated[str, Field(pattern=r"^[0-9]+[mMgG]$")] = "8g"
    mounts: list[Name] = []

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.image and self.command:
            raise at_key("command", "give `image` or `command`, not both")
        for key in {"engine", "memory", "mounts"} & self.model_fields_set:
            if not self.image:
                raise at_key(key, f"`{key}` is for a container; give `image` too")
        return self


class VendorToolchain(Toolchain):
    driver: ClassVar[Path]
    """A script that calls driver_kit.serve(). Its action `version` returns the fingerprint."""
    install_line: ClassVar[str]
    """How to get the software, for the message that says it is missing."""
    image_python: ClassVar[str] = "python3"
    launch_schema: ClassVar[type[Launch]] = Launch

    def __init__(self, name: str, settings: Mapping[str, Any], root: Path) -> None:
        super().__init__(name, settings, root)
        self.launch = validate(self.launch_schema, dict(settings), None)
        self._fingerprints: dict[tuple[tuple[str, str], ...], dict[str, str] | UsageError] = {}

    def path(self, written: str) -> str:
        """Makes a setting's path absolute. Keeps symlinks, since a venv's python is one."""
        return os.path.normpath(self.root / Path(written).expanduser())

    def launcher(self) -> Launcher:
        launch = self.launch
        if launch.image:
            mounts = [self.path(mount) for mount in launch.mounts]
            container = Container(launch.image, launch.engine, launch.memory, mounts)
            return Launcher(launch.python or self.image_python, (), container, launch.env)

        def program(word: str) -> str:
            return self.path(word) if "/" in word else word

        prefix = [program(launch.command[0]), *launch.command[1:]] if launch.command else []
        python = launch.python if prefix else launch.python and program(launch.python)
        return Launcher(python, prefix, None, launch.env)

    def environment(self, target: Profile) -> dict[str, str]:
        """The environment variables that the driver's process needs for this target."""
        return {}

    def fingerprint(self, target: Profile) -> dict[str, str]:
        env = self.environment(target)
        key = tuple(env.items())
        if key not in self._fingerprints:
            try:
                self._fingerprints[key] = self._probe(env)
            except (FindingError, UsageError) as error:
                self._fingerprints[key] = UsageError(
                    f"the toolchain {self.name} is missing or broken: {error}\n{self.install_line}"
                )
        if isinstance(outcome := self._fingerprints[key], UsageError):
            raise outcome
        return outcome

    def _probe(self, env: Mapping[str, str]) -> dict[str, str]:
        launcher = self.launcher()
        image = {"image": launcher.container.digest()} if launcher.container else {}
        with tempfile.TemporaryDirectory(prefix="npu-", ignore_cleanup_errors=True) as folder:
            call = DriverCall(Path(folder), self.driver, ())
            try:
                call.make(
                    launcher, self.name, "version", {}, env, timeout=_PROBE_SECONDS, echo=False
                )
            except FindingError as error:
                last = call.log.strip().rpartition("\n")[2]
                detail = "" if last in str(error) else f" ({last:.200})"
                raise UsageError(f"{error}{detail}") from None
        versions = {name: str(value) for name, value in call.reply.items()}
        return versions | image | {"driver": file_digest(self.driver)}

    @contextmanager
    def call(
        self,
        job: Job,
        action: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        files: Mapping[str, Path] | None = None,
        samples: Iterable[Tensors] = (),
    ) -> Iterator[DriverCall]:
        """Runs one action in a new process. Its folder is then deleted, unless something fails."""
        folder = Path(tempfile.mkdtemp(prefix=f"{action}-", dir=job.folder))
        folder.chmod(0o755)  # a container may run as another user
        call = DriverCall(folder, self.driver, self.known_messages)
        call.send_files(files or {})
        call.send_samples(samples)
        env = self.environment(job.request.target)
        call.make(self.launcher(), self.name, action, arguments or {}, env)
        yield call
        shutil.rmtree(folder, ignore_errors=True)


class DriverRun(Executor):
    """Sends samples in batches to the driver's action `run`, and to `trace` if it can."""

    def __init__(
        self,
        toolchain: VendorToolchain,
        job: Job,
        arguments: Mapping[str, Any],
        files: Mapping[str, Path],
        *,
        evidence: Evidence = "independent",
        can_trace: bool = False,
    ) -> None:
        self._toolchain, self._job, self._files = toolchain, job, files
        self._arguments = dict(arguments)
        self.evidence, self.can_trace = evidence, can_trace

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        for tensors in self._in_batches("run", samples, _BATCH_SAMPLES):
            yield Outputs(
                {t.name: t.real for t in tensors},
                {t.name: t.codes for t in tensors if t.codes is not None},
                {t.name: t.encoding for t in tensors if t.encoding},
            )

    def trace(self, samples: Iterable[Tensors]) -> Iterator[list[Traced]]:
        return self._in_batches("trace", samples, _TRACE_BATCH_SAMPLES)

    def _in_batches(
        self, action: Literal["run", "trace"], samples: Iterable[Tensors], limit: int
    ) -> Iterator[list[Traced]]:
        remaining = iter(samples)
        for first in remaining:
            size = sum(array.nbytes for array in first.values())
            batch = chain([first], islice(remaining, min(limit - 1, _BATCH_BYTES // max(size, 1))))
            with self._toolchain.call(
                self._job, action, self._arguments, files=self._files, samples=batch
            ) as done:
                yield from done.results()
