"""What a branch has lost or moved since its base."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pytest_npu.report.changes import changes_from_run
from pytest_npu.results import Results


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
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in changes_from_run(record.results, base.results):
        alike[change.result.id.rpartition("::")[0], change.text].append(change.result.stage)
    for (cell, text), stages in alike.items():
        yield f"{cell} ({', '.join(stages)}): {text}"
    for name, value in record.run.inputs.items():
        if name != "commit" and base.run.inputs.get(name, value) != value:
            yield f"{name}: changed"
