from pytest_npu.cli import main


def test_the_list_has_aliases_toolchains_and_schemes(capsys):
    assert main(["targets"]) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("kl630"))
    assert {"630", "builtin", "symmetric,", "shift,"} <= set(row.split())


def test_one_target_shows_the_basis_of_each_fact(capsys):
    assert main(["targets", "630"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["global_pool_bytes", "inferred", "262144"] in rows
    assert ["model_mb", "documented", "60.0"] in rows


def test_an_unknown_target_is_bad_usage(capsys):
    assert main(["targets", "kl631"]) == 2
    assert "did you mean 'kl630'" in capsys.readouterr().err
