import pytest

from pytest_npu.judge.verdict import compare_with_xfail
from tests.report.records import result

CHECKS = [
    {"limit": limit, "subject": subject, "value": 1, "bound": 2, "origin": "", "passed": passed}
    for limit, subject, passed in [
        ("min_sqnr_db", "a.1", False),
        ("min_sqnr_db", "b", False),
        ("min_sqnr_db", "c", True),
        ("max_cpu_nodes", None, False),
        ("max_mismatches", "b", False),  # a bit-mismatch, which takes an entry of its own
    ]
]


@pytest.mark.parametrize(
    ("expected", "code", "named"),
    [
        (None, None, None),
        ("min_sqnr_db max_cpu_nodes", None, None),
        ("min_sqnr_db.a.1 min_sqnr_db.b max_cpu_nodes", None, None),
        ("min_sqnr_db", "limit-missed", "max_cpu_nodes"),
        ("min_sqnr_db.a.1 max_cpu_nodes", "limit-missed", "min_sqnr_db.b"),
        ("min_sqnr_db min_sqnr_db.c max_cpu_nodes", "unexpected-pass", "min_sqnr_db.c"),
    ],
)
def test_exactly_the_named_limits_must_be_missed(expected, code, named):
    found = compare_with_xfail(
        expected and expected.split(), result("compile", checks=CHECKS), "f:1"
    )
    told = [(finding.code, finding.message.split()[1]) for finding in found]
    assert told == ([(code, named)] if code else [])
