"""Gives a board's tensors the names, shapes and encodings of the emulator's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_npu.compare.alignment import are_integers, on_grid, shaped_like
from pytest_npu.devices.dump_files import file_name
from pytest_npu.devices.recording import Frame
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced


def saved_names(tensors: Sequence[str]) -> dict[str, str]:
    """The name of each tensor's file. Names that would collide are numbered."""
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
    """Adds to float outputs the encodings that the emulator's trace has for them."""
    encodings = {layer.name: layer.encoding for layer in layers}
    completed = []
    for output in outputs:
        encoding = None if output.encoding else encodings.get(output.name)
        if encoding and are_integers(codes := on_grid(output.real, encoding)):
            output = replace(output, codes=codes.astype(np.int64), encoding=encoding)
        completed.append(output)
    return completed


def matched(frame: Frame, expected: Sequence[Traced]) -> tuple[dict[str, Traced], list[str]]:
    """Those of the expected tensors that the frame has, and the names of its other tensors."""
    arrays, traces = dict(frame.arrays), {trace.name: trace for trace in frame.traces}
    files = saved_names([tensor.name for tensor in expected])
    actual = {}
    for like in expected:
        spellings = like.name, files[like.name]
        saved = next((name for name in spellings if name in arrays), None)
        trace = next((traces.pop(name) for name in spellings if name in traces), None)
        if saved is not None:  # what the application received is preferred to a trace of it
            array = arrays.pop(saved)
            if isinstance(array, bytes):
                array = _from_raw(array, like, f"{frame.place}: '{saved}'")
            tensor = _from_array(array, like)
        elif trace:
            saved = trace.name
            tensor = _from_trace(trace, like, bool(frame.dump and not frame.dump.has_shapes))
        else:
            continue
        if like.codes is None and not tensor.has_real_values:
            raise InputError(
                f"{frame.place}: '{saved}' holds integers, but the emulator gives floats with no "
                "scale for it; save real values"
            )
        actual[like.name] = tensor
    return actual, [*traces, *arrays]


def require(frame: Frame, outputs: Sequence[Traced], actual: dict[str, Traced]) -> None:
    if missing := [f"'{output.name}'" for output in outputs if output.name not in actual]:
        names = [*frame.arrays, *(trace.name for trace in frame.traces)]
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


def _from_trace(trace: Traced, expected: Traced, is_flat: bool) -> Traced:
    like = expected.real
    if is_flat and trace.real.size == like.size:
        trace = trace.map(lambda array: array.reshape(like.shape))
    if trace.values is None and (codes := trace.codes) is not None:
        return _from_array(codes.view(_code_type(expected, codes.itemsize)), expected)
    return replace(trace.map(lambda array: shaped_like(array, like.shape)), name=expected.name)


def _code_type(expected: Traced, width: int) -> str:
    """The integer type for raw bytes. They are signed if the emulator's values are."""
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
