"""Task metrics: what the outputs are worth, to the source model and to the one under test."""

from pathlib import Path

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.labels import Labels
from pytest_npu.tasks.base import Scorer
from pytest_npu.tasks.classification import Classification
from pytest_npu.tasks.custom import CustomMetric
from pytest_npu.tasks.detection import Detection
from pytest_npu.tasks.segmentation import Segmentation

__all__ = ["Scorer", "scorers_for"]


def scorers_for(spec: Evaluation, labels: Labels | None, folder: Path) -> list[Scorer]:
    scorers: list[Scorer] = [
        CustomMetric(name, hook, folder) for name, hook in spec.metrics.items()
    ]
    match spec.effective_task:
        case "classification":
            scorers.append(Classification(spec, labels))
        case "detection":
            scorers.append(Detection(spec, labels, folder))
        case "segmentation":
            scorers.append(Segmentation(spec, labels))
    return scorers
