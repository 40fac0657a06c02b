"""Which of a result's figures a baseline keeps, and how far each may move."""

from dataclasses import dataclass

from pytest_npu.regression.baselines.file import Entry
from pytest_npu.results import FLOAT_NOISE_DB, TASK_METRICS, Result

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


@dataclass(frozen=True)
class Rule:
    slack: float
    higher_is_better: bool = True
    relative: bool = False  # the slack is a fraction of the stored figure


RULES = {
    "sqnr_db": Rule(1.0),
    "cpu_nodes": Rule(0, higher_is_better=False),
    "max_lsb": Rule(0, higher_is_better=False),
    "mismatches": Rule(0.5, higher_is_better=False, relative=True),
    "sram_kib": Rule(0.02, higher_is_better=False, relative=True),
    "cycles": Rule(0.02, higher_is_better=False, relative=True),
    "fps": Rule(0.02, relative=True),
}
_TASK_SLACK = 0.003
_CONVERT_SLACK_DB = 10.0


def rule_for(figure: str, result: Result) -> Rule:
    if figure == "sqnr_db" and result.stage == "convert":
        return Rule(_CONVERT_SLACK_DB)
    if figure in RULES:
        return RULES[figure]
    # Where samples are counted, one that lies on a tie may fall either way.
    counted = figure in result.intervals and result.intervals[figure].lost is not None
    return Rule(max(_TASK_SLACK, 1 / result.samples) if counted else _TASK_SLACK)


def entry_of(result: Result) -> Entry:
    metrics = result.metrics
    tasks = [name for name in metrics if name in TASK_METRICS or f"{name}_reference" in metrics]
    names = [*RULES, *tasks, *(f"{name}_reference" for name in tasks)]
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
