"""Refusals of tables that are past the limits, made before anything of that size is allocated."""

from collections.abc import Callable

from downslope.errors import InvalidInputError, TooLargeError
from downslope.settings import Settings

#: Called during long reading with the share of the file that is done. It may raise, to end the reading.
OnProgress = Callable[[float], None]

SPREADSHEET_COLUMNS = 16_384


def check_size(rows: int, columns: int, settings: Settings) -> None:
    widest = max(SPREADSHEET_COLUMNS, settings.max_columns + 2)
    if columns > widest:
        raise InvalidInputError(
            f"The table has {columns:,} columns, and the limit is {widest:,}. Keep only the columns to be fitted."
        )
    if rows * columns > settings.max_cells:
        raise InvalidInputError(
            f"The table has at least {rows:,} rows of {columns:,} columns, and the limit is {settings.max_cells:,} "
            "cells. Send fewer rows or columns, or raise DOWNSLOPE_MAX_CELLS."
        )


def check_unpacked(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise TooLargeError(
            f"The file is over the limit of {settings.max_upload_bytes:,} bytes, counted after decompression. "
            "Send fewer rows or columns, or raise DOWNSLOPE_MAX_UPLOAD_BYTES."
        )
