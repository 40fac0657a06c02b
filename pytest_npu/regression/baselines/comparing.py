"""Compares a stage's metrics with its baseline."""

from collections.abc import Sequence
from pathlib import Path

from pytest_npu.config.documents import shown
from pytest_npu.config.limits import ThresholdSource, resolve_limits
from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.regression.baselines.file import (
    StageBaseline,
    baseline_of,
    baseline_path,
    cell_name,
    read_baseline,
)
from pytest_npu.regression.changes import FINGERPRINTS, changed_fingerprints, differences
from pytest_npu.results import Finding, Result, SinceBaseline
from pytest_npu.results.metrics import (
    BASELINE_METRICS,
    FLOAT_NOISE_DB,
    metric_named,
    without_source_scores,
)

_UPDATE = "run pytest with --npu-update-baselines, and commit the file"
_ROUNDING = 2e-6  # of the stored values; a change of exactly the slack is within it
_CONVERT_SLACK_DB = 10.0


def compare_with_baseline(
    result: Result, case_file: Path, sources: Sequence[ThresholdSource]
) -> list[Finding]:
    """Returns the findings, and sets `baseline` and `since_baseline` in the result."""
    path, current = baseline_path(case_file), baseline_of(result)
    try:
        slacks = _configured_slacks(result, sources, current)
        cells, document = read_baseline(path)
    except InputError as error:
        return [Finding(code="bad-input", message=str(error))]
    stored = cells.get(cell_name(result), {}).get(result.stage)
    if stored is None:
        message = f"{shown(path)} has no figures for {result.stage} of {cell_name(result)}"
        return [Finding(code="baseline-missing", message=message, hint=_UPDATE)]

    worse: dict[str, str] = {}
    better: dict[str, str] = {}
    not_stored = []
    for (name, output), (old, new) in differences(_values(stored), _values(current)).items():
        label, metric = f"{name} of output '{output}'" if output else name, metric_named(name)
        slack = slacks.get(name, _default_slack(name, result))
        if old is None:
            not_stored.append(label)
        elif slack is None:
            continue
        elif new is None:
            worse[label] = f"{label} was {old:g} and is no longer measured"
        elif abs(new - old) > slack * (abs(old) if metric.slack_is_relative else 1) + _ROUNDING:
            allowed = f"{slack * 100:g}%" if metric.slack_is_relative else f"{slack:.3g}"
            text = f"{label} {'rose' if new > old else 'fell'} from {old:g} to {new:g}"
            (better if metric.gain(old, new) > 0 else worse)[label] = f"{text} (slack {allowed})"

    changed = changed_fingerprints(stored.fingerprints, current.fingerprints)
    if stored.samples != current.samples:
        changed.append("samples")
    result.since_baseline = SinceBaseline(changed=changed, regressed=[*worse], improved=[*better])
    result.baseline = dict(stored.figures)
    if stored.figures.get("sqnr_db") == current.figures.get("sqnr_db") == FLOAT_NOISE_DB:
        del result.baseline["sqnr_db"]  # it is the cap, not a measured value

    place = document.where(("cells", cell_name(result), result.stage))
    since = f"since the baseline ({place}); {_causes(changed, stored, current)}"
    findings = []
    if worse:
        message = f"{format_list(worse.values())} {since}"
        hint = f"if that is intended, {_UPDATE}"
        findings.append(Finding(code="baseline-regressed", message=message, hint=hint))
    elif better:
        message, hint = f"{format_list(better.values())} {since}", f"to keep the gain, {_UPDATE}"
        findings.append(Finding(code="baseline-stale", message=message, hint=hint))
    if not_stored:
        message = f"{place} has no figure for {format_list(sorted(not_stored))}"
        findings.append(Finding(code="baseline-missing", message=message, hint=_UPDATE))
    return findings


def _configured_slacks(
    result: Result, sources: Sequence[ThresholdSource], current: StageBaseline
) -> dict[str, float | None]:
    known = dict.fromkeys([*BASELINE_METRICS, *without_source_scores(current.figures)])
    slacks = {}
    for limit in resolve_limits(sources, result.stage):
        if limit.name == "slack" and (name := limit.subject):
            if name not in known:
                raise InputError(f"{limit.origin}: unknown figure '{name}'; {suggest(name, known)}")
            slacks[name] = limit.bound
    return slacks


def _default_slack(name: str, result: Result) -> float:
    if name == "sqnr_db" and result.stage == "convert":
        return _CONVERT_SLACK_DB
    slack = metric_named(name).slack or 0
    if name in result.intervals and result.intervals[name].lost is not None:
        return max(slack, 1 / result.samples)  # it counts samples, and a tie can go either way
    return slack


def _values(baseline: StageBaseline) -> dict[tuple[str, str], float]:
    """The values that are compared, by metric and output, with the task metrics first."""
    figures = without_source_scores(baseline.figures)
    names = sorted(figures, key=lambda name: metric_named(name).scope != "task")
    by_output = {("sqnr_db", output): db for output, db in baseline.output_sqnr_db.items()}
    return {(name, ""): figures[name] for name in names} | by_output


def _causes(changed: Sequence[str], stored: StageBaseline, current: StageBaseline) -> str:
    words = FINGERPRINTS | {
        "samples": f"the number of samples, from {stored.samples} to {current.samples}"
    }
    if stored.toolchain_version != current.toolchain_version:
        versions = f"from {stored.toolchain_version} to {current.toolchain_version}"
        words["toolchain"] = f"the toolchain's version, {versions}"
    if changed:
        return f"what changed: {', '.join(words[name] for name in changed)}"
    if stored.output_digest and stored.output_digest == current.output_digest:
        return "no fingerprint changed, and the outputs are the same"
    return (
        "no fingerprint changed, so the cause is the machine, a library or a nondeterministic tool"
    )
