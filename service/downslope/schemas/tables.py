"""How to read a file, and how one was read."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

SeparatorName = Literal["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"]
DecimalName = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
FileKind = Literal["delimited", "xlsx", "parquet", "json", "json_lines", "npy"]

_SIGN_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", r"\t": "tab", "|": "pipe", " ": "whitespace", ".": "point"}
_BY_SIGN = BeforeValidator(lambda value: _SIGN_NAMES.get(value, value) if isinstance(value, str) else value)


class ReadOptions(BaseModel):
    """Each is worked out from the file when it is left out."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    separator: Annotated[SeparatorName | None, _BY_SIGN] = Field(
        None, description="`whitespace` splits at any run of spaces or tabs; `aligned` at a tab or two or more spaces."
    )
    decimal: Annotated[DecimalName | None, _BY_SIGN] = Field(
        None, description="The decimal mark. It settles whether `1,234` is about one or about a thousand."
    )
    date_order: DateOrder | None = Field(None, description="Settles dates such as `03/04/2020`.")
    header_row: NonNegativeInt | None = Field(
        None, description="The line, or the sheet's row, that holds the column names, from 1. 0 means that none does."
    )
    skip_rows: list[PositiveInt] = Field([], description="Lines, or rows of the sheet, to ignore. May be repeated.")
    text_columns: list[str] = Field(
        [], description="Columns to read as categories, whatever they hold. May be repeated."
    )
    sheet: str | None = Field(None, description="The name of a workbook's sheet. Default: the first with a table.")
    encoding: str | None = Field(
        None, description="For text that is not UTF-8, UTF-16 or Windows-1252, such as `cp1251`."
    )


class FileFormat(BaseModel):
    """How the file was read. `null` marks what does not apply to it."""

    type: FileKind
    compression: Literal["gzip"] | None = None
    encoding: str | None = None
    separator: SeparatorName | None = None
    decimal: DecimalName | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    header_row: int | None = Field(None, description="The line or row of the column names, or 0 if there is none.")
    notes: list[str] = Field([], description="What was skipped or assumed.")
