"""Writes reports atomically and removes old ones, so that a report is complete and current."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_npu.errors import InputError

if TYPE_CHECKING:  # the plugin imports this module before it has collected a case
    from pytest_npu.results import Results


def report_text(kind: str, results: "Results", against: "Results | None" = None) -> str:
    if kind == "html":
        from pytest_npu.report.html import html_report

        return html_report(results)
    if kind == "markdown":
        from pytest_npu.report.markdown import markdown_report

        return markdown_report(results, against)
    return results.model_dump_json(indent=1) + "\n"


def remove_stale(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_file() and not _is_stream(path):
            path.unlink()


def write_report(path: Path, text: str) -> None:
    content = text.encode(errors="backslashreplace")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """Whether the path is a pipe or device. /dev/stdout is, even if redirected to a file."""
    is_standard = path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return is_standard or (path.exists() and not path.is_file())
