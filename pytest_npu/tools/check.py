"""`check`: a model against profiles. This module is also the child process that reads the model."""

from pathlib import Path

from pytest_npu.config.schema import ModelSpec
from pytest_npu.config.targets import Profile
from pytest_npu.results import Finding, Metrics, Record


class Question(Record):
    model: ModelSpec
    targets: list[Profile]


class Answer(Record):
    findings: list[Finding]
    figures: Metrics


def answer(**question: object) -> list[Answer]:
    from pytest_npu.fixedpoint.profile_check import profile_findings
    from pytest_npu.models.files import about_model, open_model
    from pytest_npu.models.graph import Graph

    asked = Question.model_validate(question)
    path = Path(asked.model.path)
    with about_model(path):
        model = open_model(path, asked.model.input_shapes, asked.model.outputs).graph().to_model()
    found = (profile_findings(Graph.from_model(model), target) for target in asked.targets)
    return [Answer(findings=findings, figures=figures) for findings, figures in found]
