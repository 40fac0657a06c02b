import pytest

from tests import tiny_model

UNUSED_LIMIT = "defaults: {quantize: {outputs: {%ss: {min_sqnr_db: 1}}}, findings: %s}"


@pytest.mark.parametrize(
    ("settings", "strict", "findings", "severity"),
    [
        ("{}", False, "{}", "warning"),
        ("{}", True, "{}", "error"),
        ("strict: true", False, "{}", "error"),
        ("{}", True, "{limit-unused: ignore}", None),
    ],
)
def test_strict_mode_raises_only_what_went_unchecked(
    shared_project, settings, strict, findings, severity
):
    shared_project.add_case()
    shared_project.write("npu.yaml", settings)
    output = tiny_model.classifier().graph.output[0].name
    shared_project.write("thresholds.yaml", UNUSED_LIMIT % (output, findings))
    result = shared_project.run_cells("630", stages=["quantize"], strict=strict).result("quantize")
    severities = {finding["code"]: finding["severity"] for finding in result["findings"]}
    assert severities.get("limit-unused") == severity
    assert severities["budget-unresolvable"] == "warning"
    assert result["outcome"] == ("failed" if severity == "error" else "passed")
