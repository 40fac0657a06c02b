"""Follows docs/getting-started.md from its first case on, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.manual import ROOT, blocks, transcript


def pattern(shown):
    """`...` stands for any text, and a decimal for any other, since CPUs differ."""
    exact = re.escape(" ".join(shown.split())).replace(re.escape("..."), ".*")
    return re.sub(r"(?<![\w.])\d+\\\.\d+", r"\\d+(\\.\\d+)?", exact)


def check_output(command, shown, done):
    failed = any(" failed" in line for line in shown)
    assert done.returncode == int(failed), f"{command}\n{done.stdout}"
    lines = (" ".join(line.split()) for line in done.stdout.splitlines())
    for wanted in shown:  # each search goes on where the last one ended
        found = any(re.fullmatch(pattern(wanted), line) for line in lines)
        assert found, f"{command} did not print: {wanted}\n{done.stdout}"


def test_the_commands_print_what_the_page_shows(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "clone"
    folder.mkdir()
    (folder / "model_suite").symlink_to(ROOT / "model_suite")
    project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    for language, text in blocks("docs/getting-started.md"):
        if language == "yaml":
            (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)
        for command, shown in transcript(text):
            if command.startswith("cd "):
                folder = (folder / command.removeprefix("cd ")).resolve()
                continue
            done = subprocess.run(
                command,
                shell=True,
                cwd=folder,
                env=project.environment(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            check_output(command, shown, done)

    assert (folder / "mobile.baseline.yaml").exists()
    assert (folder / "report.html").exists()
