import pytest

from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import InputError

KNERON = ["kl520", "kl530", "kl630", "kl720", "kl730"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        (630, ["kl630"]),
        ("KL630", ["kl630"]),
        ("tda4vh", ["am69a"]),
        ("kl*", KNERON),
        ("am6?a", ["am62a", "am67a", "am68a", "am69a"]),
    ],
)
def test_names_aliases_and_globs(pattern, names):
    assert [profile.name for profile in Catalogue().match(pattern)] == names


@pytest.mark.parametrize("name", [*KNERON, "tda4vm", "am62a", "am67a", "am68a", "am69a"])
def test_the_default_number_format(name):
    facts = Catalogue().match(name)[0].facts
    by_shift = not name.startswith("am")
    assert facts.symmetric[0] == by_shift
    assert (facts.multiplier_bits["conv"] == 0) == by_shift


def test_a_profile_of_ones_own(tmp_path):
    path = tmp_path / "mychip.yaml"
    path.write_text("extends: kl630\naliases: [mc]\ninferred:\n  rounding: {conv: floor}\n")
    (profile,) = Catalogue([path]).match("MC")
    assert profile.facts.rounding == {"default": "half_up", "conv": "floor"}
    assert "rounding.conv" in profile.inferred

    path.write_text("extends: kl630\ninferred:\n  rounding: {conv: flor}\n")
    with pytest.raises(InputError, match=r"mychip.yaml:3: .* did you mean 'floor'"):
        Catalogue([path])

    path.write_text("extends: kl630\ndocumented:\n  weight_bits: {conv: 8}\n")
    with pytest.raises(InputError, match="weight_bits"):
        Catalogue([path])
