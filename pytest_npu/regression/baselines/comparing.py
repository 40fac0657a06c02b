"""Holds a stage's figures against its baseline, and says what has changed since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_npu.config.documents import shown
from pytest_npu.config.limits import Limit, ThresholdSource, resolve_limits
from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.regression.baselines.figures import FINGERPRINTS, STORED, entry_of, rule_for
from pytest_npu.regression.baselines.file import Entry, baseline_path, cell_name, read_baseline
from pytest_npu.results import Finding, Result, SinceBaseline
from pytest_npu.results.metrics import FLOAT_NOISE_DB, Metric, metric_named, without_source_scores

_UPDATE = "run pytest with --npu-update-baselines, and commit the file"
_ROUNDING = 2e-6  # of the stored figures; a change of exactly the slack is within it


@dataclass(frozen=True)
class _Figure:
    name: str
    then: float
    now: float | None
    rule: Metric
    slack: float

    @property
    def gain(self) -> float:
        """What lies beyond the slack: negative for a loss, and 0 within it."""
        if self.now is None:
            return -1
        change = self.rule.gain(self.then, self.now)
        slack = self.slack * (abs(self.then) if self.rule.slack_is_relative else 1)
        return change if abs(change) > slack + _ROUNDING else 0

    def __str__(self) -> str:
        if self.now is None:
            return f"{self.name} was {self.then:g} and is no longer measured"
        slack = f"{self.slack * 100:g}%" if self.rule.slack_is_relative else f"{self.slack:.3g}"
        way = "rose" if self.now > self.then else "fell"
        return f"{self.name} {way} from {self.then:g} to {self.now:g} (slack {slack})"


def compare_with_baseline(
    result: Result, case_file: Path, sources: Sequence[ThresholdSource]
) -> list[Finding]:
    """Also notes in the result what is stored, and what differs from it."""
    path, now = baseline_path(case_file), entry_of(result)
    try:
        slacks = _slacks(result, sources, now)
        cells, document = read_baseline(path)
    except InputError as error:
        return [Finding(code="bad-input", message=str(error))]
    then = cells.get(cell_name(result), {}).get(result.stage)
    if then is None:
        message = f"{shown(path)} has no figures for {result.stage} of {cell_name(result)}"
        return [Finding(code="baseline-missing", message=message, hint=_UPDATE)]

    figures = list(_gated(result, then, now, slacks))
    worse, better = [f for f in figures if f.gain < 0], [f for f in figures if f.gain > 0]
    changed = [n for n in FINGERPRINTS if then.fingerprints.get(n) != now.fingerprints.get(n)]
    changed += ["samples"] * (then.samples != now.samples)
    result.since_baseline = SinceBaseline(
        changed=changed, regressed=[f.name for f in worse], improved=[f.name for f in better]
    )
    result.baseline = dict(then.figures)
    if then.figures.get("sqnr_db") == now.figures.get("sqnr_db") == FLOAT_NOISE_DB:
        del result.baseline["sqnr_db"]  # the cap is no figure to hold the measured one against

    place = document.where(("cells", cell_name(result), result.stage))
    since = f"since the baseline ({place}); {_causes(changed, then, now)}"
    findings = []
    if worse:
        message, hint = f"{format_list(worse)} {since}", f"if that is intended, {_UPDATE}"
        findings.append(Finding(code="baseline-regressed", message=message, hint=hint))
    elif better:
        message, hint = f"{format_list(better)} {since}", f"to keep the gain, {_UPDATE}"
        findings.append(Finding(code="baseline-stale", message=message, hint=hint))
    if unknown := sorted(_comparable(now).keys() - _comparable(then).keys()):
        message = f"{place} has no figure for {format_list(_name(*key) for key in unknown)}"
        findings.append(Finding(code="baseline-missing", message=message, hint=_UPDATE))
    return findings


def _slacks(result: Result, sources: Sequence[ThresholdSource], now: Entry) -> dict[str, Limit]:
    limits = (limit for limit in resolve_limits(sources, result.stage) if limit.name == "slack")
    slacks = {limit.subject: limit for limit in limits if limit.subject}
    known = dict.fromkeys([*STORED, *(name for name, _ in _comparable(now))])
    for name, limit in slacks.items():
        if name not in known:
            raise InputError(f"{limit.origin}: unknown figure '{name}'; {suggest(name, known)}")
    return slacks


def _comparable(entry: Entry) -> dict[tuple[str, str], float]:
    """By figure and output. The source's own scores are kept for the reader, and gate nothing."""
    whole = {(n, ""): v for n, v in without_source_scores(entry.figures).items()}
    return whole | {("sqnr_db", name): db for name, db in entry.output_sqnr_db.items()}


def _name(figure: str, output: str) -> str:
    return f"{figure} of output '{output}'" if output else figure


def _gated(result: Result, then: Entry, now: Entry, slacks: dict[str, Limit]) -> Iterator[_Figure]:
    current = _comparable(now)
    # Task metrics first: they are what a reader cares about.
    for key, stored in sorted(
        _comparable(then).items(), key=lambda item: metric_named(item[0][0]).scope != "task"
    ):
        figure, rule = key[0], rule_for(key[0], result)
        slack = slacks[figure].bound if figure in slacks else rule.slack
        if slack is not None:
            yield _Figure(_name(*key), stored, current.get(key), rule, slack)


def _causes(changed: Sequence[str], then: Entry, now: Entry) -> str:
    words = dict(FINGERPRINTS)
    if then.toolchain_version != now.toolchain_version:
        words["toolchain"] = (
            f"the toolchain's version, from {then.toolchain_version} to {now.toolchain_version}"
        )
    words["samples"] = f"the number of samples, from {then.samples} to {now.samples}"
    if changed:
        return f"what changed: {', '.join(words[name] for name in changed)}"
    if then.output_digest and then.output_digest == now.output_digest:
        return "no fingerprint changed, and neither did the outputs"
    return "no fingerprint changed, which leaves the machine, a library or an unsteady tool"
