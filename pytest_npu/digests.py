"""Content digests, from which cache keys and fingerprints are made."""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path


def digest_of(*values: object) -> str:
    """Digest of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_digest(path: Path) -> str:
    """A file's SHA-256; for a folder, a digest of its files' names and bytes."""
    if not path.is_dir():
        return file_digest(path)
    files = (file for file in path.rglob("*") if file.is_file())
    return digest_of({str(file.relative_to(path)): file_digest(file) for file in files})


def path_digest(path: Path) -> str:
    """Digest of a file's bytes or a folder's names; also defined for a path that is missing."""
    try:
        if path.is_dir():
            return digest_of(sorted(p.name for p in path.iterdir() if p.name != "__pycache__"))
        return file_digest(path)
    except OSError:
        return "unreadable"


@cache
def package_digest(name: str) -> str:
    """Digest of all the source code of an imported package, or of a single module."""
    module = sys.modules[name]
    files = [
        file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")
    ]
    return digest_of([path_digest(file) for file in sorted(files) or [Path(module.__file__ or "")]])
