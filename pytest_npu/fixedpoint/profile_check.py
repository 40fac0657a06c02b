"""Checks a model against a target's profile, with no data and no toolchain."""

from pytest_npu.config.targets import Profile
from pytest_npu.fixedpoint.placement import memory_findings, why_float
from pytest_npu.fixedpoint.quantizer.layers import group_layers
from pytest_npu.models.folding import fold
from pytest_npu.models.graph import Graph
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.models.work import work_by_node
from pytest_npu.policy import Placement
from pytest_npu.results import Finding, Metrics


def profile_findings(graph: Graph, target: Profile) -> tuple[list[Finding], Metrics]:
    """Report placement and memory problems. The size is estimated as one byte per weight."""
    strip_quantizers(graph)
    fold(graph)
    refused = why_float(graph, target)
    own = [node.name for node in graph.nodes if node.name not in graph.inserted]
    cpu_nodes = {name: refused[name] for name in own if name in refused}
    weights = sum(value.size for value in graph.constants.values())
    layers = sum(layer.kind != "float" for layer in group_layers(graph, refused, ()))
    placement = Placement(npu=[name for name in own if name not in refused], cpu=cpu_nodes)
    findings = placement.findings("compile", work_by_node(graph))
    findings += memory_findings(graph, target, weights, layers)
    return findings, placement.metrics() | {"weights": weights}
