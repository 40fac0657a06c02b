"""What has moved since the baselines, or since another run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pytest_npu.errors import format_list
from pytest_npu.report.figures import figure
from pytest_npu.results import Result
from pytest_npu.results.metrics import FLOAT_NOISE_DB, TASK_METRICS

_WATCHED = (*TASK_METRICS, "sqnr_db", "mismatches", "cpu_nodes", "sram_kib", "cycles", "fps")
_TERMS = ("evidence", "samples", "toolchain_version")
_LEAST_DB = 0.1
_LEAST_SCORE = 5e-4


@dataclass(frozen=True)
class Change:
    result: Result
    text: str
    rank: int  # the lowest is the most pressing


def changes_from_baselines(results: Sequence[Result]) -> list[Change]:
    changes = []
    for result in results:
        if not (since := result.since_baseline):
            continue
        beyond = [*since.regressed, *since.improved]
        moves = _moves(result, result.baseline or {}, beyond)
        kinds = {
            "regressed": [moves.get(name, name) for name in since.regressed],
            "improved": [moves.get(name, name) for name in since.improved],
            "within slack": [told for name, told in moves.items() if name not in beyond],
            "changed": since.changed,
        }
        if moves or beyond:
            told = "; ".join(f"{kind}: {format_list(each)}" for kind, each in kinds.items() if each)
            changes.append(Change(result, told, 0 if since.regressed else 1 if beyond else 2))
    return sorted(changes, key=lambda change: change.rank)


def changes_from_run(results: Sequence[Result], earlier: Sequence[Result]) -> list[Change]:
    now, before = ({result.id: result for result in each} for each in (results, earlier))
    changes = [Change(old, "no longer has a result", 1) for old in earlier if old.id not in now]
    for result in results:
        if (old := before.get(result.id)) is None:
            changes.append(Change(result, "new", 4))
            continue
        turned = [f"{old.outcome} -> {result.outcome}"] if old.outcome != result.outcome else []
        terms = _changed_terms(result, old)
        if told := [*turned, *_moves(result, old.metrics).values(), *terms]:
            changed = [
                name
                for name, digest in result.fingerprints.items()
                if name != "artifact" and old.fingerprints.get(name, digest) != digest
            ]
            cause = f"; changed: {', '.join(changed)}" if changed else ""
            rank = 0 if turned and old.outcome == "passed" else 2 if turned or terms else 3
            changes.append(Change(result, ", ".join(told) + cause, rank))
    return sorted(changes, key=lambda change: change.rank)


def _changed_terms(result: Result, old: Result) -> list[str]:
    """A test can also stay green by asking for less."""
    pairs = {name: (getattr(old, name), getattr(result, name)) for name in _TERMS}
    pairs = {name: pair for name, pair in pairs.items() if all(pair)}
    bounds = {(check.limit, check.subject): check.bound for check in result.checks}
    for check in old.checks if result.evidence else ():  # a crash switches no limit off
        name = f"{check.limit} of {check.subject}" if check.subject else check.limit
        pairs[name] = check.bound, bounds.get((check.limit, check.subject), "off")
    return [f"{name} {was} -> {now}" for name, (was, now) in pairs.items() if was != now]


def _moves(
    result: Result, before: Mapping[str, float], flagged: Collection[str] = ()
) -> dict[str, str]:
    moves = {}
    for name in dict.fromkeys([*flagged, *_WATCHED, *result.intervals]):
        if name in before and name in result.metrics:
            old, new = before[name], result.metrics[name]
            if name in flagged or _shows(name, old, new, result):
                moves[name] = f"{name} {_from_to(name, old, new)}"
    return moves


def _from_to(name: str, old: float, new: float) -> str:
    coarse, fine = ((figure(name, old, more), figure(name, new, more)) for more in (0, 2))
    return " -> ".join(fine if coarse[0] == coarse[1] else coarse)


def _shows(name: str, old: float, new: float, result: Result) -> bool:
    """Rounding is no news, nor is the float noise that `convert` measures."""
    step = abs(new - old)
    if name == "sqnr_db":
        return result.stage != "convert" and step >= _LEAST_DB and min(old, new) < FLOAT_NOISE_DB
    is_visible = step >= _LEAST_SCORE or figure(name, old) != figure(name, new)
    return is_visible and step > 1e-5 * abs(old)
