"""Read JSON lines, and the shapes that a table takes in a JSON document.

Those are a list of records, alone or inside a wrapper; an object of columns; a list of rows; and
each `orient` of pandas' `to_json`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError, TooLargeError
from downslope.schemas.tables import FileFormat, FileKind
from downslope.tables.formats.arrow import to_label
from downslope.tables.formats.frames import INDEX_NOTE
from downslope.tables.formats.text import TextFile
from downslope.tables.grid import Grid
from downslope.tables.limits import BATCH_SIZE, Limits, batches
from downslope.tables.names import unique_names
from downslope.tables.records import grid_of, grid_of_records, grid_of_rows
from downslope.tables.table import Floats
from downslope.tables.values.cells import type_of
from downslope.wording import counted, quoted, quoted_list

_JSON_START = re.compile(
    rb'\s*(?:(?:```|//)[^\r\n]*\s+)*+(?:\{\s*["\'}]|\[\s*(?:[{\[\]]|[-\d.]+\s*,))'
)
"""This matches the start of JSON, but not a CSV header such as `[m],[kg]`. It allows a code fence
or a comment, so that the parser's error can name it."""
_JSON_LINES_START = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_ROW_LABEL = re.compile(r"-?\d+|\d{4}-\d\d-\d\d.*")
_DATE_NAME = re.compile(r"(?i)date|datetime|modified|timestamp.*|.*_(at|time|date)")
"""pandas reads numbers as dates in columns with these names."""
_MS_PER_DAY = 86_400_000
_MULTIPLES_NEEDED = {_MS_PER_DAY: 4, 3_600_000: 7, 60_000: 14}
"""For a day, an hour and a minute in milliseconds, this many different multiples prove a column to
be dates. A round amount is by chance a whole number of days once in 27 times, and of minutes once
in three."""
_SAMPLE_SIZE = 100
"""An object's keys and values are judged by this many."""


def is_json(text: TextFile) -> bool:
    return bool(_JSON_START.match(next(text.decoded(), b"")))


def read_json(text: TextFile, limits: Limits) -> tuple[Grid, FileFormat]:
    """Return the grid of a JSON document or of JSON lines, and which of the two the file is."""
    kind: FileKind
    if _JSON_LINES_START.match(next(text.decoded())):
        kind = "json_lines"
        grid = _from_records(_parse_lines(text), limits)
    else:
        kind = "json"
        grid = _from_document(_parse_document(text, limits), limits)
    for position, name in enumerate(unique_names(grid.labels or [""] * len(grid.numbers))):
        control.check()
        if position not in grid.cells and _are_timestamps(name, grid.numbers[position]):
            grid.numbers[position] /= _MS_PER_DAY
            grid.types[position] = "date"
            grid.notes.append(
                f"Column {quoted(name)} is read as dates that were saved as milliseconds since "
                "1970."
            )
    grid.notes += text.notes
    return grid, FileFormat(type=kind, encoding=text.encoding_name)


def _parse_lines(text: TextFile) -> Iterator[object]:
    """Yield the value on each line that is not empty."""
    decoder = _cancellable_decoder()
    line_number = 0
    for block in text.blocks():
        control.reserve(len(block))
        for line in block.splitlines():
            line_number += 1
            if line.strip():
                yield _parse(decoder, line, line_number)


def _parse_document(text: TextFile, limits: Limits) -> Any:
    """Return the file's one value. It takes many times its size, so it has the limit of a body."""
    if text.size > limits.settings.max_body_bytes:
        raise TooLargeError(
            f"A JSON document may be {limits.settings.max_body_bytes:,} bytes. "
            "Send a larger table as JSON lines, CSV or Parquet."
        )
    raw = b"".join(text.decoded())
    values = raw.count(b",")
    containers = raw.count(b"{") + raw.count(b"[")
    control.reserve(3 * len(raw) + 80 * values + 200 * containers)  # As Python objects.
    return _parse(_cancellable_decoder(raw), raw, 1)


def _cancellable_decoder(document: bytes = b"") -> json.JSONDecoder:
    """Return a decoder whose hooks check for cancellation and give other threads a turn.

    Hooks are slow, so numbers and lists get one only if the `document` needs it. The standard
    parser is used because the fast ones refuse the NaN that Python writes for a missing value.
    """
    calls = count()

    def checkpoint(value: Any) -> Any:
        if next(calls) % 256 == 0:
            control.check()
        return value

    def parse_number(text: str) -> Any:
        return checkpoint(float(text))

    has_few_objects = document.count(b"{") * BATCH_SIZE < len(document)
    parse = parse_number if has_few_objects else float
    decoder: Any = json.JSONDecoder(parse_int=parse, parse_float=parse, object_hook=checkpoint)
    if document.count(b"[") > 2**20:
        # Only the scanner that is written in Python has a hook for lists.
        parse_array = decoder.parse_array
        decoder.parse_array = lambda *arguments: checkpoint(parse_array(*arguments))
        decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder  # type: ignore[no-any-return]


def _parse(decoder: json.JSONDecoder, raw: bytes, first_line: int) -> Any:
    """Return the value of a JSON text that starts on this line of the file."""
    try:
        return decoder.decode(raw.decode())
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"The file is not valid JSON at line {first_line + error.lineno - 1}, column "
            f"{error.colno}: {error.msg}. JSON allows no comments, code fences, single quotes or "
            "trailing commas.",
            code="damaged_file",
        ) from None
    except RecursionError:
        raise _not_a_table("The file is nested too deeply") from None


def _from_document(document: Any, limits: Limits) -> Grid:
    """Return the grid of a parsed document, in whichever shape it holds its table."""
    if isinstance(document, list):
        if document and isinstance(document[0], list):
            return _from_rows(None, document, limits)
        return _from_records(document, limits)
    if lists := {key: item for key, item in document.items() if isinstance(item, list) and item}:
        return _from_lists(lists, document.get("schema"), limits)
    values = document.values()
    if values and all(isinstance(value, dict) for value in values):
        return _from_nested_objects(document, limits)
    if any(isinstance(value, list | dict) for value in values):
        raise _not_a_table("The file is not one list of objects")
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) == len(values) or any("\n" in text or len(text) > 100 for text in texts):
        raise InvalidInputError(
            "The body is one JSON object, not a table. Send the file itself, and not its name or "
            "its content inside JSON: curl -F file=@table.csv, or --data-binary @table.csv.",
            code="unsupported_format",
        )
    return _from_records([document], limits)


def _from_lists(lists: dict[str, list[Any]], schema: Any, limits: Limits) -> Grid:
    """Return the grid of an object with these lists: a wrapper around a table, or its columns."""
    match lists:
        case {"columns": names, "data": [list(), *_]}:  # This is pandas' orient "split".
            grid = _from_rows(names, lists["data"], limits)
            return _noting_index(grid, map(to_label, lists.get("index", ())))
    tables = [key for key, items in lists.items() if isinstance(items[0], dict)]
    if len(tables) > 1:
        raise _not_a_table(f"The file holds more than one table: {quoted_list(tables)}")
    if tables:
        return _from_wrapped_records(lists[tables[0]], schema, limits)
    first, *others = lists.values()
    if not others and isinstance(first[0], list):
        return _from_rows(None, first, limits)
    key_of_length = {len(items): key for key, items in lists.items()}
    shortest = min(key_of_length)
    longest = max(key_of_length)
    if shortest != longest:
        raise _not_a_table(
            f"{quoted(key_of_length[longest])} has {longest:,} values, but "
            f"{quoted(key_of_length[shortest])} has {shortest:,}"
        )
    return grid_of(list(map(to_label, lists)), longest, [first, *others], limits)


def _from_records(items: Iterable[Any], limits: Limits) -> Grid:
    """Return the grid of one object for each row."""

    def records() -> Iterator[dict[str, object]]:
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                raise _not_a_table(f"Item {number} is not an object")
            yield item

    return grid_of_records(records(), limits)[0]


def _from_rows(names: list[Any] | None, rows: list[Any], limits: Limits) -> Grid:
    """Return the grid of one list for each row. A first row of words supplies absent `names`."""
    width = len(names or rows[0])
    if names is None and all(isinstance(cell, str) and type_of(cell) == "text" for cell in rows[0]):
        names = rows.pop(0)
    for number, row in enumerate(chain.from_iterable(batches(rows)), 1):
        if not isinstance(row, list) or len(row) != width:
            raise _not_a_table(f"Row {number} is not a list of {counted(width, 'value')}")
    return grid_of_rows(names and list(map(to_label, names)), rows, width, limits)


def _from_wrapped_records(records: list[Any], schema: Any, limits: Limits) -> Grid:
    """Return the grid of records inside a wrapper.

    In pandas' orient "table", the wrapper has a `schema` that marks the index and the categories.
    """
    match schema:
        case {"pandas_version": _, "fields": list(fields)}:
            index = []
            if schema.get("primaryKey") == ["index"]:  # The index has no name.
                index = [row.pop("index", "") for row in records if isinstance(row, dict)]
            grid = _from_records(records, limits)
            categories = {
                to_label(field.get("name"))
                for field in fields
                if isinstance(field, dict) and "ordered" in field
            }
            for position, name in enumerate(grid.labels or ()):
                if name in categories:
                    grid.types[position] = "text"
            return _noting_index(grid, map(to_label, index))
    return _from_records(records, limits)


def _from_nested_objects(outer: dict[str, dict[str, Any]], limits: Limits) -> Grid:
    """Return the grid of an object of objects, either side of which may be the rows.

    pandas puts the columns outside by default, and the rows with the orient "index".
    """
    inner = next(iter(outer.values()))
    first_values = (next(iter(item.values()), None) for item in outer.values())
    rows = outer
    if _column_likeness(inner, inner.values()) >= _column_likeness(outer, first_values):
        rows = defaultdict(dict)
        for name, column in outer.items():
            for key, value in chain.from_iterable(batches(column.items())):
                rows[key][name] = value
            control.reserve(40 * len(column))
    return _noting_index(_from_records(rows.values(), limits), rows)


def _column_likeness(keys: Collection[str], values: Iterable[object]) -> tuple[bool, bool, int]:
    """Return a tuple that sorts higher the more these keys and values are like one column.

    Keys that are numbers or dates count most, then values of one type, and then their number.
    """
    has_one_type = len(set(map(type, islice(values, _SAMPLE_SIZE))) - {type(None)}) < 2
    if all(map(_ROW_LABEL.fullmatch, islice(keys, _SAMPLE_SIZE))):
        return True, has_one_type, 0  # If both sides are numbered, pandas' default holds.
    return False, has_one_type, len(keys)


def _noting_index(grid: Grid, index: Iterable[str]) -> Grid:
    """Return the grid, with a note that its index is not read unless that is only row numbers."""
    if not all(label.isdecimal() and len(label) < 10 for label in islice(index, _SAMPLE_SIZE)):
        grid.notes.append(INDEX_NOTE)
    return grid


def _are_timestamps(name: str, values: Floats) -> bool:
    """Return whether a column holds dates as pandas writes them, in milliseconds since 1970.

    Either its name says so, or its values all fall on a whole day, hour or minute.
    """
    # The furthest date must be 3 to 300 years from 1970.
    if not 1e11 < np.fmax.reduce(abs(values), initial=0) < 1e13:
        return False
    sample = values[:BATCH_SIZE]
    distinct = np.unique(sample[~np.isnan(sample)])
    return bool(_DATE_NAME.fullmatch(name)) or any(
        len(distinct) >= needed and not (distinct % step).any()
        for step, needed in _MULTIPLES_NEEDED.items()
    )


def _not_a_table(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f'{cause}. Write one object for each row, as in [{{"x": 1, "y": 3}}, {{"x": 2, "y": 5}}].',
        code="unsupported_format",
    )
