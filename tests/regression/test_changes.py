"""A change that a baseline or `--against` shows is also shown by the other comparisons."""

import pytest

from pytest_npu.errors import InputError
from pytest_npu.regression.changes import changes_from_run, diff_results
from tests.report.records import failure, record, result


def limited(bound):
    check = {"limit": "min_sqnr_db", "value": 31.0, "bound": bound, "origin": "", "passed": True}
    return {"checks": [check]}


def saved(path, *results):
    path.write_text(record(*results).model_dump_json(), encoding="utf-8-sig")
    return str(path)


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ({"metrics": {"max_lsb": 1}}, {"metrics": {"max_lsb": 2}}, "max_lsb 1 -> 2"),
        ({"metrics": {"top1": 0.9}}, {"metrics": {}}, "top1 0.900 -> not measured"),
        ({"samples": 9}, {"samples": 8, "fingerprints": {"hooks": "a"}}, "; changed: hooks"),
    ],
)
def test_changes_from_a_base_run(before, after, text):
    (change,) = changes_from_run([result(**after)], [result(**before)])
    assert change.text.endswith(text)


def test_a_crash_is_not_blamed_on_what_it_left_unmeasured():
    before = result(fingerprints={"scoring": "a"}, **limited(20))
    (change,) = changes_from_run([failure(code="crash", evidence=None, metrics={})], [before])
    assert change.text == "passed -> failed"


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ({}, {"fingerprints": {"preprocess": "a"}}, "fingerprints.preprocess"),
        ({}, {"fingerprints": {"target": "a"}}, "fingerprints.target"),
        (limited(20), limited(9), "limits.min_sqnr_db"),
        (limited(20), {}, "limits.min_sqnr_db"),
    ],
)
def test_diff_shows_changed_inputs_and_limits(tmp_path, before, after, name):
    a, b = saved(tmp_path / "a.json", result(**before)), saved(tmp_path / "b.json", result(**after))
    assert [difference.name for difference in diff_results(a, b).differences] == [name]


def test_two_targets_can_have_the_same_results(tmp_path):
    results = (result(target=name, fingerprints={"target": name}) for name in ("x", "y"))
    path = saved(tmp_path / "r.json", *results)
    assert diff_results(f"{path}#x", f"{path}#y").same


def test_diff_names_a_newer_format(tmp_path):
    (path := tmp_path / "r.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="upgrade pytest-npu"):
        diff_results(str(path), str(path))
