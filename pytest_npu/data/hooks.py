"""Users' `file.py:function` hooks, and a record of every local file that they read."""

import contextlib
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pytest_npu.config.schema import HOOK
from pytest_npu.data.folders import locate
from pytest_npu.digests import digest_of, path_digest
from pytest_npu.errors import InputError, Key, suggest
from pytest_npu.tensors import Array

_INSTALLED = (f"{sysconfig.get_path('stdlib')}/", f"{Path(__file__).parents[1]}/")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/")


class _Reads:
    """Records the files that hooks read. A process has one, as an audit hook cannot be removed."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.listening = False
        self.homes: set[str] = set()  # the folders of cases and hooks, which are always local
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.listening or event not in ("open", "os.listdir", "os.scandir"):
            return
        writes = event == "open" and arguments[2] & os.O_WRONLY
        importing = "importlib._bootstrap" in sys._getframe(1).f_code.co_filename
        if not (writes or importing or isinstance(arguments[0], int)):
            self.note(os.fsdecode(arguments[0] or "."))

    def _is_local(self, path: str) -> bool:
        for home in self.homes:
            if f"{path}/".startswith(home):
                inside = path[len(home) - 1 :]
                if not any(folder in inside for folder in _PACKAGE_FOLDERS):
                    return not path.startswith(_INSTALLED)
        installed = path.startswith(_INSTALLED) or any(f in path for f in _PACKAGE_FOLDERS)
        return not installed and (path.startswith("/dev/shm/") or not path.startswith(_SYSTEM))

    def note(self, name: str) -> None:
        path = os.path.abspath(name)  # noqa: PTH100 (links stay as the hook named them)
        if path in self.digests or not self._is_local(path):
            return
        was_listening, self.listening = self.listening, False
        self.digests[path] = path_digest(Path(path))
        self.listening = was_listening


@cache
def _reads() -> _Reads:
    return _Reads()


def files_read_by_hooks() -> dict[str, str]:
    """Digests by absolute path: the hooks' files, their local imports, and what they opened."""
    return dict(_reads().digests)


def hooks_digest() -> str | None:
    """A digest of the contents of those files, or None if there are none."""
    digests = sorted(digest for path, digest in _reads().digests.items() if Path(path).is_file())
    return digest_of(digests) if digests else None


class Hook:
    def __init__(self, text: str, folder: Path, key: Key) -> None:
        match = HOOK.fullmatch(text)
        assert match is not None
        self.text, self._folder, self._key = text, folder, key
        self._path = locate(folder.absolute(), match["file"])
        if not self._path.is_file():
            raise InputError(f"hook {text}: there is no file {self._path}", key=key)
        _reads().homes |= {f"{os.path.abspath(home)}/" for home in (folder, self._path.parent)}  # noqa: PTH100
        with self.running():
            module = _import(self._path)
        function = getattr(module, match["function"], None)
        if not callable(function):
            names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            advice = suggest(match["function"], names)
            raise InputError(f"hook {text}: the file has no such function; {advice}", key=key)
        self._function = function
        self._parameters = inspect.signature(function).parameters

    def __call__(self, *arguments: Any, **offered: Any) -> Any:
        """Call the function, with only those keyword arguments that it declares."""
        wanted = {name: value for name, value in offered.items() if name in self._parameters}
        with self.running():
            return self._function(*arguments, **wanted)

    def array(self, value: Any, what: str) -> Array:
        """Convert something that the hook returned to an array."""
        with self.running(), contextlib.suppress(ValueError):  # a lazy image is read here
            if not (array := np.asarray(value)).dtype.hasobject:
                return array
        raise self.error(f"{what} is a {type(value).__name__}, not one array of numbers")

    def error(self, message: str) -> InputError:
        return InputError(f"hook {self.text}: {message}", key=self._key)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        reads, known = _reads(), len(sys.modules)
        try:
            with contextlib.chdir(self._folder):
                reads.listening = True
                yield
        except (Exception, SystemExit) as error:
            reads.listening = False
            traceback.print_exc()
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == str(self._path)]
            place = f" at {self._path.name}:{own[-1].lineno}" if own else ""
            raise self.error(f"raised {type(error).__name__}{place}: {error}") from None
        finally:
            reads.listening = False
        for module in list(sys.modules.values())[known:]:
            if isinstance(file := getattr(module, "__file__", None), str):
                reads.note(file)


@cache
def _import(path: Path) -> ModuleType:
    _reads().note(str(path))
    sys.dont_write_bytecode = True  # users' folders are read-only
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(f"npu_hook_{len(sys.modules)}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Always compile: cached bytecode would miss an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
