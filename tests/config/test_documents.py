import random

import pytest

from pytest_npu.config.case import load_case
from pytest_npu.config.documents import read_document
from pytest_npu.errors import InputError
from tests.project import CASE

TEXT = "a: 1e-3\nb:\n  - 630\n  - '630'\nc: {d: 010, e: 1:30, f: größe}\n"
VALUES = {"a": 0.001, "b": [630, "630"], "c": {"d": 10, "e": "1:30", "f": "größe"}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "a.yaml"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    document = read_document(path)
    assert document.data == VALUES
    assert document.where(("b", 1)).endswith("a.yaml:4")


def test_variables_are_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", "/a b")
    (path := tmp_path / "a.yaml").write_text("path: ${DATA}/x")
    assert read_document(path).data == {"path": "/a b/x"}


LAUGHS = "a0: &a0 [1, 1, 1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(20)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nb: 2\na: 3", "3: duplicate key 'a', first on line 1"),
        (b"a: 1\nb: ${NO_SUCH_VARIABLE}", "2: the environment variable NO_SUCH_VARIABLE is not"),
        (b"a: 1\n\tb: 2", "2: not valid YAML: it is indented with a tab"),
        ("a:\xa01\nb: 2".encode(), "1: not valid YAML: a no-break space"),
        (b"```yaml\na: 1", "in '```yaml'"),
        (b"a: 1\nb: \xe4", "2: is not UTF-8"),
        (b"a: !!python/object:os.system x", "1: YAML tags"),
        (b"a: 1\n---\nb: 2", "2: a second YAML document"),
        (b"- a", "1: expected 'key: value'"),
        (b"a: *kl", "1: unknown alias *kl; quote it"),
        (b"a: " + b"[" * 50 + b"]" * 50, "1: nested more than"),
        (LAUGHS.encode(), "aliases included"),
    ],
)
def test_what_is_wrong_is_named_with_its_line(tmp_path, content, message):
    (path := tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.yaml:") as raised:
        read_document(path)
    assert message in str(raised.value)


def test_a_damaged_case_loads_or_is_refused_clearly(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "a.npu.yaml", 0
    whole = CASE + "variants: {a: {quantization: {layers: {x: 16}}}}\nthresholds: {compile: {}}\n"
    for _ in range(400):
        text = list(whole)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(text))
            text[start : start + rng.randint(0, 9)] = rng.choice([*"{}[]:,-&*#'\n 1", "", "null"])
        path.write_text("".join(text))
        try:
            load_case(path)
        except InputError as error:
            assert "a.npu.yaml:" in str(error)
            refused += 1
    assert 200 < refused < 400
