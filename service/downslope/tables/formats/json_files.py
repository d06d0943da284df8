"""JSON files: a list of objects, alone or inside a wrapper, or one object to a line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from downslope.errors import InvalidInputError, TooLargeError
from downslope.schemas.tables import FileFormat
from downslope.settings import Settings
from downslope.tables.formats.text import Text
from downslope.tables.grid import Grid
from downslope.tables.records import columns_of, grid_of

# A header such as "[m],[kg]" starts with a bracket too. A fence or a comment is let in so that the error names it.
_JSON_START = re.compile(rb'\s*(?:(?:```|//)[^\r\n]*\s+)*+(?:\{\s*["\'}]|\[\s*(?:[{\[\]]|[-\d.]+\s*,))')
_SECOND_OBJECT = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
# The standard parser, unlike the fast ones, reads the NaN that Python programs write for a missing value. The hook
# gives other threads a turn after each object.
_DECODER = json.JSONDecoder(parse_int=float, object_hook=lambda record: record)


def is_json(text: Text) -> bool:
    return _JSON_START.match(text.start()) is not None


def read_json(text: Text, settings: Settings) -> tuple[Grid, FileFormat]:
    by_line = _SECOND_OBJECT.match(text.start()) is not None
    grid = grid_of(columns_of(_objects(_lines(text) if by_line else _document(text, settings)), settings))
    return grid, FileFormat(type="json_lines" if by_line else "json", encoding=text.encoding_name)


def _lines(text: Text) -> Iterator[object]:
    lines = (line for block in text.blocks() for line in block[:-1].split(b"\n"))
    return (_parse(line, number) for number, line in enumerate(lines, 1) if line.strip())


def _document(text: Text, settings: Settings) -> list[Any]:
    # A document is parsed whole, into many times its size, so it has the limit of a JSON body.
    if text.size > settings.max_body_bytes:
        raise TooLargeError(
            f"A JSON document may be {settings.max_body_bytes:,} bytes. "
            "Send a larger table as JSON lines, CSV or Parquet."
        )
    document = _parse(text.whole(), 1)
    if isinstance(document, list):
        return document
    tables = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if any(isinstance(value, list | dict) for value in document.values()):
        raise _not_records("The file is not one list of objects")
    return [document]


def _parse(raw: bytes, first_line: int) -> Any:
    try:
        return _DECODER.decode(raw.decode())
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"The file is not valid JSON at line {first_line + error.lineno - 1}, column {error.colno}: {error.msg}. "
            "JSON allows no comments, code fences, single quotes or trailing commas."
        ) from None
    except RecursionError:
        raise _not_records("The file is nested too deeply") from None


def _objects(items: Iterable[object]) -> Iterator[dict[str, object]]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise _not_records(f"Item {number} is not an object")
        yield item


def _not_records(cause: str) -> InvalidInputError:
    return InvalidInputError(f'{cause}. Write one object for each row, as in [{{"x": 1, "y": 3}}, {{"x": 2, "y": 5}}].')
