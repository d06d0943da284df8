"""Parsing a large request without making Python lists of all its numbers.

The arrays of `dataset` are decoded a slice at a time, which also keeps other threads from waiting long for the
interpreter lock. Anything unexpected is left to the ordinary parser, which owns the error messages.
"""

import re
import struct
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from pydantic_core import from_json

from downslope.solvers.arrays import Array

SLICE_BYTES = 2**17
ARRAYS = ("x", "y", "weights")

_outline = msgspec.json.Decoder(dict[str, dict[str, Raw] | list[dict[str, Raw]] | int | float | None])
_flat = msgspec.json.Decoder(list[float])
_rows = msgspec.json.Decoder(list[list[float]])
_STARTS_ROWS = re.compile(rb"\[\s*\[")
_AFTER_ROW, _AFTER_NUMBER = re.compile(rb"\]\s*(,)"), re.compile(rb"(,)")


def parse(body: bytes | bytearray) -> dict[str, Any] | None:
    """The document with its data as arrays, or None if it is not a well-formed request of that kind."""
    try:
        members = _outline.decode(body)
        dataset = members.pop("dataset", None)
        if not isinstance(dataset, dict) or "x" not in dataset:
            return None
        data = {key: _numbers(memoryview(raw)) if key in ARRAYS else _plain(raw) for key, raw in dataset.items()}
        return {key: _plain(value) for key, value in members.items()} | {"dataset": data}
    except (msgspec.MsgspecError, struct.error, ValueError, RecursionError):
        return None


def _plain(value: object) -> object:
    return from_json(msgspec.json.encode(value))


def _numbers(text: memoryview) -> Array | None:
    if text[0] == ord("n"):
        return None
    packed = bytearray()
    if not _STARTS_ROWS.match(text):
        for numbers in map(_flat.decode, _slices(text, _AFTER_NUMBER)):
            packed += struct.pack(f"{len(numbers)}d", *numbers)
        return _nonempty(packed)
    width = None
    for rows in map(_rows.decode, _slices(text, _AFTER_ROW)):
        width = len(rows[0]) if width is None else width
        packed += b"".join(starmap(struct.Struct(f"{width}d").pack, rows))  # Refuses a row of another length.
    return _nonempty(packed).reshape(-1, width or 1)


def _nonempty(packed: bytearray) -> Array:
    if not packed:
        raise ValueError("no numbers")
    return np.frombuffer(packed)


def _slices(text: memoryview, separator: re.Pattern[bytes]) -> Iterator[bytes]:
    """Short JSON lists that together hold the items of a long one."""
    if text[0] != ord("["):
        raise ValueError("not a list")
    start, end = 1, len(text) - 1
    while start < end:
        found = separator.search(text, start + SLICE_BYTES)
        stop = found.start(1) if found else end
        yield b"".join((b"[", text[start:stop], b"]"))
        start = stop + 1
