import pytest

from pytest_npu.process.logs import first_error_line
from pytest_npu.toolchains.rknn import Rknn

ERROR = "ValueError: assignment destination is read-only"
# As RKNN-Toolkit2 2.5.0 prints them for FastestDet, with the stack shortened.
RULE = (
    "W You can add disable_rules=['fuse_pad_into_avgpool'] in rknn.config() to temporarily "
    "disable the error rule!"
)
RKNN = f"""\
W load_onnx: The config.mean_values is None, zeros will be set for input 0!
\x1b[1;33mW\x1b[0m \x1b[1;33m{RULE[2:]}
\x1b[1;31mE\x1b[0m \x1b[1;31mhybrid_quantization_step1: Traceback (most recent call last):
  File "rknn/api/rules/conv.py", line 433, in rknn.api.rules.conv._p_fuse_pad_into_conv
{ERROR}
E rknn-toolkit2 version: 2.5.0
"""


def quoted(tmp_path, text, known=()):
    (tmp_path / "log").write_text(text)
    return first_error_line(tmp_path / "log", known)


@pytest.mark.parametrize(
    "line",
    [
        RULE,
        "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] Network compiler returned with error or didn't",
        "2026-01-05 10:00:00.1 [W:onnxruntime:Default, device_discovery.cc:1] discovery failed",
        "W0000 00:00:1.2 12 cpu.cc:3] Failed to read the cache size",
        "I RKNN: [10:00:00.100] error analysis is on",
        "/lib/rknn.py:51: UserWarning: failed to find a GPU",
        "[2026-01-05 10:00:00] [warning] failed to pin a thread",
        "During handling of the above exception, another exception occurred:",
        "ValueError: Traceback (most recent call last):",
    ],
)
def test_a_warning_is_not_quoted_as_the_error(tmp_path, line):
    assert quoted(tmp_path, f"{line}\n{ERROR}\n") == (ERROR, None)
    assert quoted(tmp_path, line) is None


@pytest.mark.parametrize(
    "line",
    ["ERROR: 2 warnings were treated as errors", "IOError: no info", "[E:onnxruntime:] it failed"],
)
def test_an_error_that_resembles_a_warning_is_quoted(tmp_path, line):
    assert quoted(tmp_path, f"{line}\n{ERROR}\n") == (line, None)


def test_a_crash_in_a_rule_of_rknn_gives_the_error_or_the_workaround(tmp_path):
    assert quoted(tmp_path, RKNN) == (ERROR, None)
    line, meaning = quoted(tmp_path, RKNN, Rknn.known_messages)
    assert line == RULE and "options: {rknn: {disable_rules" in meaning


def test_tis_real_log_of_a_finished_import_has_no_error(corpus):
    assert first_error_line(corpus / "tidl-configs/7_importer_9.0.log", ()) is None
