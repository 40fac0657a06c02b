"""Seeded damage to the YAML files whose own tests have none."""

import random

import pytest

from pytest_npu.errors import InputError
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.regression.baselines import StageBaseline, baseline_text, read_baseline

ENTRY = StageBaseline(
    samples=9, figures={"top1": 0.9}, fingerprints={"model": "ab"}, toolchain_version="1"
)
FILES = {
    "npu.yaml": "targets: [630]\nprofiles: [own.yaml]\nmax_cache_gb: 1\n"
    "toolchains: {rknn: {env: {A: b}, stages: {compile: {samples: 4}}}}\n"
    "devices: {kl720: {command: [run], repeats: 2}}\n",
    "own.yaml": "extends: kl630\ndescription: ours\naliases: [mine]\n"
    "documented: {weight_bits: [8], operators: {Conv: [{rank: {max: 4}}]}}\n",
    "thresholds.yaml": "defaults: {quantize: {max_drop: {top1: 0.01}}}\n"
    "overrides:\n  - {match: {target: own, case: 'n*'}, compile: {max_lsb: 1}}\n",
    "net.baseline.yaml": baseline_text({"own-builtin-default": {"quantize": ENTRY}}),
}
SCRAPS = [*"{}[]:,-&*#'\n 1", "", "null", "-1", "1e999", "\\0", "[]", "{}"]


@pytest.mark.parametrize("name", FILES)
def test_it_loads_or_is_refused_by_name(project, name):
    def load():
        matrix = Matrix(project.root, ["own"])
        return matrix.cells(case), matrix.toolchain("rknn")

    case, rng, refused = project.add_case(), random.Random(0), 0
    for each, text in FILES.items():
        project.write(each, text)
    load()
    for _ in range(50):
        text = list(FILES[name])
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(text))
            text[start : start + rng.randint(0, 6)] = rng.choice(SCRAPS)
        path = project.write(name, "".join(text))
        try:
            read_baseline(path) if "baseline" in name else load()
        except InputError as error:
            assert str(project.root) in str(error) or "unknown target 'own'" in str(error)
            refused += 1
    assert 10 < refused < 50
