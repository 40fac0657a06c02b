import os

from pytest_npu.cli import main
from pytest_npu.pipeline.cache import Cache
from pytest_npu.pipeline.eviction import entries


def filled(root, keys):
    cache = Cache(root, "run")
    for age, key in enumerate(keys):
        with cache.lock(key, True):
            (work := root / "work").mkdir()
            (work / "artifact").write_bytes(bytes(100_000))
            os.utime(cache.store(key, True, root, work, {}, {}).folder, (age, age))
    return cache


def keys_in(root):
    return {entry.folder.parent.name for entry in entries(root)}


def test_the_least_recently_used_go_first(tmp_path):
    cache = filled(tmp_path, "abc")
    assert cache.find("a", True, tmp_path)
    cache.end_run(250_000)
    assert keys_in(tmp_path) == {"a", "c"}


def test_nothing_goes_while_another_run_uses_the_cache(tmp_path, capsys):
    (other := Cache(tmp_path, "other")).prepare()
    filled(tmp_path, "ab").end_run(0)
    assert main(["cache", "clear", f"--cache-dir={tmp_path}"]) == 2
    assert "in use" in capsys.readouterr().err
    assert keys_in(tmp_path) == {"a", "b"}
    other.end_run(0)
    assert not keys_in(tmp_path)


def test_the_command_shows_and_clears_only_what_is_ours(tmp_path, capsys):
    filled(tmp_path, "ab").end_run()
    (notes := tmp_path / "notes.txt").touch()
    assert main(["cache", f"--cache-dir={tmp_path}"]) == 0
    assert "2 entries, 0.2 MB of at most 10 GB" in capsys.readouterr().out
    assert main(["cache", "clear", f"--cache-dir={tmp_path}"]) == 0
    assert "0 entries" in capsys.readouterr().out
    assert notes.exists()
