"""No report may look greener than its run."""

import pytest

from pytest_npu.report.overview import Overview
from tests.report.records import failure, record, result

GOOD, LATER = result(), result("compile")
BLOCKED = result("compile", "blocked", blocked_by="quantize")


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        (record(GOOD, LATER), "Passed"),
        (record(GOOD, shard="1/1"), "Passed"),
        (record(result(outcome="xfailed"), BLOCKED), "Passed"),
        (record(GOOD, shard="1/2"), "Passed in part"),
        (record(shard="2/2", other_shards=[GOOD.id]), "Passed in part"),
        (record(GOOD, planned=[GOOD.id, LATER.id], deselected=[LATER.id]), "Passed in part"),
        (record(GOOD, narrowed_by=["--lf"]), "Passed in part"),
        (record(GOOD, updated_baselines=True), "Passed in part"),
        (record(GOOD, result("compile", "skipped")), "Passed in part"),
        (record(failure(), LATER), "Failed"),
        (record(BLOCKED), "Failed"),
        (record(GOOD, BLOCKED), "Failed"),
        (record(GOOD, exit_status=1), "Failed"),
        (record(), "Incomplete"),
        (record(GOOD, complete=False), "Incomplete"),
        (record(GOOD, planned=[GOOD.id, LATER.id]), "Incomplete"),
        (record(GOOD, errors=["shard 2/2 is missing"]), "Incomplete"),
        (record(failure(), complete=False), "Failed and incomplete"),
    ],
)
def test_verdict(results, verdict):
    assert Overview(results).verdict == verdict
