"""`check`: compares a model with the profiles of targets."""

from pathlib import Path

from pytest_npu.config.schema import ModelSpec
from pytest_npu.config.targets import Profile
from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.results import Finding, Metrics

ForEachTarget = list[tuple[list[Finding], Metrics]]


class CheckModel(ChildJob[ForEachTarget]):
    activity = "reading {model.path}"
    model: ModelSpec
    targets: list[Profile]

    def run(self, workspace: Workspace) -> ForEachTarget:
        from pytest_npu.fixedpoint.profile_check import profile_findings
        from pytest_npu.models.files import about_model, open_model
        from pytest_npu.models.graph import Graph

        with about_model(path := Path(self.model.path)):
            model = open_model(path, self.model.input_shapes, self.model.outputs).graph().to_model()
        return [profile_findings(Graph.from_model(model), target) for target in self.targets]
