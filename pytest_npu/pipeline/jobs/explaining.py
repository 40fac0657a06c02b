"""Jobs that explain a failure. They cannot change a verdict."""

from pytest_npu.compare.layers.analysis import analyse
from pytest_npu.fixedpoint.profile_check import profile_findings
from pytest_npu.models.graph import Graph
from pytest_npu.models.source import Source
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs import AnalyseLayers, CheckProfile
from pytest_npu.pipeline.jobs.opening import Execution, open_source
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.results import Finding, LayerAnalysis


def float_graph(source: Source) -> Graph:
    graph = source.graph()
    strip_quantizers(graph)
    return graph


def analyse_layers(job: AnalyseLayers, workspace: Workspace) -> LayerAnalysis:
    execution = Execution(job, workspace)
    executor = execution.executor()
    if executor is None or not executor.can_trace:
        name = execution.toolchain.name
        return LayerAnalysis(note=f"{name} cannot trace the layers of {execution.stage}")
    traces = paired(executor.trace, execution.samples(job.samples))
    samples = ((sample.inputs, trace) for sample, trace in traces)
    return analyse(float_graph(execution.source), samples, job.float_runs, job.focus)


def check_profile(job: CheckProfile) -> list[Finding]:
    return profile_findings(open_source(job.model).graph(), job.target)[0]
