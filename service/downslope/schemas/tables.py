"""How to read a file, and what an upload answers."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt

from downslope.schemas.base import Reply, matching

NAME_LENGTH = 255

SeparatorName = Literal["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"]
DecimalName = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
FileKind = Literal[
    "delimited", "xlsx", "xlsb", "xls", "ods", "parquet", "json", "json_lines", "npy"
]

_SIGN_NAMES = {
    ",": "comma",
    ";": "semicolon",
    "\t": "tab",
    r"\t": "tab",
    "|": "pipe",
    " ": "whitespace",
    ".": "point",
}


def _name_of_sign(value: object) -> object:
    """Accept a sign itself, such as ";", for its name."""
    if isinstance(value, str):
        return _SIGN_NAMES.get(value, value)
    return value


_BY_SIGN = BeforeValidator(_name_of_sign)
_STAMPS = r"yyyyww|yyyy\.mm|yyyymm(dd(hh(mm(ss)?)?)?)?"
_FORMS = rf"number|serial|{_STAMPS}|hours_minutes|minutes_seconds|(years_from|days_of)_[12]\d{{3}}"


_ColumnForm = Annotated[
    str,
    matching(
        rf"^.+:({_FORMS})$",
        "Give a column, a colon and a form, such as shipped:serial. The forms are number, serial, "
        "yyyyww, yyyy.mm, yyyymm to yyyymmddhhmmss, hours_minutes, minutes_seconds, and "
        "years_from_1930 or days_of_2024 with any year",
    ),
]


def _lines(value: int | str) -> int | str:
    if not re.fullmatch(r"[1-9][0-9]{0,14}(-[0-9]{0,15})?", str(value)):
        raise ValueError("Give a line from 1 on, such as 7, or a range, such as 7-9 or 7-")
    if "-" in str(value):
        return value
    return int(value)


_Lines = list[Annotated[int | str, AfterValidator(_lines)]]


# This is no strict `Request`, since query parameters are all text.
class ReadOptions(BaseModel):
    """How to read a file. An option that is left out is worked out from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    separator: Annotated[SeparatorName | None, _BY_SIGN] = None
    """What divides the cells of a line. `whitespace` is any run of spaces or tabs, and `aligned` is
    a tab or at least two spaces."""
    decimal: Annotated[DecimalName | None, _BY_SIGN] = None
    """The decimal mark. It settles whether `1,234` is about one or about a thousand."""
    date_order: DateOrder | None = None
    """The order of day, month and year, which settles dates such as `03/04/2020`."""
    header_row: NonNegativeInt | None = None
    """The line, or the sheet's row, that holds the column names, counted from 1. 0 means that none
    does."""
    skip_rows: _Lines = []
    """Lines or rows to ignore: `7`, `7-9`, or `7-` to the end. Repeat the parameter for each."""
    keep_rows: _Lines = []
    """Lines that are data though they look like totals or lack fields: `7`, `7-9`, or `7-` to the
    end. Repeat the parameter for each."""
    na_values: list[str] = []
    """Further cells to read as missing, words or numbers. Repeat the parameter for each."""
    read_as: list[_ColumnForm] = []
    """How to read one column, as in `shipped:serial`, `code:number` or `born:years_from_1930`.
    Repeat the parameter for each."""
    text_columns: list[str] = []
    """Columns to read as categories, exactly as they are written. Repeat the parameter for each."""
    sheet: str | None = None
    """The name of a workbook's sheet. By default the first that holds a table."""
    encoding: str | None = None
    """The text's encoding, such as `cp1251`. UTF-8, UTF-16, Windows-1252, GBK and CP949 are
    recognised without it."""

    @property
    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ",", None: None}[self.decimal]


class UploadOptions(ReadOptions):
    name: Annotated[str, Field(max_length=NAME_LENGTH)] | None = None
    """A label for the data set. By default the file name in a multipart upload."""


class FileFormat(Reply):
    """How the file was read. Null marks what does not apply to it."""

    type: FileKind
    """The kind of file, as told by its content."""
    compression: Literal["gzip", "zip"] | None = None
    """The compression that the file was unpacked from."""
    encoding: str | None = None
    """The encoding of a text file."""
    separator: SeparatorName | None = None
    """What divides the cells of a line."""
    decimal: DecimalName | None = None
    """The decimal mark of the file's numbers."""
    date_order: DateOrder | None = None
    """The order of day, month and year in the file's dates."""
    sheet: str | None = None
    """The workbook's sheet that was read."""
    header_row: int | None = None
    """The line or row of the column names, or 0 if there is none."""
    notes: list[str] = Field(default=[])
    """What was skipped, and what was kept in doubt."""


class ColumnReport(Reply):
    name: str
    """The column's name, as `target`, `features` and `weights` give it."""
    type: Literal["number", "boolean", "date", "text"]
    """What the column's cells were read as. As a feature, `text` is a category."""
    missing: int
    """The number of cells that have no value."""
    left_out_because: str | None
    """Why the column is no feature unless `features` names it. Null if it is one."""
    problem: str | None
    """The error that a fit which uses this column would get."""


class DatasetResponse(Reply):
    id: str
    """The table's id, to give as `dataset.id`. It cannot be guessed, so keep it."""
    name: str | None
    """The label that the upload gave the table, if any."""
    created_at: datetime
    """When the table was stored."""
    rows: int
    """The number of rows of data, without the header and any that were skipped."""
    columns: list[ColumnReport]
    """The columns, in the order of the file."""
    format: FileFormat
    """How the file was read."""
    preview: list[dict[str, bool | float | str | None]]
    """The first rows as they were read."""
