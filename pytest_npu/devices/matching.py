"""Reads a board's tensors in the terms of the emulator's: names, shapes and encodings."""

from collections.abc import Sequence
from dataclasses import replace
from operator import methodcaller

import numpy as np

from pytest_npu.compare.alignment import on_grid, shaped_like
from pytest_npu.devices.dump_files import file_name
from pytest_npu.devices.recording import Frame
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced


def saved_names(tensors: Sequence[str]) -> dict[str, str]:
    """The name of each tensor's file. Those that would share one are numbered."""
    names = {name: name for name in tensors if file_name(name) == name}
    taken = set(names)
    for name in tensors:
        stem, count = file_name(name), 1
        while name not in names:
            if (wanted := stem if count == 1 else f"{stem}_{count}") not in taken:
                names[name] = wanted
                taken.add(wanted)
            count += 1
    return {name: names[name] for name in tensors}


def with_encodings(outputs: Sequence[Traced], layers: Sequence[Traced]) -> list[Traced]:
    """An emulator that returns only floats may show their encoding in its trace."""
    encodings = {layer.name: layer.encoding for layer in layers}
    known = []
    for each in outputs:
        if each.encoding is None and (encoding := encodings.get(each.name)):
            codes = on_grid(each.real, encoding)
            if np.array_equal(codes, np.rint(codes)):
                each = replace(each, codes=codes.astype(np.int64), encoding=encoding)
        known.append(each)
    return known


def matched(frame: Frame, expected: Sequence[Traced]) -> tuple[dict[str, Traced], list[str]]:
    """Those of the expected tensors that the frame has, and the names of its other tensors."""
    arrays, traces = dict(frame.arrays), {each.name: each for each in frame.traces}
    found = {}
    files = saved_names([each.name for each in expected])
    for each in expected:
        spellings = each.name, files[each.name]
        saved = next((name for name in spellings if name in arrays), None)
        traced = next((traces.pop(name) for name in spellings if name in traces), None)
        given: Traced | Array | bytes
        if saved is not None:  # what the application got goes before a trace of it
            given = arrays.pop(saved)
        elif traced:
            saved, given = traced.name, traced
            if frame.dump and not frame.dump.has_shapes and traced.real.size == each.real.size:
                given = traced.map(methodcaller("reshape", each.real.shape))
        else:
            continue
        if isinstance(given, bytes):
            given = _from_raw(given, each, f"{frame.place}: '{saved}'")
        tensor = _from_trace(given, each) if isinstance(given, Traced) else _from_array(given, each)
        if tensor.values is None and each.codes is None and tensor.encoding is None:
            raise InputError(
                f"{frame.place}: '{saved}' holds integer codes, but the emulator gives floats "
                "with no encoding for it; save real values"
            )
        found[each.name] = tensor
    return found, [*traces, *arrays]


def require(frame: Frame, outputs: Sequence[Traced], found: dict[str, Traced]) -> None:
    if missing := [f"'{each.name}'" for each in outputs if each.name not in found]:
        names = [*frame.arrays, *(each.name for each in frame.traces)]
        advice = f"; {frame.dump.names_hint}" if frame.dump and frame.dump.names_hint else ""
        raise InputError(
            f"{frame.place} lacks the output {format_list(missing)}; "
            f"it holds {format_list(names, 8) or 'nothing'}{advice}"
        )


def _from_array(array: Array, expected: Traced) -> Traced:
    array = shaped_like(array, expected.real.shape)
    if array.dtype.kind == "f" or (expected.codes is None and expected.real.dtype.kind != "f"):
        return Traced(expected.name, array)
    return Traced(expected.name, None, array.astype(np.int64), expected.encoding)


def _from_trace(trace: Traced, expected: Traced) -> Traced:
    values, codes = (
        None if each is None else shaped_like(each, expected.real.shape)
        for each in (trace.values, trace.codes)
    )
    if values is None and codes is not None:
        return _from_array(codes.view(_code_type(expected, codes.itemsize)), expected)
    return replace(trace, name=expected.name, values=values, codes=codes)


def _code_type(expected: Traced, width: int) -> str:
    """Bytes do not say whether they are signed."""
    like = expected.real if expected.codes is None else expected.codes
    signed = like.dtype.kind != "u"
    if encoding := expected.encoding:
        signed = encoding.low < 0
    return f"<{'i' if signed else 'u'}{width}"


def _from_raw(data: bytes, expected: Traced, place: str) -> Array:
    real = expected.real
    types = {4: "<f4"} if real.dtype.kind == "f" else {real.itemsize: real.dtype.str}
    if expected.codes is not None:
        types = {width: _code_type(expected, width) for width in (1, 2)} | {4: "<f4"}
    for width, dtype in types.items():
        if len(data) == real.size * width:
            return np.frombuffer(data, dtype).reshape(real.shape)
    sizes = " or ".join(f"{real.size * w} ({np.dtype(dtype).name})" for w, dtype in types.items())
    raise InputError(f"{place} has {len(data)} bytes, where one sample takes {sizes}")
