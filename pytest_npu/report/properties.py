"""A result as flat properties, which is all that JUnit XML can hold."""

from pytest_npu.report.failure import one_line
from pytest_npu.results import Result


def flat_properties(result: Result) -> list[tuple[str, str | int | float]]:
    fields = ("case", "target", "variant", "toolchain", "stage", "outcome", "evidence", "samples")
    found = {name: getattr(result, name) for name in (*fields, "first_bad_layer")}
    found["findings"] = ",".join(dict.fromkeys(finding.code for finding in result.findings)) or None
    return [
        (one_line(f"npu.{name}"), one_line(value) if isinstance(value, str) else value)
        for name, value in (found | result.metrics).items()
        if value is not None
    ]
