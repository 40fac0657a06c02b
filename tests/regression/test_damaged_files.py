import json
import random

import pytest

from pytest_npu.errors import InputError
from pytest_npu.results import read_results
from tests.regression.records import command, run_record, save

JUNK = [None, True, -1, 1e308, float("nan"), "", "x::y", "0/0", "\ud800", [], ["x"], {}, {"x": 1}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is damaged, or not JSON"),
        ("[" * 100_000, "is damaged, or not JSON"),
        ("[]", "is not a results file"),
        ('{"format": true}', "is not a results file"),
        ('{"format": 2}', "has format 2, .* upgrade"),
        ('{"format": 1, "run": {"complete": "yes"}}', "is damaged: run.complete"),
    ],
    ids=range(6),
)
def test_the_error_names_the_file_and_the_cause(tmp_path, text, said):
    (path := tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=f"r.json: {said}"):
        read_results(path)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key, (*path, key)
            yield from places(value[key], (*path, key))


def test_damage_gives_no_traceback_and_damage_to_the_verdict_no_pass(tmp_path, capsys):
    dice, statuses = random.Random(6), set()
    vital = {"id", "case", "target", "stage", "outcome", "evidence", "planned", "complete"}
    for _ in range(120):
        first, second = run_record("1/2"), run_record("2/2")
        holder, key, path = dice.choice(list(places(second)))
        if dice.random() < 0.3:
            del holder[key]
        else:
            holder[key] = dice.choice([junk for junk in JUNK if junk != holder[key]])
        files = save(tmp_path, first, second, run_record())
        options = f"--against={files.pop()}", f"--markdown={tmp_path / 'summary.md'}"
        status, _ = command(capsys, "gate", *files, *options)
        assert status or vital.isdisjoint(path), path
        statuses.add(status)
    assert statuses == {0, 1, 2}


def test_a_file_that_was_cut_short_is_refused(tmp_path):
    text, dice = json.dumps(run_record()), random.Random(6)
    for length in dice.sample(range(len(text)), 50):
        (path := tmp_path / "r.json").write_text(text[:length])
        with pytest.raises(InputError, match="damaged"):
            read_results(path)
