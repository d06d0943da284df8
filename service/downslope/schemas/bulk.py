"""Parsing a large request a slice at a time.

A parser holds the interpreter lock, so short slices let other threads run in between. Numeric
arrays go straight into numpy, without Python lists of all their numbers.
"""

import re
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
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
from downslope.schemas.arrays import MOST_LISTED_STEPS, Excerpt, ParsedBatches
from downslope.wording import quoted

SLICE_BYTES = 2**17
SLICE_ROWS = 400
"""At 700 new lists the garbage collector starts, and on short rows it outlasts the parsing."""
ARRAYS = ("x", "y", "weights", "trajectory")
"""The keys whose long lists become arrays of floats."""
INDICES = ("row_order", "rows")
"""The keys whose long lists become arrays of integers."""
BY_STEP = ("batches", "learning_rate", "momentum_by_step")
"""The keys whose lists have an item for each step."""
MOST_ITEMS = 50_000
"""The greatest length of any other list but `records`. Those are validated in one go."""
OBJECT_BYTES = 80
"""About the memory that one parsed value takes as a Python object."""
DEEPEST = 4
"""No request has a long list further down, and each level costs a pass over the text."""

_one_at_a_time = threading.Lock()
"""Two large bodies parsed at once would finish no sooner, and would starve all other threads."""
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
"""Python writes NaN and Infinity, which msgspec cannot even skip. While it splits the body, each is
replaced by a huge random number, which it can skip and which no body will hold."""


def parse(body: bytes | bytearray) -> Any:
    """Parse JSON. A long list of numbers comes as an array, or as an `Excerpt` around its fault."""
    turn: AbstractContextManager[object] = nullcontext()
    if len(body) > 8 * SLICE_BYTES:
        turn = control.holding(_one_at_a_time)
    try:
        with turn:
            return _value(_members(body))
    except (msgspec.ValidationError, RecursionError):
        return from_json(body)
    except ValueError as error:
        # The line and the column are cut off, since they count within a slice.
        message = str(error).removeprefix("JSON is malformed: ").partition(" at line ")[0]
        raise ValueError(message) from None


def _members(body: bytes | bytearray) -> dict[str, Any]:
    """Split the body into its members, whose own text is left unparsed."""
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
    """Parse text into Python objects, with NaN and Infinity put back."""
    for word, number in _STAND_INS.items():
        text = text.replace(number, word)
    return from_json(text)


def _objects(text: bytes) -> Any:
    """Parse text into Python objects, after reserving the memory that they will take."""
    control.check()
    control.reserve(len(text) + OBJECT_BYTES * sum(map(text.count, b",[{")))
    return _plain(text)


def _value(part: object, key: str = "", depth: int = 0) -> object:
    """Finish parsing the part of the body that stands under `key`. `Raw` is text yet to parse."""
    control.check()
    if isinstance(part, dict):
        return {name: _value(member, name, depth + 1) for name, member in part.items()}
    if isinstance(part, list):
        return [_value(item, "", depth + 1) for item in _bounded(part, key)]
    if not isinstance(part, Raw):
        return part
    text = memoryview(part)
    if len(text) > SLICE_BYTES and depth <= DEEPEST:
        if text[0] == ord("{"):
            return _value(_one_level.decode(text), key, depth)
        if first_item := _FIRST_ITEM.match(text):
            return _long_list(text, key, opening=first_item[1])
    return _objects(bytes(text))


def _long_list(text: memoryview, key: str, opening: bytes) -> object:
    """Parse the long list under `key`, whose first item starts with the byte `opening`."""
    items = chain.from_iterable(_slices(text, opening, _objects))
    if key == "y" and opening in b'"tf':  # These are classes, as words or booleans.
        return list(items)
    if key == "batches" and opening == b"[":
        return _batches(text)
    if key in ARRAYS + INDICES and opening != b"]":
        return _numbers(text, opening, are_indices=key in INDICES)
    return list(_bounded(items, key))


def _bounded(items: Iterable[Any], key: str) -> Iterator[Any]:
    """Yield the items of the list under `key`, and refuse more than a request can use."""
    most = MOST_LISTED_STEPS if key in BY_STEP else MOST_ITEMS
    rest = iter(items)
    if key == "records":
        yield from rest
    yield from islice(rest, most)
    for _ in rest:
        reason = f"The list {quoted(key)} has more than {most:,} items, which no request can use."
        raise InvalidInputError(reason, "", code="past_limit", remedy="Shorten it.")


def _numbers(text: memoryview, opening: bytes, are_indices: bool) -> Array | Indices | Excerpt:
    """Parse a long list of numbers, or of rows of numbers, into one array."""
    has_rows = opening == b"[" and not are_indices
    packed = bytearray()
    count = 0
    first: list[Any] = []  # It holds the first item, once that has been read.

    def read(piece: bytes) -> list[Any] | Excerpt:
        control.check()
        items: list[Any]
        with suppress(msgspec.ValidationError, struct.error):
            if has_rows:
                items = _rows.decode(piece)
                width = len((first or items)[0]) or 1
                row = struct.Struct(f"{width}d")  # It refuses a row of another length.
                numbers = b"".join(starmap(row.pack, items))
            else:
                items = _flat.decode(piece)
                numbers = struct.pack(f"{len(items)}d", *items)
            control.reserve(len(numbers))
            if are_indices:
                numbers = _as_indices(np.frombuffer(numbers)).tobytes()
            packed.extend(numbers)
            return items
        return Excerpt(first + _plain(piece), count - len(first))

    for items in _slices(text, opening, read):
        if isinstance(items, Excerpt):
            return items
        first = first or items[:1]
        count += len(items)
    if are_indices:
        return np.frombuffer(packed, np.int64)
    if has_rows:
        return np.frombuffer(packed).reshape(count, -1)
    return np.frombuffer(packed)


def _batches(text: memoryview) -> ParsedBatches | Excerpt:
    """Parse a long list of batches into an array of row indices for each."""
    batches = ParsedBatches()

    def read(piece: bytes) -> list[Indices] | list[Excerpt]:
        control.check()
        with suppress(msgspec.ValidationError, struct.error):
            items = _rows.decode(piece)
            if all(items):
                indices = _as_indices(np.fromiter(chain.from_iterable(items), float))
                control.reserve(indices.nbytes + 2 * OBJECT_BYTES * len(items))
                ends = accumulate(map(len, items), initial=0)
                return [indices[start:end] for start, end in pairwise(ends)]
        return [Excerpt(_plain(piece), len(batches))]

    for batch in _bounded(chain.from_iterable(_slices(text, b"[", read)), "batches"):
        if isinstance(batch, Excerpt):
            return batch
        batches.append(batch)
    return batches


def _as_indices(numbers: Array) -> Indices:
    """Return the numbers as integers. If one is no index, fail as `struct` does on a wrong row."""
    if not np.array_equal(numbers, np.floor(numbers).clip(0, 2**53 - 1)):
        raise struct.error
    return numbers.astype(np.int64)


def _slices(text: memoryview, opening: bytes, read: Callable[[bytes], Any]) -> Iterator[Any]:
    """Cut a long JSON list into short ones, and yield what `read` makes of each.

    `opening` is the first byte of the first item, which tells what a comma between items follows.
    """
    separator = _AFTER_ITEM.get(opening, _COMMA)
    usual_length = SLICE_BYTES
    if opening == b"[" and (after_row := separator.search(text)):
        usual_length = min(SLICE_BYTES, SLICE_ROWS * after_row.start())
    length = usual_length
    start = 1
    end = len(text) - 1
    while start < end:
        comma = separator.search(text, start + length)
        stop = comma.start(1) if comma else end
        try:
            items = read(b"".join((b"[", text[start:stop], b"]")))
        except ValueError:  # A cut within an item never leaves valid JSON.
            if not comma:
                raise
            length *= 2
        else:
            yield items
            start = stop + 1
            length = usual_length
