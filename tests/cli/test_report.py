from pytest_npu.report.html import html_report
from pytest_npu.report.markdown import markdown_report
from pytest_npu.results import read_results
from tests.regression.records import command, run_record, save


def test_one_file_is_drawn_as_pytest_drew_it(tmp_path, capsys):
    branch = run_record()
    branch["results"][1]["metrics"]["top1"] = 0.5
    saved, base = save(tmp_path, branch, run_record())
    page, summary = tmp_path / "new/index.html", tmp_path / "summary.md"
    options = f"--html={page}", f"--markdown={summary}", f"--against={base}"
    assert command(capsys, "report", saved, *options) == (0, "")
    record = read_results(saved)
    assert page.read_text() == html_report(record)
    assert summary.read_text() == markdown_report(record, read_results(base))
    assert summary.read_text() != markdown_report(record)


def test_shards_are_merged_and_a_lost_one_is_told(tmp_path, capsys):
    parts = save(tmp_path, *(run_record(f"{i}/3") for i in (1, 2, 3)))
    status, output = command(capsys, "report", *parts)
    assert (status, output.count("ok 0.900"), "note" in output) == (0, 4, False)
    assert "note: shard 3/3 is missing" in command(capsys, "report", *parts[:2])[1]


def test_an_old_report_does_not_outlive_a_failure(tmp_path, capsys):
    (page := tmp_path / "index.html").write_text("passed")
    status, output = command(capsys, "report", tmp_path / "lost.json", f"--html={page}")
    assert (status, page.exists()) == (2, False)
    assert "lost.json: cannot be read: No such file" in output


def test_bad_destinations_are_refused(tmp_path, capsys):
    (saved,) = save(tmp_path, run_record())
    assert "also an input" in command(capsys, "report", saved, f"--json={saved}")[1]
    assert saved.exists()
    status, output = command(capsys, "report", saved, f"--html={tmp_path}")
    assert (status, "cannot be written" in output) == (2, True)
