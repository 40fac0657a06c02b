"""A case's `options.tidl`, checked here because TIDL ignores what it cannot read."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pytest_npu.errors import InputError, suggest
from pytest_npu.toolchains.tidl.flows import AO, FLOWS, IMPORTER, PROVIDERS, Flow, Options

_FLOAT = "32 bits is float, which `convert` tests; no board runs it"
_UNTESTABLE = {
    ("tensor_bits", 32): _FLOAT,
    ("numParamBits", 32): _FLOAT,
    ("numFeatureBits", 32): _FLOAT,
    (f"{AO}partial_init_during_compile", 1): "host emulation cannot run such artifacts",
    ("addDataConvertToNet", 0): "the samples are floats, so it must be 1 or 3",
    ("addDataConvertToNet", 2): "the samples are floats, so it must be 1 or 3",
}


def option_error(key: str, message: str) -> InputError:
    return InputError(message, key=("options", "tidl", key))


def read_options(
    written: Mapping[str, Any], more: Collection[str] = (), default: Flow = PROVIDERS
) -> tuple[Flow, Options]:
    """Returns the flow and its options. `more` names further options that the release has."""
    name = written.get("flow", default.name)
    if not isinstance(name, str) or name not in FLOWS:
        raise option_error("flow", f"tidl has no flow '{name}'; {suggest(str(name), FLOWS)}")
    flow, given = FLOWS[name], {}
    for key, value in written.items():
        if key in flow.reserved:
            raise option_error(key, f"a case cannot set {key}: {flow.reserved[key]}")
        if key != "flow":
            if not flow.knows(key) and key not in more:
                raise option_error(key, _unknown(flow, key, value))
            given[key] = _value(flow, key, value)
    return flow, given


def _unknown(flow: Flow, key: str, value: Any) -> str:
    if other := next((other for other in FLOWS.values() if other.knows(key)), None):
        return f"{key} is an option of another flow; set `flow: {other.name}`"
    known = ["flow", *flow.defaults, *flow.optional]
    if isinstance(value, dict) and value:
        advice = f"write each on its own, as in '{key}:{next(iter(value))}'"
    elif prefixed := [name for name in known if name.endswith(f":{key}")]:
        advice = f"did you mean '{prefixed[0]}'?"
    else:
        # A long prefix in common would make any two names look alike.
        short = {name.removeprefix(AO): name for name in known}
        advice = re.sub(
            r"'(.+)'", lambda m: f"'{short[m[1]]}'", suggest(key.removeprefix(AO), short)
        )
    return (
        f"TIDL would ignore the unknown option '{key}'; {advice} "
        "(if your release has it, list it under `toolchains.tidl.more_options`)"
    )


def _value(flow: Flow, key: str, value: Any) -> Any:
    kind = type(flow.defaults[key]) if key in flow.defaults else flow.optional.get(key)
    if kind in (int, float):
        value = _number(key, value, kind)
    elif isinstance(value, bool):
        value = int(value)
    elif isinstance(value, dict) or value is None:
        raise option_error(key, f"{key} should be a number, text or a list, not {value!r:.60}")
    elif kind is str:
        value = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if flow is IMPORTER and re.search(r'[#"\n\r]', str(value)):
        raise option_error(key, f"{key}: TI's config files cannot hold #, a quote or a line end")
    if isinstance(value, int) and (key, value) in _UNTESTABLE:
        raise option_error(key, f"{key} cannot be {value}: {_UNTESTABLE[key, value]}")
    return value


def _number(key: str, value: Any, kind: type) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return number if kind is float else int(number)
    wanted = "a number" if kind is float else "a whole number"
    raise option_error(key, f"{key} should be {wanted}, not {value!r:.60}")
