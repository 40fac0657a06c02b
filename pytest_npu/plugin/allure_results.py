"""A result's parameters, steps and attachments, for Allure."""

import contextlib
from pathlib import Path
from typing import Any

from pytest_npu.judge.verdict import number
from pytest_npu.report.failure import finding_line
from pytest_npu.results import Result, Results


def describe(result: Result) -> None:
    import allure as typed_allure

    allure: Any = typed_allure
    allure.dynamic.title(
        f"{result.case} {result.target}-{result.toolchain}-{result.variant} {result.stage}"
    )
    allure.dynamic.parent_suite(result.target)
    allure.dynamic.suite(result.case)
    allure.dynamic.sub_suite(f"{result.toolchain} {result.variant}")
    # Parameters identify a test in its history, so no measurement may be one.
    for name in ("case", "target", "variant", "toolchain", "stage"):
        allure.dynamic.parameter(name, getattr(result, name))

    steps = [
        (
            f"{check.subject or result.stage}: {number(check.value, check.bound)} "
            f"against {check.limit} {number(check.bound)}",
            check.passed,
        )
        for check in result.checks
    ]
    steps += [(finding_line(finding), finding.severity != "error") for finding in result.findings]
    for title, passed in steps:
        with contextlib.suppress(AssertionError), allure.step(title):
            if not passed:
                raise AssertionError(title)

    allure.attach(result.model_dump_json(indent=2), "result", allure.attachment_type.JSON)
    if result.log:
        allure.attach("\n".join(result.log.tail), "log tail", allure.attachment_type.TEXT)


def describe_run(folder: Path, results: Results) -> None:
    lines = (f"{name}={value}\n" for name, value in results.run.environment.items())
    (folder / "environment.properties").write_text("".join(lines), encoding="utf-8")
