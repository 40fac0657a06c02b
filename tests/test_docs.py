"""The manual's examples must load, its links must lead somewhere, and it must leave nothing out."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from pytest_npu import cli
from pytest_npu.baselines.file import read_baseline
from pytest_npu.cases.case import load_case
from pytest_npu.cases.limits import StageLimits
from pytest_npu.cases.project import ProjectFile, load_project
from pytest_npu.cases.schema import Evaluation, Preprocess, Quantization, Settings
from pytest_npu.cases.thresholds import ProjectThresholds
from pytest_npu.results import DEFAULT_SEVERITY, Result, Run
from pytest_npu.targets import Catalogue
from pytest_npu.toolchains.registry import load_toolchain

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
MANUAL = "\n".join(PAGES.values())


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(text, id=f"{page.name}-{index}")
        for page in sorted(PAGES)
        for index, text in enumerate(pattern.findall(PAGES[page]))
    ]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_yaml_example_loads(project, monkeypatch, text):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "value")
    written = yaml.safe_load(text)
    if "extends" in written:
        assert Catalogue([project.write("mychip.yaml", text)]).match("mychip")
    elif "format" in written:
        assert read_baseline(project.write("a.baseline.yaml", text))
    elif written.keys() <= {"defaults", "overrides"}:
        assert ProjectThresholds(project.write("thresholds.yaml", text), Catalogue())
    elif written.keys() <= ProjectFile.model_fields.keys():
        project.write("chips/mychip.yaml", "extends: kl630")
        loaded = load_project(project.write("npu.yaml", text).parent)
        assert all(load_toolchain(name, loaded) for name in loaded.settings.toolchains)
    else:
        needed = {"model": "m.onnx", "evaluation": "test.npy"}
        rest = "".join(f"{key}: {value}\n" for key, value in needed.items() if key not in written)
        assert load_case(project.write("a.npu.yaml", text + rest))


@pytest.mark.parametrize(
    "text", [each for each in blocks("(?:sh|console)") if "pytest-npu " in each.values[0]]
)
def test_a_command_example_parses(text):
    for line in re.findall(r"^(?:\$ )?pytest-npu (.*)", text.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(re.sub(r"[][]|&&.*", "", line), comments=True)  # [optional] too
        assert cli._parser(words).parse_args(words).run


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_name_is_documented(pytestconfig):
    sections = (
        Settings,
        Evaluation,
        Preprocess,
        Quantization,
        StageLimits,
        ProjectFile,
        Result,
        Run,
    )
    names = [name for section in sections for name in section.model_fields]
    options = [f"--{name.replace('_', '-')}" for name in vars(pytestconfig.option) if "npu" in name]
    missing = [
        name
        for name in (*names, *DEFAULT_SEVERITY, *cli.COMMANDS, *options)
        if not re.search(rf"[`. ]{name}[`:= ]", MANUAL)
    ]
    assert not missing
