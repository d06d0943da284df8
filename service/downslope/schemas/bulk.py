"""Parsing a large request without making Python lists of its numbers.

The arrays of `dataset` are decoded a slice at a time, which also keeps other threads from waiting long for the
interpreter lock. Anything unexpected is left to the ordinary parser, which owns the error messages.
"""

import re
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from pydantic_core import from_json

from downslope.solvers.arrays import Array

SLICE_BYTES = 2**17
ARRAYS = ("x", "y", "weights")

_object = msgspec.json.Decoder(dict[str, msgspec.Raw])
_flat = msgspec.json.Decoder(list[float])
_rows = msgspec.json.Decoder(list[tuple[float, ...]])
_STARTS_ROWS = re.compile(rb"\[\s*\[")
_AFTER_ROW, _AFTER_NUMBER = re.compile(rb"\]\s*(,)"), re.compile(rb"(,)")


def parse(body: bytes | bytearray) -> dict[str, Any] | None:
    """The document with its data as arrays, or None if it is not a well-formed request of that kind."""
    try:
        members = _object.decode(body)
        dataset = _object.decode(members.pop("dataset"))
        if "x" not in dataset:
            return None
        data = {key: _value(raw, key in ARRAYS) for key, raw in dataset.items()}
        return {key: _value(raw, False) for key, raw in members.items()} | {"dataset": data}
    except (msgspec.MsgspecError, KeyError, ValueError, RecursionError):
        return None


def _value(raw: msgspec.Raw, numeric: bool) -> object:
    text = memoryview(raw)
    return _numbers(text) if numeric and text[0] == ord("[") else from_json(bytes(text))


def _numbers(text: memoryview) -> Array:
    nested = _STARTS_ROWS.match(text) is not None
    packed, lengths = bytearray(), set()
    for piece in _slices(text, _AFTER_ROW if nested else _AFTER_NUMBER):
        if nested:
            rows = _rows.decode(piece)
            lengths |= set(map(len, rows))
        numbers = tuple(chain.from_iterable(rows)) if nested else _flat.decode(piece)
        packed += struct.pack(f"{len(numbers)}d", *numbers)
    values = np.frombuffer(packed)
    if len(lengths) > 1 or not values.size:
        raise ValueError("ragged or empty")
    return values.reshape(-1, *lengths)


def _slices(text: memoryview, separator: re.Pattern[bytes]) -> Iterator[bytes]:
    start, end = 1, len(text) - 1
    while start < end:
        found = separator.search(text, start + SLICE_BYTES)
        stop = found.start(1) if found else end
        yield b"".join((b"[", text[start:stop], b"]"))
        start = stop + 1
