"""The ways out for a value under `env`, other than the driver that it was meant for."""

import json
import sys

import pytest

from pytest_npu.errors import InputError, UsageError
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.process.commands import run_command
from pytest_npu.toolchains.builtin import Builtin
from tests.faults.sabotage import sabotage

SECRET = "hunter2-hunter2"
BOARD = f"devices: {{kl720: {{command: board, env: {{KEY: {SECRET}}}}}}}"


@pytest.mark.parametrize("owner", ["toolchains:\n  rknn:", "devices:\n  kl630:\n    command: x"])
@pytest.mark.parametrize(
    "env",
    [
        "KEY=${KEY}",
        "['KEY=${KEY}']",
        "{KEY=#}",
        "{KEY: [#]}",
        "{KEY: *#}",
        "{KEY: !# }",
        "{KEY: #]",
    ],
)
def test_a_mistake_in_npu_yaml_is_told_without_the_value(project, monkeypatch, owner, env):
    monkeypatch.setenv("KEY", SECRET)
    project.write("npu.yaml", f"{owner}\n    env: {env.replace('#', SECRET)}\n")
    with pytest.raises(InputError, match=r"npu\.yaml:\d") as raised:
        Matrix(project.root).toolchain("rknn")
    assert "hunter" not in str(raised.value)


def test_a_section_of_the_wrong_kind_is_not_quoted(project):
    project.write("npu.yaml", f"devices: [{{env: {{KEY: {SECRET}}}}}]")
    with pytest.raises(InputError, match=r"not a list$"):
        Matrix(project.root)


@pytest.mark.parametrize("end", ["raise KeyError(key)", "os.abort()"])
def test_a_child_that_prints_what_was_meant_for_another(project, end):
    sabotage(project, f"key = 'hunter2-' + 'hunter2'; print('error:', key); {end}")
    project.write("npu.yaml", BOARD)
    run = project.run_cells("630", stages=["convert"])
    assert "${KEY}" in run.output
    assert SECRET not in run.output + json.dumps(run.record)
    files = filter(lambda path: path.is_file(), project.root.glob(".npu_cache/**/*"))
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_a_toolchains_fingerprint_and_its_refusal(project, monkeypatch):
    def refuse(*_):
        raise UsageError(f"{SECRET} has expired")

    project.write("npu.yaml", BOARD)
    case = project.add_case()
    monkeypatch.setattr(Builtin, "fingerprint", lambda *_: {"version": "1", "licence": SECRET})
    result = project.run_cells("630", stages=["convert"]).result("convert")
    assert result["toolchain_fingerprint"] == {"version": "1", "licence": "${KEY}"}
    monkeypatch.setattr(Builtin, "fingerprint", refuse)
    with pytest.raises(UsageError, match=r"\$\{KEY\} has expired"):
        Matrix(project.root, ["630"]).cells(case)


def test_escaped_or_in_a_line_that_never_ends(tmp_path):
    env, printed = {"KEY": 'pass"\\word'}, []
    script = (
        "import json, os; key = os.environ['KEY']; print([key], json.dumps(key), key * 300_000)"
    )
    run_command([sys.executable, "-c", script], tmp_path, printed.append, env, env)
    assert set(b"".join(printed).replace(b"${KEY}", b"")) == set(b"['] \"\n")
