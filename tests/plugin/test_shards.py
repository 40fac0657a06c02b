import argparse
import random
from types import SimpleNamespace

import pytest

from pytest_npu.plugin.options import Shard, narrowing_arguments, shard
from pytest_npu.plugin.plan import agreed_plan


def test_shards_are_even_keep_cells_whole_and_ignore_order():
    dice = random.Random(6)
    for _ in range(50):
        cells = {f"c{dice.randrange(9)}.npu.yaml::t{n}" for n in range(dice.randrange(30))}
        tests = [f"{cell}::{stage}" for cell in sorted(cells) for stage in "abc"]
        count, dealt = dice.randint(1, 9), []
        for number in range(1, count + 1):
            dice.shuffle(tests)
            dealt.append(set(tests) - Shard(number, count).others(tests))
        assert sorted(test for own in dealt for test in own) == sorted(tests)
        sizes = [len({test.rpartition("::")[0] for test in own}) for own in dealt]
        assert (sum(sizes), max(sizes) - min(sizes) <= 1) == (len(cells), True)


@pytest.mark.parametrize("text", ["", "1", "0/2", "3/2", "1/0", "/", "-1/2", "1/2/3", "a/b"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="from 1 to N"):
        shard(text)


@pytest.mark.parametrize(
    ("args", "options", "collected", "narrowed_by"),
    [
        (["."], {"--ignore": ["docs"]}, "ab", []),
        (["a.npu.yaml", "b.npu.yaml"], {}, "ab", []),
        (["."], {"lf": True}, "ab", ["--lf"]),
        (["a.npu.yaml::cell"], {}, "a", ["a.npu.yaml::cell"]),
        (["."], {"--ignore-glob": ["b.*"]}, "a", ["--ignore-glob=b.*"]),
    ],
)
def test_arguments_that_hide_cases_are_recorded(project, args, options, collected, narrowed_by):
    files = {name: project.write(f"{name}.npu.yaml", "") for name in "ab"}
    config = SimpleNamespace(args=args, getoption=options.get)
    assert narrowing_arguments(config, [files[name] for name in collected]) == narrowed_by


def test_workers_must_agree_and_one_must_live():
    plans = [{"planned": ["t"], "inputs": {"model of a": digest}} for digest in "112"]
    assert agreed_plan(plans[:2], ["t"])[1] == []
    assert agreed_plan(plans, ["t"])[1] == ["the workers had different inputs: model of a"]
    assert "every worker ended" in agreed_plan([], ["t"])[1][0]


def test_old_reports_do_not_outlive_a_run_that_dies_early(project):
    project.write("conftest.py", "raise RuntimeError")
    old = {kind: project.write(f"old.{kind}", "passed") for kind in ("html", "markdown", "json")}
    run = project.call("pytest", *(f"--npu-{kind}={path.name}" for kind, path in old.items()))
    assert run.status == 4
    assert not any(path.exists() for path in old.values())
