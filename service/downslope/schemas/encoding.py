"""Replies as JSON bytes. Long arrays are written a slice at a time, since orjson holds the interpreter lock."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, RootModel

from downslope import control

SLICE_NUMBERS = 2**16
_LISTS = (np.ndarray, list)
_GAP = b"\0"
"""Stands where a long array belongs. JSON has no other use for this byte."""


def encode(reply: BaseModel) -> bytes:
    arrays: list[Any] = []
    numbers = 0

    def plain(value: object) -> object:
        nonlocal numbers
        if not isinstance(value, BaseModel):
            return _contiguous(value)
        if isinstance(value, RootModel):
            return value.root
        given = value.model_fields_set
        fields = {name: field for name, field in value.__dict__.items() if name in given}
        for name, field in fields.items():
            if (
                isinstance(field, _LISTS)
                and (size := _size(field))
                and (numbers := numbers + size) > SLICE_NUMBERS
            ):
                fields[name] = orjson.Fragment(b"%b%d%b" % (_GAP, len(arrays), _GAP))
                arrays.append(field)
        return fields

    outline = orjson.dumps(reply, default=plain, option=orjson.OPT_SERIALIZE_NUMPY)
    if not arrays:
        return outline
    whole = io.BytesIO()  # It hands its bytes over without a copy.
    for position, part in enumerate(outline.split(_GAP)):
        for piece in _slices(arrays[int(part)]) if position % 2 else [part]:
            control.check()
            control.reserve(2 * len(piece))  # The buffer may be copied as it grows.
            whole.write(piece)
    return whole.getvalue()


def _size(field: Any) -> int:
    """Of an array or a list of arrays, judged by its first. Other lists count for nothing."""
    if isinstance(field, np.ndarray):
        return field.size
    return len(field) * field[0].size if field and isinstance(field[0], np.ndarray) else 0


def _slices(array: Any) -> Iterator[bytes | memoryview]:
    step = max(1, SLICE_NUMBERS * len(array) // _size(array))
    for start in range(0, len(array), step):
        yield b"," if start else b"["
        yield memoryview(
            orjson.dumps(array[start : start + step], _contiguous, orjson.OPT_SERIALIZE_NUMPY)
        )[1:-1]
    yield b"]"


def _contiguous(value: object) -> object:
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
