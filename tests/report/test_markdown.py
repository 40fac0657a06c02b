from markdown_it import MarkdownIt

from pytest_npu.report.markdown import markdown_report
from tests.report import records
from tests.report.records import failure, record, result


def structure(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return [
        (part.type, part.content if part.type != "code_inline" else None)
        for token in tokens
        for part in token.children or [token]
    ]


def test_one_failure_in_a_thousand_cells_comes_first():
    text = markdown_report(records.thousand_cells(lambda *cell: cell == (73, 4)))
    assert text.startswith("## ❌ pytest-npu: failed")
    assert text.index("`net73 on chip4, builtin`") < text.index("| `net73`") < text.index("`net00`")
    assert "70 more rows" in text


def test_the_worst_run_fits_a_comment():
    long = "\N{GRINNING FACE}" * 500
    results = [records.hostile_failure(f"{index} {long}") for index in range(200)]
    assert len(markdown_report(record(*results, errors=[long] * 99)).encode()) < 30_000
    text = markdown_report(records.thousand_cells(lambda *_: True))
    assert "- and 990 more" in text
    assert len(text.splitlines()) < 80


def test_changes_from_a_base_run_put_the_most_pressing_first():
    def limited(bound):
        check = {
            "limit": "min_sqnr_db",
            "value": 31.0,
            "bound": bound,
            "origin": "",
            "passed": True,
        }
        return result(case="loosened", checks=[check])

    def noisy(db):
        return result("convert", case="noisy", metrics={"sqnr_db": db})

    same = result(case="same")
    before = [result(case=name, fingerprints={"model": "a"}) for name in ("moved", "gone", "red")]
    moved = result(case="moved", metrics={"sqnr_db": 29.5}, fingerprints={"model": "b"})
    red = failure(case="red", fingerprints={"model": "a"})
    now = record(same, noisy(90), result(case="added"), moved, limited(9), red)
    text = markdown_report(now, record(same, noisy(95), limited(20), *before))
    changes = text.split("### Changes from the base run\n\n")[1].split("\n\n")[0]
    assert [line.split("`")[3] for line in changes.splitlines()] == [
        "passed -> failed",
        "no longer has a result",
        "min_sqnr_db 20 -> 9",
        "sqnr_db 31.0 -> 29.5; changed: model",
        "new",
    ]


def test_changes_from_baselines_are_told_from_rounding():
    def stored(db, **since):
        return record(result(baseline={"sqnr_db": db}, since_baseline=since))

    assert "No figure has moved from the baselines" in markdown_report(stored(31.04))
    assert "within slack: sqnr_db 31.5 -> 31.0" in markdown_report(stored(31.5))
    assert "improved: sqnr_db 20.0 -> 31.0" in markdown_report(stored(20, improved=["sqnr_db"]))
    mixed = markdown_report(stored(31.5, improved=["sqnr_db of output 'ink'"]))
    assert "improved: sqnr_db of output 'ink'; within slack: sqnr_db 31.5 -> 31.0" in mixed
    assert "baselines" not in markdown_report(record(result()))


def test_an_incomplete_run_and_weak_evidence_are_marked():
    built = result("compile", evidence="build-only")
    text = markdown_report(record(built, complete=False, planned=[built.id, result().id]))
    assert text.startswith("## ❌ pytest-npu: incomplete")
    assert f"No result: `{result().id}`" in text
    assert "(build-only) |" in text


def test_hostile_names_stay_text():
    harmless = structure(markdown_report(records.hostile_record("plain")))
    for text in (records.HOSTILE, "`a``b```", "a\\|b\\", "\n\n# a\r# b"):
        assert structure(markdown_report(records.hostile_record(text))) == harmless
