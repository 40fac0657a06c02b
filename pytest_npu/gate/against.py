"""What a branch has lost or moved since its base."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pytest_npu.results import TASK_METRICS, Result, Results

# Less than this is float noise between CPUs.
_NOTICED = {"sqnr_db": 0.1, "mismatches": 0.5, "cpu_nodes": 0.5} | dict.fromkeys(TASK_METRICS, 5e-4)


def lost_tests(record: Results, base: Results, allowed: Sequence[str]) -> Iterator[str]:
    planned = set(record.run.planned)
    lost: dict[str, list[str]] = defaultdict(list)
    for test_id in base.run.planned:
        if test_id not in planned and not any(fnmatchcase(test_id, glob) for glob in allowed):
            cell, _, stage = test_id.rpartition("::")
            lost[cell].append(stage)
    for cell, stages in lost.items():
        yield f"lost since the base: {cell} ({', '.join(stages)}); if meant, pass --allow-lost"


def changes(record: Results, base: Results) -> Iterator[str]:
    """These are told, not judged: limits and baselines do that."""
    before = {result.id: result for result in base.results}
    for result in record.results:
        if (old := before.get(result.id)) and (moved := list(_moved(old, result))):
            yield f"{result.id}: {', '.join(moved)}"
    for sign, one, other in (("new", record, base), ("gone", base, record)):
        known = set(other.run.planned)
        cells = (i.rpartition("::")[0] for i in one.run.planned if i not in known)
        yield from (f"{cell}: {sign}" for cell in dict.fromkeys(cells))
    for name, value in record.run.inputs.items():
        if name != "commit" and base.run.inputs.get(name, value) != value:
            yield f"{name}: changed"


def _moved(old: Result, new: Result) -> Iterator[str]:
    for field in ("outcome", "evidence", "samples", "toolchain_version"):
        was, now = getattr(old, field), getattr(new, field)
        if was and now and was != now:
            yield f"{field.replace('_', ' ')} {was} -> {now}"
    judged = {c.subject: 5e-4 for c in new.checks if c.subject in new.metrics}
    for name, least in (judged | _NOTICED).items():
        if name in old.metrics and name in new.metrics:
            was, now = old.metrics[name], new.metrics[name]
            if abs(now - was) >= least and not (new.stage == "convert" and name == "sqnr_db"):
                yield f"{name} {was:.4g} -> {now:.4g}"
    if new.evidence:
        bounds = {(check.limit, check.subject): check.bound for check in new.checks}
        for check in old.checks:
            if (bound := bounds.get((check.limit, check.subject), "off")) != check.bound:
                subject = f" of {check.subject}" if check.subject else ""
                yield f"limit {check.limit}{subject} {check.bound} -> {bound}"
