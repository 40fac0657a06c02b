import numpy as np
import pytest

from pytest_npu.compare.outputs import Comparison, worst_of


def compare(references, tested, **options):
    comparison = Comparison("source", "quantized", **options)
    for index, pair in enumerate(zip(references, tested, strict=True)):
        comparison.add(f"sample {index}", *pair)
    return [finding.code for finding in comparison.findings()], comparison.figures()


def test_figures_are_pooled_over_samples():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(9, 50))
    b = a + rng.normal(size=a.shape) * np.linspace(0.01, 0.1, 9)[:, None]
    codes, figures = compare(({"y": row} for row in a), ({"y": row} for row in b))
    by_sample = 10 * np.log10((a**2).sum(1) / ((a - b) ** 2).sum(1))
    assert not codes
    assert figures["y"] == pytest.approx(
        {
            "sqnr_db": 10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()),
            "sample_sqnr_db": by_sample.min(),
            "cosine": (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b),
            "max_abs_error": abs(a - b).max(),
        }
    )


@pytest.mark.parametrize(
    ("reference", "tested", "code"),
    [
        ({"y": np.ones(4)}, {}, "output-shape"),
        ({"y": np.ones(4)}, {"Y": np.ones(4)}, "output-shape"),
        ({"y": np.ones(4)}, {"y": np.ones((1, 4))}, "output-shape"),
        ({"y": np.ones(0)}, {"y": np.ones(0)}, "output-shape"),
        ({"y": np.full(4, np.nan)}, {"y": np.full(4, np.nan)}, "output-non-finite"),
    ],
)
def test_comparing_nothing_is_never_a_match(reference, tested, code):
    codes, figures = compare([reference], [tested])
    assert code in codes
    assert worst_of(figures)["sqnr_db"] == -200


@pytest.mark.parametrize(
    ("tested", "code"),
    [
        (np.ones((4, 6)), "row-count"),
        (np.ones((0, 6)), "row-count"),
        (np.ones((6, 3)), "output-shape"),
        (np.ones(18), "output-shape"),
        (np.full((4, 6), np.nan), "output-non-finite"),
    ],
)
def test_one_more_box_is_not_a_wrong_shape_and_not_a_match(tested, code):
    codes, figures = compare([{"y": np.ones((3, 6))}], [{"y": tested}], rows_vary=lambda _: True)
    assert (codes, figures["y"]["sqnr_db"]) == ([code], -200)
