"""npu.yaml: what belongs to the project or the machine instead of a case."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_npu.cases.fields import CommaList, NameList
from pytest_npu.cases.thresholds import check_targets
from pytest_npu.documents import Document, Section, read_document, validate
from pytest_npu.targets import Catalogue

PROJECT_FILE = "npu.yaml"


class ProjectFile(Section):
    targets: CommaList | None = None
    profiles: NameList | None = None
    toolchains: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Project:
    settings: ProjectFile
    document: Document
    catalogue: Catalogue


def load_project(root: Path) -> Project:
    path = root / PROJECT_FILE
    document = read_document(path) if path.exists() else Document(path, {}, {})
    settings = validate(ProjectFile, document.data, document.where)
    catalogue = Catalogue(root / profile for profile in settings.profiles or [])
    check_targets(settings.targets or [], catalogue, document.where(("targets",)))
    return Project(settings, document, catalogue)
