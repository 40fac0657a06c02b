"""What can be said of the data before any toolchain sees it."""

from collections.abc import Sequence

from pytest_npu.results import Finding

FEW_CALIBRATION_SAMPLES = 20


def calibration_findings(calibration: Sequence[str], evaluation: Sequence[str]) -> list[Finding]:
    """From the digests of the samples."""
    findings = []
    distinct = set(calibration)
    if len(distinct) < FEW_CALIBRATION_SAMPLES:
        findings.append(
            Finding(
                code="calibration-small",
                message=f"calibration has {len(distinct)} distinct sample(s), so its ranges may be "
                "too narrow for other data",
                hint="Kneron asks for 100 or more, and TI's default is 20",
            )
        )
    if shared := sum(digest in distinct for digest in evaluation):
        findings.append(
            Finding(
                code="calibration-overlap",
                message=f"{shared} of {len(evaluation)} evaluation samples are also "
                "calibration samples, which flatters the figures",
                hint="evaluate on other data; `skip: N` leaves out the first N samples",
            )
        )
    return findings
