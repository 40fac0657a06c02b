"""The `convert` stage of any toolchain that starts from a plain ONNX file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Build, Executor, Job, Outputs


def convert_to_onnx(job: Job) -> Build:
    """Opset 13 or later, with fixed shapes, cut and folded; QDQ if the source is quantized."""
    from pytest_npu.models.folding import fold

    graph = job.source().graph()
    fold(graph)
    (job.folder / "converted.onnx").write_bytes(graph.to_model().SerializeToString())
    return Build(artifact="converted.onnx")


class OnnxRun(Executor):
    def __init__(self, model: Path) -> None:
        from pytest_npu.models.runtime import Session

        # Where the graph is QDQ, its integer rewrites would give answers that vary by CPU.
        settings = {"session.disable_quant_qdq": "1"}
        self._session = Session(model.read_bytes(), settings=settings)

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        return (Outputs(self._session.run(sample)) for sample in samples)
