"""One real run with a hostile output name, and all that it writes."""

import json
import re
from xml.etree import ElementTree

import onnx
import pytest

from pytest_npu.plugin.allure_results import describe_run
from pytest_npu.report.failure import one_line
from tests.project import PATIENCE
from tests.report import records

NAME = records.HOSTILE.replace("\0", "\1")  # onnxruntime ends a name at a NUL
VARIANTS = """\
toolchain: faulty
variants:
  tight: {thresholds: {quantize: {min_sqnr_db: 90}}}
  rounding: {options: {faulty: {fault: wrong-rounding, stage: compile}}}
  crash: {options: {faulty: {fault: abort, stage: quantize}}}
  lost: {calibration: "\\e[2J<b>.npy"}
  known:
    options: {faulty: {fault: exception, stage: quantize}}
    xfail: [{stage: quantize, finding: toolchain-error, reason: reported}]
"""


@pytest.fixture(scope="module")
def run(shared_project):
    project = shared_project.use_stand_ins()
    project.add_case(VARIANTS)
    model = onnx.load(project.root / "model.onnx")
    model.graph.output[0].name = model.graph.node[-1].output[0] = NAME
    model.graph.node[-1].name = NAME
    onnx.save(model, project.root / "model.onnx")
    files = "--junitxml=junit.xml", "--alluredir=allure", "--npu-html=r.html", "--npu-markdown=r.md"
    explain = f"--npu-explain={PATIENCE}"
    return project.pytest("--npu-target=630", "-m", "not convert", explain, *files)


@pytest.fixture(scope="module")
def allure(run, shared_project):
    folder = shared_project.root / "allure"
    tests = (json.loads(path.read_text()) for path in folder.glob("*-result.json"))
    return folder, {test["name"].removeprefix("net kl630-faulty-"): test for test in tests}


def test_the_name_stays_text_everywhere(run, shared_project):
    assert run.status == 1
    assert one_line(NAME) in run.output
    junit = ElementTree.parse(shared_project.root / "junit.xml")
    assert any(one_line(NAME) in each.text for each in junit.iter("failure"))
    html, markdown = ((shared_project.root / name).read_text() for name in ("r.html", "r.md"))
    assert "&lt;img src=x" in html
    assert "<img" not in html
    assert all("1.0 (a stand-in)" in text for text in (html, markdown))
    for text in (run.output, markdown, html):
        assert not re.search("[\x1b\x01\u202e]", text)
    assert not re.search(r"^\s*::error", run.output + markdown, re.MULTILINE)


def test_each_test_that_is_not_green_is_in_one_allure_category(allure):
    folder, tests = allure
    categories = json.loads((folder / "categories.json").read_text())
    found = {
        name: [
            category["name"]
            for category in categories
            if test["status"] in category["matchedStatuses"]
            and re.fullmatch(category["messageRegex"], test["statusDetails"]["message"])
        ]
        for name, test in tests.items()
        if test["status"] != "passed"
    }
    assert found == {
        "tight quantize": ["Accuracy"],
        "rounding compile": ["Bit mismatch"],
        "crash quantize": ["Crash"],
        "lost quantize": ["Configuration"],
        "known quantize": ["Expected failures"],
        **{f"{n} compile": ["Blocked by an earlier stage"] for n in ("crash", "lost", "known")},
    }


def test_allure_has_the_plots(allure):
    folder, tests = allure
    plots = {
        each["name"]: "".join(ElementTree.parse(folder / each["source"]).getroot().itertext())
        for each in tests["tight quantize"]["attachments"]
        if each["type"] == "image/svg+xml"
    }
    assert plots.keys() == {"outputs, worst first", "error by layer"}
    assert all(one_line(NAME) in text for text in plots.values())


def test_allure_has_the_environment(tmp_path):
    describe_run(tmp_path, records.hostile_record())
    facts = dict(
        [part.text for part in each]
        for each in ElementTree.parse(tmp_path / "environment.xml").getroot()
    )
    assert facts["run"].startswith("Failed and incomplete.")
    text = one_line(records.HOSTILE)
    assert facts[text] == facts[f"toolchain {text}"] == text
