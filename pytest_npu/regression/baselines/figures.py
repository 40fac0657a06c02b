"""Which of a result's figures a baseline keeps, and how far each may move."""

from dataclasses import replace

from pytest_npu.regression.baselines.file import Entry
from pytest_npu.results import Result
from pytest_npu.results.metrics import FLOAT_NOISE_DB, METRICS, SOURCE_SUFFIX, Metric, metric_named

_DIGEST_LENGTH = 8
# The artifact follows from these, and its bytes need not be the same on two machines.
FINGERPRINTS = {
    "model": "the model",
    "calibration": "the calibration data",
    "evaluation": "the evaluation data",
    "preprocess": "the preprocessing",
    "scoring": "the settings under `evaluation`",
    "hooks": "the code of a hook",
    "options": "the options",
    "target": "the target's profile",
    "toolchain": "the toolchain",
    "recording": "the board's recording",
}


STORED = [name for name, metric in METRICS.items() if metric.slack is not None]
_CONVERT_SLACK_DB = 10.0


def rule_for(name: str, result: Result) -> Metric:
    metric = metric_named(name)
    if name == "sqnr_db" and result.stage == "convert":
        return replace(metric, slack=_CONVERT_SLACK_DB)
    # Where samples are counted, one that lies on a tie may fall either way.
    if name in result.intervals and result.intervals[name].lost is not None:
        return replace(metric, slack=max(metric.slack or 0, 1 / result.samples))
    return metric


def entry_of(result: Result) -> Entry:
    metrics = result.metrics
    scored = [name for name in metrics if name + SOURCE_SUFFIX in metrics]
    names = [*STORED, *scored, *(name + SOURCE_SUFFIX for name in scored)]
    by_output = {n: each["sqnr_db"] for n, each in result.outputs.items() if "sqnr_db" in each}
    if result.stage == "convert" and "mismatches" in metrics:
        # A quantized source has no float twin: one tie, rounded the other way, costs tens of dB.
        names.remove("sqnr_db")
    several = len(by_output) > 1 and result.stage == "quantize"
    return Entry(
        samples=result.samples,
        figures={name: _rounded(name, metrics[name]) for name in names if name in metrics},
        output_sqnr_db={n: _rounded("sqnr_db", db) for n, db in by_output.items() if several},
        output_digest=result.output_digest and result.output_digest[:_DIGEST_LENGTH],
        fingerprints={
            name: digest[:_DIGEST_LENGTH]
            for name, digest in result.fingerprints.items()
            if name in FINGERPRINTS
        },
        toolchain_version=result.toolchain_version or "",
    )


def _rounded(name: str, value: float) -> float:
    if name == "sqnr_db":
        return round(min(value, FLOAT_NOISE_DB), 2)
    return value if isinstance(value, int) else float(f"{value:.6g}")
