"""YAML files that remember their lines, so that every message can cite one."""

from pytest_npu.documents.reading import Document, read_document, read_text, shown
from pytest_npu.documents.validation import Section, at_key, validate

__all__ = ["Document", "Section", "at_key", "read_document", "read_text", "shown", "validate"]
