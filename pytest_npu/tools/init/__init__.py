"""Writes a first case for a model and its data."""

from pytest_npu.process.errand import run_errand
from pytest_npu.tools.init.draft import Draft, InitRequest
from pytest_npu.tools.init.text import case_text


def draft_case(wish: InitRequest) -> tuple[str, Draft]:
    """The case's text, and what was found out for it in a child process."""
    doing = f"reading {wish.model} and its data"
    reply = run_errand("pytest_npu.tools.init.probe:answer", wish.model_dump(mode="json"), doing)
    draft = Draft(**reply)
    return case_text(wish, draft), draft
