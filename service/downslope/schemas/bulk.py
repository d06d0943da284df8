"""Parsing a large request a slice at a time, so that other threads never wait long for the interpreter lock.

Numeric arrays go straight into numpy, without Python lists of all their numbers.
"""

import re
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import accumulate, chain, islice, pairwise, starmap
from secrets import randbits
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from pydantic_core import from_json

from downslope import control
from downslope.arrays import Array, Indices
from downslope.errors import InvalidInputError
from downslope.schemas.base import MOST_LISTED_STEPS, Excerpt, ParsedBatches
from downslope.wording import quoted

SLICE_BYTES = 2**17
SLICE_ROWS = 400
"""With 700 new lists alive the garbage collector starts, and on short rows it takes longer than the parsing."""
ARRAYS, INDICES = ("x", "y", "weights", "trajectory"), ("row_order", "rows")
BY_STEP = ("batches", "learning_rate", "momentum_by_step")
MOST_ITEMS = 50_000
"""Of any other list but `records`. Such lists hold runs or columns, and are validated in one go."""
OBJECT_BYTES = 80
DEEPEST = 4
"""No request has a long list further down, and each level costs a pass over the text."""

_one_at_a_time = threading.Lock()
"""Parsing holds the interpreter lock, so two at once would finish no sooner, and would keep it from everyone else."""
_two_levels = msgspec.json.Decoder(
    dict[str, dict[str, Raw] | list[dict[str, Raw]] | int | float | None]
)
_one_level = msgspec.json.Decoder(dict[str, Raw])
_flat = msgspec.json.Decoder(list[float])
_rows = msgspec.json.Decoder(list[list[float]])
_FIRST_ITEM = re.compile(rb"\[\s*(.)", re.DOTALL)
_AFTER_ITEM = {
    b"[": re.compile(rb"\]\s*(,)"),
    b"{": re.compile(rb"\}\s*(,)"),
    b'"': re.compile(rb'"\s*(,)'),
}
_COMMA = re.compile(rb"(,)")
_STAND_INS = {word: b"1E+%d" % (10**30 + randbits(96)) for word in (b"NaN", b"Infinity")}
"""Python writes these words, which msgspec cannot even skip. It can skip a huge number, which no body will hold."""


def parse(body: bytes | bytearray) -> Any:
    """As `from_json`, but that long lists of numbers may come as an array, or as an `Excerpt` of what is wrong."""
    try:
        with control.holding(_one_at_a_time) if len(body) > 8 * SLICE_BYTES else nullcontext():
            return _value(_members(body))
    except (msgspec.ValidationError, RecursionError):
        return from_json(body)
    except ValueError as error:  # A line and a column would be those within a slice.
        raise ValueError(
            str(error).removeprefix("JSON is malformed: ").partition(" at line ")[0]
        ) from None


def _members(body: bytes | bytearray) -> dict[str, Any]:
    try:
        try:
            return _two_levels.decode(body)  # One pass, for nearly all requests.
        except msgspec.ValidationError:
            return _one_level.decode(body)
    except msgspec.DecodeError:
        for word, number in _STAND_INS.items():
            body = body.replace(word, number)
        return _one_level.decode(body)


def _plain(text: bytes) -> Any:
    for word, number in _STAND_INS.items():
        text = text.replace(number, word)
    return from_json(text)


def _value(part: object, key: str = "", depth: int = 0) -> object:
    control.check()
    if isinstance(part, dict):
        return {name: _value(member, name, depth + 1) for name, member in part.items()}
    if isinstance(part, list):
        return [_value(item, "", depth + 1) for item in _bounded(part, key)]
    if not isinstance(part, Raw):
        return part

    def objects(piece: bytes) -> Any:
        control.check()
        control.reserve(len(piece) + OBJECT_BYTES * sum(map(piece.count, b",[{")))
        return _plain(piece)

    text = memoryview(part)
    if len(text) > SLICE_BYTES and depth <= DEEPEST:
        if text[0] == ord("{"):
            return _value(_one_level.decode(text), key, depth)
        if first := _FIRST_ITEM.match(text):
            if key == "y" and first[1] in b'"tf':  # Classes, as words or booleans.
                return list(chain.from_iterable(_slices(text, first[1], objects)))
            if key == "batches" and first[1] == b"[":
                return _batches(text)
            if key in ARRAYS + INDICES and first[1] != b"]":
                return _numbers(text, first[1], whole=key in INDICES)
            return list(_bounded(chain.from_iterable(_slices(text, first[1], objects)), key))
    return objects(bytes(text))


def _bounded(items: Iterable[Any], key: str) -> Iterator[Any]:
    rest, most = iter(items), MOST_LISTED_STEPS if key in BY_STEP else MOST_ITEMS
    yield from rest if key == "records" else islice(rest, most)
    for _ in rest:
        reason = f"The list {quoted(key)} has more than {most:,} items, which no request can use."
        raise InvalidInputError(reason, "", code="past_limit", remedy="Shorten it.")


def _numbers(text: memoryview, opening: bytes, whole: bool) -> Array | Indices | Excerpt:
    packed, count, nested = bytearray(), 0, opening == b"[" and not whole
    first: list[Any] = []

    def read(piece: bytes) -> list[Any] | Excerpt:
        control.check()
        with suppress(msgspec.ValidationError, struct.error):
            items: list[Any] = (_rows if nested else _flat).decode(piece)
            if nested:
                row = struct.Struct(
                    f"{len((first or items)[0]) or 1}d"
                )  # Refuses a row of another length.
                numbers = b"".join(starmap(row.pack, items))
            else:
                numbers = struct.pack(f"{len(items)}d", *items)
            control.reserve(len(numbers))
            packed.extend(_as_indices(numbers) if whole else numbers)
            return items
        return Excerpt(first + _plain(piece), count - len(first))

    for items in _slices(text, opening, read):
        if isinstance(items, Excerpt):
            return items
        first, count = first or items[:1], count + len(items)
    if whole:
        return np.frombuffer(packed, np.int64)
    return np.frombuffer(packed).reshape(count, -1) if nested else np.frombuffer(packed)


def _batches(text: memoryview) -> ParsedBatches | Excerpt:
    batches = ParsedBatches()

    def read(piece: bytes) -> list[Indices] | list[Excerpt]:
        control.check()
        with suppress(msgspec.ValidationError, struct.error):
            if all(items := _rows.decode(piece)):
                flat = np.frombuffer(
                    _as_indices(np.fromiter(chain.from_iterable(items), float).tobytes()), np.int64
                )
                control.reserve(flat.nbytes + 2 * OBJECT_BYTES * len(items))
                return [
                    flat[start:end]
                    for start, end in pairwise(accumulate(map(len, items), initial=0))
                ]
        return [Excerpt(_plain(piece), len(batches))]

    for batch in _bounded(chain.from_iterable(_slices(text, b"[", read)), "batches"):
        if isinstance(batch, Excerpt):
            return batch
        batches.append(batch)
    return batches


def _as_indices(doubles: bytes) -> bytes:
    numbers = np.frombuffer(doubles)
    if not np.array_equal(numbers, np.floor(numbers).clip(0, 2**53 - 1)):
        raise struct.error
    return numbers.astype(np.int64).tobytes()


def _slices(text: memoryview, opening: bytes, read: Callable[[bytes], Any]) -> Iterator[Any]:
    """Read short JSON lists that together hold the items of a long one, whose first item opens with this byte."""
    separator = _AFTER_ITEM.get(opening, _COMMA)
    after_row = separator.search(text) if opening == b"[" else None
    usual = min(SLICE_BYTES, SLICE_ROWS * after_row.start()) if after_row else SLICE_BYTES
    start, end, length = 1, len(text) - 1, usual
    while start < end:
        found = separator.search(text, start + length)
        stop = found.start(1) if found else end
        try:
            items = read(b"".join((b"[", text[start:stop], b"]")))
        except ValueError:  # A cut within an item never leaves valid JSON.
            if not found:
                raise
            length *= 2
        else:
            yield items
            start, length = stop + 1, usual
