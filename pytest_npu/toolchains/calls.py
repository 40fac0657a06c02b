"""The host's side of a call to a driver. driver_kit.py describes the files that they trade."""

import json
import os
import re
import shutil
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu import tensor_store
from pytest_npu.errors import FindingError
from pytest_npu.process.launchers import Launcher
from pytest_npu.process.logs import KnownMessage, readable
from pytest_npu.process.redaction import redacted
from pytest_npu.tensors import Encoding, Tensors, Traced

_KIT = Path(__file__).with_name("driver_kit.py")
_LOG_KEPT = 8 * 2**20


class DriverCall:
    def __init__(self, folder: Path, driver: Path, known: Sequence[KnownMessage]) -> None:
        self.folder = folder
        self.reply: dict[str, Any] = {}
        self.sample_count = 0
        self._inputs: list[str] = []
        self._output = bytearray()
        self._fatal = [re.compile(message.pattern) for message in known if message.fatal]
        self._fatal_line: str | None = None
        for name in ("samples", "results", "pytest_npu/toolchains"):
            (folder / name).mkdir(parents=True)
        # The driver imports the kit by its usual name, and finds this copy first.
        (folder / "pytest_npu/__init__.py").touch()
        (folder / "pytest_npu/toolchains/__init__.py").touch()
        shutil.copyfile(tensor_store.__file__, folder / "pytest_npu/tensor_store.py")
        shutil.copyfile(_KIT, folder / "pytest_npu/toolchains" / _KIT.name)
        (folder / "driver.py").write_bytes(b"#!/usr/bin/env python3\n" + driver.read_bytes())
        (folder / "driver.py").chmod(0o755)

    @property
    def log(self) -> str:
        """What the driver printed; of a flood, the end."""
        return readable(bytes(self._output))

    def send_files(self, files: Mapping[str, Path]) -> None:
        """As copies, since vendors' tools overwrite what they are given."""
        for name, path in files.items():
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, self.folder / name)

    def send_samples(self, samples: Iterable[Tensors]) -> None:
        for sample in samples:
            self._inputs = list(sample)
            for k, array in enumerate(sample.values()):
                np.save(self.folder / f"samples/{self.sample_count}_{k}.npy", array)
            self.sample_count += 1

    def make(
        self,
        launcher: Launcher,
        who: str,
        action: str,
        arguments: Mapping[str, Any],
        env: Mapping[str, str],
        *,
        timeout: float | None = None,
        echo: bool = True,
    ) -> None:
        """Success takes an exit with 0, a reply, and no line that is known to be fatal."""

        def listen(lines: bytes) -> None:
            if echo:
                os.write(2, lines)
            self._output += lines
            del self._output[:-_LOG_KEPT]
            for line in readable(lines).split("\n") if self._fatal and not self._fatal_line else ():
                if any(pattern.search(line) for pattern in self._fatal):
                    self._fatal_line = line.strip()
                    break

        order = {"inputs": self._inputs, "samples": self.sample_count}
        order |= {"action": action, "arguments": dict(arguments)}
        (self.folder / "call.json").write_text(json.dumps(order))
        try:
            ended = launcher.run_script("driver.py", self.folder, listen, env=env, timeout=timeout)
        except OSError as error:
            cause = f"{error.filename or 'the process'}: {error.strerror}"
            raise FindingError("toolchain-error", f"{who} cannot be started: {cause}") from None
        doing = f"{who} ({action})"
        if ended.timed_out:
            raise FindingError("timeout", f"{doing} took more than {timeout:g} s")
        if ended.status < 0:
            hint = "it may have run out of memory" if ended.status == -signal.SIGKILL else None
            raise FindingError("crash", f"{doing} {ended.describe()}", hint)
        reply = self._read_reply(launcher.env)
        if "problem" in reply:
            code, message, hint = reply["problem"]
            raise FindingError(code, f"{doing}: {message}", hint)
        if ended.status or "result" not in reply:
            code = "crash" if ended.status else "toolchain-error"
            raise FindingError(code, f"{doing} {ended.describe()} before it had finished")
        if self._fatal_line:
            raise FindingError(
                "toolchain-error", f"{doing} returned, but printed: {self._fatal_line:.300}"
            )
        self.reply = reply["result"]

    def _read_reply(self, secrets: Mapping[str, str]) -> dict[str, Any]:
        path = self.folder / "reply.json"
        try:
            reply: dict[str, Any] = json.loads(path.read_bytes())
        except (OSError, ValueError):
            return {}
        if "problem" in reply:
            text = reply["problem"][1].encode(errors="replace")
            reply["problem"][1] = redacted(text, secrets).decode()
            path.write_text(json.dumps(reply))
        return reply

    def keep(self, name: str, destination: Path) -> Path:
        """Move a file or folder that the driver must have written out of the call's folder."""
        path = self.folder / name
        if not path.exists() or not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
            raise FindingError("toolchain-error", f"the toolchain returned, but left no {name}")
        return Path(shutil.move(path, destination))

    def results(self) -> Iterator[list[Traced]]:
        for index in range(self.sample_count):
            path = self.folder / f"results/{index}.tensors"
            if not path.exists():
                raise FindingError(
                    "toolchain-error",
                    f"the toolchain gave results for {index} of {self.sample_count} samples",
                )
            yield [
                Traced(
                    name, given.get("values"), given.get("codes"), known and Encoding(*known), node
                )
                for (name, known, node), given in tensor_store.read_records(path)
            ]
