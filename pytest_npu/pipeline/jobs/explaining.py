"""Jobs that explain a failure. None of them has a say in a verdict."""

from pytest_npu.compare.layers.analysis import analyse
from pytest_npu.fixedpoint.profile_check import profile_findings
from pytest_npu.models.graph import Graph
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.pipeline.protocol import Findings
from pytest_npu.results import LayerAnalysis, Slices


def float_graph(context: Context) -> Graph:
    graph = context.source.graph()
    strip_quantizers(graph)
    return graph


def analyse_layers(context: Context) -> LayerAnalysis:
    order = context.order
    executor = context.toolchain.executor(order.stage, context.job)
    if executor is None or not executor.can_trace:
        return LayerAnalysis(note=f"{order.toolchain} cannot trace the layers of {order.stage}")
    traces = paired(executor.trace, context.samples(order.arguments["samples"]))
    return analyse(
        float_graph(context),
        ((sample.inputs, trace) for sample, trace in traces),
        order.arguments["runs"],
        {name: Slices(**where) for name, where in order.arguments["focus"].items()},
    )


def check_profile(context: Context) -> Findings:
    return Findings(findings=profile_findings(context.source.graph(), context.order.target)[0])
