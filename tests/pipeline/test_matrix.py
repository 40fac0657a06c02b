import pytest

from pytest_npu.errors import InputError, UsageError
from pytest_npu.pipeline.matrix import Matrix
from tests.project import CASE


@pytest.fixture
def cells(project):
    def names(case="", targets=(), toolchains=(), settings=""):
        project.write("npu.yaml", settings)
        matrix = Matrix(project.root, targets, toolchains)
        return [cell.name for cell in matrix.cells(project.write("a.npu.yaml", CASE + case))]

    return names


def test_the_option_selects_among_a_cases_targets(cells):
    assert cells("targets: [630, 720]", ["kl7*"]) == ["kl720-builtin-default"]
    assert cells("targets: [630]", ["720"]) == []


def test_the_option_beats_the_project_for_a_case_that_names_none(cells):
    assert cells(settings="targets: [520]") == ["kl520-builtin-default"]
    assert cells(targets=["630", "KL630"], settings="targets: [520]") == ["kl630-builtin-default"]


def test_a_case_with_a_vendors_options_never_falls_back_to_builtin(cells):
    case = "options: {kneron: {threads: 1}}"
    with pytest.raises(UsageError, match=r"a.npu.yaml:4: .* --npu-toolchain=builtin"):
        cells(case, ["630"])
    assert cells(case, ["630"], ["builtin"]) == ["kl630-builtin-default"]
    assert cells(case, ["tda4vm"]) == ["tda4vm-builtin-default"]


def test_an_unknown_toolchain(cells):
    with pytest.raises(UsageError, match="did you mean 'builtin'"):
        cells("toolchain: buildin", ["630"])


def test_two_cases_cannot_share_a_name(project):
    matrix = Matrix(project.root, ["630"])
    matrix.cells(project.write("one/a.npu.yaml", CASE))
    with pytest.raises(InputError, match="name is taken"):
        matrix.cells(project.write("two/a.npu.yaml", CASE))


@pytest.mark.parametrize(
    ("match", "message"),
    [
        ("{variant: int8}", "no variant here is called 'int8'"),
        ("{toolchain: kneron}", "a recording for kneron, which is not configured"),
        ("{case: a.npu.yaml}", "would match nothing"),
    ],
)
def test_a_recording_cannot_drop_out_unnoticed(cells, match, message):
    with pytest.raises(InputError, match=f"a.npu.yaml:4: .*{message}"):
        cells(f"device: [{{match: {match}, dumps: a.npz}}]", ["630"])


def test_a_misspelt_toolchain_in_an_override(project):
    project.write("thresholds.yaml", "overrides: [{match: {toolchain: biultin}}]")
    with pytest.raises(UsageError, match=r"thresholds.yaml:1: .* did you mean 'builtin'"):
        Matrix(project.root)


def test_thresholds_behind_a_broken_link_are_not_taken_for_absent(project):
    (project.root / "thresholds.yaml").symlink_to("moved.yaml")
    with pytest.raises(InputError, match=r"thresholds\.yaml: cannot be read"):
        Matrix(project.root, ["630"])
