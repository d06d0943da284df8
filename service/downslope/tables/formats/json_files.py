"""JSON files: records, alone, inside a wrapper or one to a line; columns; rows; and each orient that pandas writes."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError, TooLargeError
from downslope.schemas.tables import FileFormat
from downslope.tables.formats.frames import INDEX_NOTE
from downslope.tables.formats.text import Text
from downslope.tables.grid import Grid
from downslope.tables.limits import BATCH_SIZE, Limits, batches
from downslope.tables.names import unique_names
from downslope.tables.records import grid_of, grid_of_records, grid_of_rows
from downslope.tables.table import Floats
from downslope.tables.values.cells import as_cell, label, type_of
from downslope.wording import counted, quoted, quoted_list

# A header such as "[m],[kg]" starts with a bracket too. A fence or a comment is let in so that the error names it.
_JSON_START = re.compile(
    rb'\s*(?:(?:```|//)[^\r\n]*\s+)*+(?:\{\s*["\'}]|\[\s*(?:[{\[\]]|[-\d.]+\s*,))'
)
_SECOND_OBJECT = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_ROW_LABEL = re.compile(r"-?\d+|\d{4}-\d\d-\d\d.*")
# The names under which pandas reads numbers as dates.
_DATE_NAME = re.compile(r"date|datetime|modified|timestamp.*|.*_(at|time|date)", re.IGNORECASE)
_MS_A_DAY = 86_400_000
#: A step in milliseconds, and how many different multiples of it are no accident.
_CLOCK_STEPS = ((_MS_A_DAY, 4), (3_600_000, 7), (60_000, 14))


def is_json(text: Text) -> bool:
    return _JSON_START.match(text.start()) is not None


def read_json(text: Text, limits: Limits) -> tuple[Grid, FileFormat]:
    by_line = _SECOND_OBJECT.match(text.start()) is not None
    grid = (
        _records(_lines(text, limits), limits)
        if by_line
        else _grid(_document(text, limits), limits)
    )
    for at, name in enumerate(unique_names(grid.labels or [""] * len(grid.numbers))):
        control.check()
        if at not in grid.cells and _is_epoch(name, grid.numbers[at]):
            grid.numbers[at] /= _MS_A_DAY
            grid.types[at] = "date"
            grid.notes.append(
                f"Column {quoted(name)} is read as dates that were saved as milliseconds since 1970."
            )
    grid.notes += text.notes
    return grid, FileFormat(type="json_lines" if by_line else "json", encoding=text.encoding_name)


def _lines(text: Text, limits: Limits) -> Iterator[object]:
    decoder, numbers = _decoder(limits), count(1)
    for block in text.blocks():
        control.reserve(len(block))
        lines = zip(block[:-1].split(b"\n"), numbers, strict=False)
        yield from (_parse(decoder, line, number) for line, number in lines if line.strip())


def _document(text: Text, limits: Limits) -> Any:
    # A document is parsed whole, into many times its size, so it has the limit of a JSON body.
    if text.size > limits.settings.max_body_bytes:
        raise TooLargeError(
            f"A JSON document may be {limits.settings.max_body_bytes:,} bytes. "
            "Send a larger table as JSON lines, CSV or Parquet."
        )
    raw = text.whole()
    control.reserve(3 * len(raw) + 80 * raw.count(b",") + 200 * (raw.count(b"{") + raw.count(b"[")))
    return _parse(_decoder(limits, raw), raw, 1)


def _decoder(limits: Limits, document: bytes = b"") -> json.JSONDecoder:
    """The standard parser, unlike the fast ones, reads the NaN that Python programs write for a missing value.

    Its hooks report progress and give other threads a turn, after each object or, where those are few, each number.
    """
    calls = count()

    def paced(value: Any) -> Any:
        if next(calls) % 256 == 0:
            control.check()
        return value

    number = (
        (lambda text: paced(float(text)))
        if document.count(b"{") * BATCH_SIZE < len(document)
        else float
    )
    decoder = json.JSONDecoder(parse_int=number, parse_float=number, object_hook=paced)
    if (
        document.count(b"[") > 2**20
    ):  # Only the scanner that is written in Python has a hook for lists.
        hooks: Any = decoder
        parse_array = hooks.parse_array
        hooks.parse_array = lambda *place: paced(parse_array(*place))
        hooks.scan_once = json.scanner.py_make_scanner(hooks)  # type: ignore[attr-defined]
    return decoder


def _parse(decoder: json.JSONDecoder, raw: bytes, first_line: int) -> Any:
    try:
        return decoder.decode(raw.decode())
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"The file is not valid JSON at line {first_line + error.lineno - 1}, column {error.colno}: {error.msg}. "
            "JSON allows no comments, code fences, single quotes or trailing commas.",
            code="damaged_file",
        ) from None
    except RecursionError:
        raise _no_table("The file is nested too deeply") from None


def _grid(document: Any, limits: Limits) -> Grid:
    if isinstance(document, list):
        return (
            _rows(None, document, limits)
            if document and isinstance(document[0], list)
            else _records(document, limits)
        )
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if "columns" in lists and isinstance(lists.get("data", [None])[0], list):
        grid = _rows(lists["columns"], lists["data"], limits)
        return _with_index(grid, map(label, map(as_cell, lists.get("index", ()))))
    if len(tables) == 1:
        return _described(lists[tables[0]], document.get("schema"), limits)
    if tables:
        raise _no_table(f"The file holds more than one table: {quoted_list(tables)}")
    if len(lists) == 1 and isinstance((rows := next(iter(lists.values())))[0], list):
        return _rows(None, rows, limits)
    if lists:
        if len(lengths := {len(value): key for key, value in lists.items()}) > 1:
            short, long = min(lengths), max(lengths)
            raise _no_table(
                f"{quoted(lengths[long])} has {long:,} values, but {quoted(lengths[short])} has {short:,}"
            )
        return grid_of(_labels(lists), min(lengths), list(lists.values()), limits)
    if document and all(isinstance(value, dict) for value in document.values()):
        return _keyed(document, limits)
    if any(isinstance(value, list | dict) for value in document.values()):
        raise _no_table("The file is not one list of objects")
    texts = [value for value in document.values() if isinstance(value, str)]
    if len(texts) == len(document) or any("\n" in text or len(text) > 100 for text in texts):
        raise InvalidInputError(
            "The body is one JSON object, not a table. Send the file itself, and not its name or its content inside "
            "JSON: curl -F file=@table.csv, or --data-binary @table.csv.",
            code="unsupported_format",
        )
    return _records([document], limits)


def _records(items: Iterable[Any], limits: Limits) -> Grid:
    def objects() -> Iterator[dict[str, object]]:
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                raise _no_table(f"Item {number} is not an object")
            yield item

    return grid_of_records(objects(), limits)[0]


def _rows(names: list[Any] | None, rows: list[Any], limits: Limits) -> Grid:
    if names is None and all(isinstance(cell, str) and type_of(cell) == "text" for cell in rows[0]):
        names, rows = rows[0], rows[1:]
    width = len(rows[0] if names is None else names)
    for number, row in enumerate(chain.from_iterable(batches(rows)), 1):
        if not isinstance(row, list) or len(row) != width:
            raise _no_table(f"Row {number} is not a list of {counted(width, 'value')}")
    return grid_of_rows(names and _labels(names), rows, width, limits)


def _described(records: list[Any], schema: Any, limits: Limits) -> Grid:
    """The orient "table" has a schema, which marks categories and the index."""
    match schema:
        case {"pandas_version": _, "fields": list(fields)}:
            index = schema.get("primaryKey") == ["index"]
            labels = [
                label(as_cell(row.pop("index", "")))
                for row in records
                if index and isinstance(row, dict)
            ]
            grid = _with_index(_records(records, limits), labels)
            listed = set(
                _labels(
                    field.get("name")
                    for field in fields
                    if isinstance(field, dict) and "ordered" in field
                )
            )
            grid.types |= {
                at: "text" for at, name in enumerate(grid.labels or ()) if name in listed
            }
            return grid
    return _records(records, limits)


def _keyed(outer: dict[str, dict[str, Any]], limits: Limits) -> Grid:
    """An object of objects. pandas puts the columns outside by default, and the rows with the orient "index"."""
    inner = next(iter(outer.values()))
    across = (next(iter(value.values()), None) for value in outer.values())
    # Along a column, the values are of one type and the keys are usually numbers or dates, and there are more of them.
    if _like_a_column(outer, across) > _like_a_column(inner, inner.values()):
        return _with_index(_records(outer.values(), limits), outer)
    rows: defaultdict[str, dict[str, object]] = defaultdict(dict)
    for name, column in outer.items():
        for key, value in chain.from_iterable(batches(column.items())):
            rows[key][name] = value
        control.reserve(40 * len(column))
    return _with_index(_records(rows.values(), limits), rows)


def _like_a_column(keys: Collection[str], values: Iterable[object]) -> tuple[bool, bool, int]:
    types = set(map(type, islice(values, 100))) - {type(None)}
    numbered = all(map(_ROW_LABEL.fullmatch, islice(keys, 100)))
    return (
        numbered,
        len(types) < 2,
        0 if numbered else len(keys),
    )  # With numbers both ways, the default holds.


def _with_index(grid: Grid, labels: Iterable[str]) -> Grid:
    if not all(text.isdecimal() and len(text) < 10 for text in islice(labels, 100)):
        grid.notes.append(INDEX_NOTE)
    return grid


def _is_epoch(name: str, values: Floats) -> bool:
    """pandas writes dates as milliseconds. The name shows it, or that they all fall on a whole day, hour or minute."""
    if (
        not 1e11 < np.fmax.reduce(abs(values), initial=0) < 1e13
    ):  # Some date is three to 300 years from 1970.
        return False
    distinct = np.unique(values[:BATCH_SIZE][~np.isnan(values[:BATCH_SIZE])])
    # A round amount is a whole number of days once in 27 times, and of minutes once in three.
    on_the_clock = any(
        len(distinct) >= least and not (distinct % step).any() for step, least in _CLOCK_STEPS
    )
    return on_the_clock or _DATE_NAME.fullmatch(name) is not None


def _labels(names: Iterable[object]) -> list[str]:
    return [label(as_cell(name)) for name in names]


def _no_table(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f'{cause}. Write one object for each row, as in [{{"x": 1, "y": 3}}, {{"x": 2, "y": 5}}].',
        code="unsupported_format",
    )
