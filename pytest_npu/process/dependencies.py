"""What users' code learns from outside its arguments, so that a cached result can be checked.

A dependency is KIND:NAME, with a digest of its state. A child process records them, and a later
run uses its result only if every one still has that state.
"""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pytest_npu.digests import digest_of, path_digest
from pytest_npu.process.fork_client import CHILD_ENVIRONMENT

_OURS_AND_PYTHON = (f"{sysconfig.get_path('stdlib')}/", f"{Path(__file__).parents[1]}/")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_SYSTEM_FILES = ("/etc/", "/usr/share/", "/usr/lib/")
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_READS = ("open", "os.listdir", "os.scandir")
_UNTRACEABLE = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect")


def _kind_of_path(path: str) -> str:
    """A folder counts only by being one, since `resolve()` looks at every parent folder."""
    return "folder" if Path(path).is_dir() else path_digest(Path(path))


@cache
def _installed_packages(_: str) -> str:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    packages = (package for folder in folders for package in Path(folder).glob("*.*-info"))
    return digest_of(sorted((package.name, _recorded_hashes(package)) for package in packages))


def _recorded_hashes(package: Path) -> list[str]:
    """The installer's list of a package's files, since users install new code under one version.

    Metadata and scripts are left out: they differ between two installations of the same code.
    """
    try:
        lines = (package / "RECORD").read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
    others = (f"{package.name}/", "../")
    return sorted(line for line in lines if "=" in line and not line.startswith(others))


_STATE_OF: dict[str, Callable[[str], str]] = {
    "read": lambda path: path_digest(Path(path)),
    "tested": _kind_of_path,  # by `exists` and its like, or by an import that failed
    "system": lambda path: path_digest(Path(path)),
    "variable": lambda name: digest_of(CHILD_ENVIRONMENT.get(name, os.environ.get(name))),
    "packages": _installed_packages,
    "untraceable": lambda _: os.urandom(8).hex(),  # never the same again
}
_MOVE_WITH_THE_CASE = ("read", "tested")


def relative_to(dependencies: Mapping[str, str], folder: Path) -> dict[str, str]:
    moved = {}
    for dependency, state in dependencies.items():
        kind, _, name = dependency.partition(":")
        name = os.path.relpath(name, folder) if kind in _MOVE_WITH_THE_CASE else name
        moved[f"{kind}:{name}"] = state
    return moved


def are_unchanged(dependencies: Mapping[str, str], folder: Path) -> bool:
    for dependency, state in dependencies.items():
        kind, _, name = dependency.partition(":")
        if _STATE_OF[kind](str(folder / name) if kind in _MOVE_WITH_THE_CASE else name) != state:
            return False
    return True


def _is_importing_a_package() -> bool:
    """Whether the innermost module that is being run belongs to an installed package."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "<module>":
            is_installed = any(folder in frame.f_code.co_filename for folder in _PACKAGE_FOLDERS)
            return is_installed and "importlib" in (frame.f_back or frame).f_code.co_filename
    return False


class Recorder:
    """A process has only one, since an audit hook cannot be removed."""

    def __init__(self) -> None:
        self.states: dict[str, str] = {}
        self.homes: set[str] = set()  # the folders of cases and hooks, which are always local
        self._listening = False
        sys.addaudithook(self._audit)

    def files_read(self) -> dict[str, str]:
        """The digests of the local files and folders that were read, by absolute path."""
        read = (name for name in self.states if name.startswith("read:"))
        return {name.removeprefix("read:"): self.states[name] for name in read}

    def note(self, kind: str, name: str = "") -> None:
        if f"{kind}:{name}" not in self.states:
            was_listening, self._listening = self._listening, False
            self.states[f"{kind}:{name}"] = _STATE_OF[kind](name)
            self._listening = was_listening

    def note_path(self, kind: str, name: Any) -> None:
        if isinstance(name, int):
            return
        path = os.path.abspath(os.fsdecode(name or "."))  # noqa: PTH100 (links stay as named)
        home = next((home for home in self.homes if f"{path}/".startswith(home)), None)
        below_home = path[len(home) - 1 :] if home else path
        if path.startswith(_OURS_AND_PYTHON) or any(f in below_home for f in _PACKAGE_FOLDERS):
            return  # the dependency `packages` stands for these
        if home or path.startswith("/dev/shm/") or not path.startswith(_SYSTEM_FILES + _NOT_FILES):
            self.note(kind, path)
        elif kind == "read" and path.startswith(_SYSTEM_FILES):
            self.note("system", path)

    def is_file(self, path: str | Path) -> bool:
        """A test that is not recorded."""
        was_listening, self._listening = self._listening, False
        is_file = os.path.isfile(path)  # noqa: PTH113 (it never raises)
        self._listening = was_listening
        return is_file

    def note_modules(self, kind: str, first: int = 0) -> None:
        """Note the files of the local modules, from the one with this index in `sys.modules`."""
        self.note("packages")
        if len(sys.modules) > first:
            for module in list(sys.modules.values())[first:]:
                if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                    self.note_path(kind, file)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._listening:
            return
        if event in _UNTRACEABLE:
            if not _is_importing_a_package():  # many ask the system about itself as they load
                self.note("untraceable")
        elif event == "sqlite3.connect":
            self.note_path("tested", arguments[0])
        elif event in _READS:
            writes = event == "open" and arguments[2] & os.O_WRONLY
            if not writes and "importlib._bootstrap" not in sys._getframe(1).f_code.co_filename:
                self.note_path("read", arguments[0])

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As the last entry of `sys.meta_path`, this sees each import that is about to fail."""
        last_part = name.rpartition(".")[2]
        for folder in path or sys.path:
            for candidate in (last_part, f"{last_part}.py"):
                self.note_path("tested", Path(folder, candidate))

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Record while the body runs. These functions raise no audit event, so they are wrapped."""
        watched = [(os, name, self._note_test) for name in ("stat", "lstat", "access")]
        watched.append((type(os.environ), "__getitem__", self._note_variable))  # type: ignore[arg-type]
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in watched]
        modules, was_listening = len(sys.modules), self._listening
        for owner, name, note in watched:
            setattr(owner, name, self._noting(getattr(owner, name), note))
        sys.meta_path.append(self)
        self._listening = True
        try:
            yield
        finally:
            self._listening = was_listening
            sys.meta_path.remove(self)
            for owner, name, original in originals:
                setattr(owner, name, original)
        self.note_modules("read", modules)

    def _noting(self, function: Callable[..., Any], note: Callable[..., None]) -> Any:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            if self._listening and arguments:
                note(*arguments)
            return function(*arguments, **options)

        return wrapper

    def _note_test(self, path: Any, *_: object) -> None:
        self.note_path("tested", path)

    def _note_variable(self, _: object, name: str | bytes) -> None:
        self.note("variable", os.fsdecode(name))


@cache
def recorder() -> Recorder:
    return Recorder()
