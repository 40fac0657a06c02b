"""Entries of thresholds.yaml that apply to no cell."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from pytest_npu.config.case import Variant
from pytest_npu.config.limits import ThresholdSource
from pytest_npu.config.matching import Match
from pytest_npu.config.schema import Evaluation
from pytest_npu.errors import format_list, near_miss, suggest
from pytest_npu.pipeline.accounting.inventory import Inventory, Unapplied
from pytest_npu.results import STAGES, Stage
from pytest_npu.results.metrics import AGREEMENT, TASK_LIMITS, TASKS

_IF_SHARED = "if it is for another project, give it `findings: {override-unused: ignore}`"


def unused_thresholds(inventory: Inventory) -> Iterator[Unapplied]:
    for match, source in inventory.matrix.thresholds.entries:
        unknown = list(_unknown_names(inventory, match, source))
        yield from unknown
        if _has_cell(inventory, match, "convert"):
            yield from _unmeasured_limits(inventory, match, source)
        elif not unknown:
            yield Unapplied(
                "override-unused",
                f"{source.document.where(source.key)}: this override is never applied: "
                "no case has a cell that matches it",
                f"compare its `match` with the cases' `targets`; {_IF_SHARED}",
                [source],
            )


def _variants(inventory: Inventory, match: Match) -> Iterator[Variant | None]:
    """The variants of the cases that match, and None for each of them that cannot be read."""
    for name, path in inventory.cases():
        if match.holds_for_case(name):
            yield from inventory.variants(path) or (None,)


def _matching(inventory: Inventory, match: Match, stage: Stage) -> Iterator[Variant | None]:
    """Those of `_variants` that could have a cell which matches and runs the stage."""
    for variant in _variants(inventory, match):
        if variant is None or any(
            match.holds(at) and inventory.may_run(stage, variant, at)
            for at in inventory.cells(variant)
        ):
            yield variant


def _has_cell(inventory: Inventory, match: Match, stage: Stage) -> bool:
    return any(True for _ in _matching(inventory, match, stage))


def _unknown_names(
    inventory: Inventory, match: Match, source: ThresholdSource
) -> Iterator[Unapplied]:
    for pattern in match.case or []:
        if not any(fnmatchcase(name, pattern) for name, _ in inventory.cases()):
            yield _unknown(source, "case", pattern, (name for name, _ in inventory.cases()))
    for pattern in match.variant or []:
        if any(v is None or fnmatchcase(v.name, pattern) for v in _variants(inventory, match)):
            continue
        if names := [variant.name for variant in _variants(inventory, match) if variant]:
            yield _unknown(source, "variant", pattern, names)


def _unknown(source: ThresholdSource, what: str, pattern: str, names: Iterable[str]) -> Unapplied:
    known = list(dict.fromkeys(names))
    meant = next((name for name in known if fnmatchcase(name.lower(), pattern.lower())), None)
    meant = meant or near_miss(pattern.strip("*"), known)
    advice = f"did you mean '{meant}'?" if meant else suggest(pattern, known)
    place = source.document.where((*source.key, "match", what))
    return Unapplied(
        "override-unused",
        f"{place}: this override is not applied to '{pattern}': no {what} has that name; {advice}",
        f"correct the name; {_IF_SHARED}",
        [source],
        is_mistake=meant is not None,
    )


def _unmeasured_limits(
    inventory: Inventory, match: Match, source: ThresholdSource
) -> Iterator[Unapplied]:
    """Limits that none of the matching cases can measure."""
    cases = match.case or []
    for_one_case = len(cases) == 1 and any(name == cases[0] for name, _ in inventory.cases())
    for stage in STAGES:
        written = getattr(source.thresholds, stage).model_dump(exclude_defaults=True)
        if written and cases and not _has_cell(inventory, match, stage):
            yield Unapplied(
                "limit-unused",
                f"{source.document.where((*source.key, stage))}: these limits are never applied: "
                "no case that matches has a recording or a board",
                "add one, or remove the limits",
                [source],
            )
        for limit in filter(written.__contains__, TASK_LIMITS):
            metrics = [metric for metric, bound in written[limit].items() if bound is not None]
            unmeasured = [
                metric
                for metric in metrics
                if not any(
                    variant is None or _may_measure(variant.settings.evaluation, metric)
                    for variant in _matching(inventory, match, stage)
                )
            ]
            # A limit for several cases may list a metric for each task, whichever they have.
            if unmeasured and (for_one_case or unmeasured == metrics):
                who = f"the case '{cases[0]}' does not" if for_one_case else "no case can"
                yield Unapplied(
                    "limit-unused",
                    f"{source.document.where((*source.key, stage, limit))}: {limit} is never "
                    f"applied: {who} measure {format_list(unmeasured)}",
                    "give the case `evaluation.labels` and the matching `task`, "
                    "or remove the limit",
                    [source],
                    is_mistake=for_one_case,
                )


def _may_measure(evaluation: Evaluation, metric: str) -> bool:
    if not evaluation.effective_task:
        return False
    task = TASKS[evaluation.effective_task]
    has_labels = bool(evaluation.labels or task.implied_label_reader)
    return metric == AGREEMENT or (has_labels and metric in task.metrics)
