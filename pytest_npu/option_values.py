"""Values of options that the plugin and the command share. It must stay cheap to import."""

import argparse
from pathlib import Path

CACHE_FOLDER = ".npu_cache"


def names(text: str) -> list[str]:
    # An unset variable in `--npu-target=$CHIP` must not come to mean "any target".
    if not all(found := [name.strip() for name in text.split(",")]):
        raise argparse.ArgumentTypeError(f"'{text}' holds an empty name")
    return found


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def create_cache_folder(folder: Path) -> None:
    """Creates the folder of `--npu-cache-dir`, hidden from git, unless it exists."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
