import sys
from functools import partial

import numpy as np
import pytest

from pytest_npu.errors import InputError
from tests.tasks.scoring import scored, unmoved


@pytest.fixture
def hooked(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)

    def write(source):
        (tmp_path / "h.py").write_text(source)
        return partial(scored, folder=tmp_path, geometry=unmoved(40, 20))

    return write


def test_a_metric_is_the_mean_over_samples(hooked):
    score = hooked("f = lambda outputs, inputs, reference: outputs['y'][0] + inputs['x'][0]")
    metrics = score([1.0, 2.0], [3.0, 8.0], metrics={"own": "h.py:f"}).metrics()
    assert metrics == {"own_reference": 2, "own": 6}


def test_a_metric_cannot_change_what_the_next_call_gets(hooked):
    score = hooked("def f(outputs, label):\n label += 1\n outputs['y'] += label\n return label")
    outputs, label = {"y": np.zeros(1)}, np.array(4)
    metrics = score([outputs], labels=[label], metrics={"own": "h.py:f"}).metrics()
    assert metrics == {"own_reference": 5, "own": 5}
    assert outputs["y"] == 0


@pytest.mark.parametrize(
    ("result", "message"), [("None", "should return a number"), ("float('nan')", "returned nan")]
)
def test_a_metric_must_be_a_number(hooked, result, message):
    with pytest.raises(InputError, match=message):
        hooked(f"f = lambda outputs: {result}")([0.0], metrics={"own": "h.py:f"})


def test_a_decoder_gets_the_inputs_size_and_its_boxes_are_suppressed(hooked):
    score = hooked(
        "f = lambda _, size: ([[0, 0, *size]] * 2 + [[0, 0, 5, 5]], [.9, .8, .7], [4] * 3)"
    )
    label = {"boxes": [[0, 0, 40, 20], [0, 0, 5, 5]], "classes": [4, 4]}
    assert score([0.0], labels=[label], decode="h.py:f").metrics()["map"] == pytest.approx(1)


@pytest.mark.parametrize("result", ["None", "[[0, 0, 1]], [.9], [1]", "[[0, 0, 1, 1]], [1], [.9]"])
def test_a_decoders_result_is_checked(hooked, result):
    with pytest.raises(InputError, match="should return boxes"):
        hooked(f"f = lambda outputs: ({result})")([0.0], decode="h.py:f")


@pytest.mark.parametrize(
    ("expression", "read"),
    [
        ("outputs['a']", "a"),
        ("outputs.get('b')", "b"),
        ("outputs[sorted(outputs)[0]]", "a"),
        ("sum(outputs.values())", "ab"),
        ("dict(outputs)['a']", "ab"),
        ("outputs.copy()['a']", "ab"),
        ("(lambda a, b: a)(**outputs)", "ab"),
    ],
)
def test_a_metric_scores_the_outputs_that_it_takes(hooked, expression, read):
    score = hooked(f"f = lambda outputs: {expression}")
    assert score([{"a": 1.0, "b": 2.0}], metrics={"own": "h.py:f"}).scored == set(read)
