"""Replies as JSON bytes.

orjson holds the interpreter lock, so a large reply is first written as an outline without its
arrays, and they are then filled in a slice at a time.
"""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, RootModel

from downslope import control

SLICE_NUMBERS = 2**16
_LISTS = (np.ndarray, list)
_MARK = b"\0"
"""In an outline, an array's index stands between two of these. JSON never holds this byte."""


def encode(reply: BaseModel) -> bytes:
    """Return the JSON of the fields that were set in a reply."""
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
            if not isinstance(field, _LISTS):
                continue
            size = _size(field)
            numbers += size
            if size and numbers > SLICE_NUMBERS:
                fields[name] = orjson.Fragment(b"%b%d%b" % (_MARK, len(arrays), _MARK))
                arrays.append(field)
        return fields

    outline = orjson.dumps(reply, default=plain, option=orjson.OPT_SERIALIZE_NUMPY)
    if not arrays:
        return outline
    whole = io.BytesIO()  # It hands its bytes over without a copy.
    for piece in _pieces(outline, arrays):
        control.check()
        control.reserve(2 * len(piece))  # The buffer may be copied as it grows.
        whole.write(piece)
    return whole.getvalue()


def _pieces(outline: bytes, arrays: list[Any]) -> Iterator[bytes | memoryview]:
    """Yield the outline's text, with each marked index replaced by the JSON of that array."""
    parts = outline.split(_MARK)
    yield parts[0]
    for index, text in zip(parts[1::2], parts[2::2], strict=True):
        yield from _slices(arrays[int(index)])
        yield text


def _size(field: Any) -> int:
    """Return about how many numbers an array or a list of arrays holds, and 0 for other lists."""
    if isinstance(field, np.ndarray):
        return field.size
    if field and isinstance(field[0], np.ndarray):
        return len(field) * field[0].size
    return 0


def _slices(array: Any) -> Iterator[bytes | memoryview]:
    """Yield the JSON of an array in pieces of about `SLICE_NUMBERS` numbers."""
    step = max(1, SLICE_NUMBERS * len(array) // _size(array))
    for start in range(0, len(array), step):
        yield b"," if start else b"["
        text = orjson.dumps(array[start : start + step], _contiguous, orjson.OPT_SERIALIZE_NUMPY)
        yield memoryview(text)[1:-1]
    yield b"]"


def _contiguous(value: object) -> object:
    """Return a strided array as a contiguous one, which is the only kind that orjson writes."""
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
