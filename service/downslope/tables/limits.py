"""Limits on the size of a table, and the means to follow or cancel a long read.

A table that is past a limit is refused before anything of its size is allocated.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from downslope import control
from downslope.errors import InvalidInputError, TooLargeError
from downslope.settings import MIB, Settings

BATCH_SIZE = 2**14
"""Python handles this many cells in some tens of milliseconds, the time between two checks for
cancellation."""

_SPREADSHEET_COLUMNS = 16_384
"""A table may always be as wide as a sheet of Excel."""
_SMALL_TABLE_BYTES = 128 * MIB
"""A table up to this size is read however small its file is."""
_MAX_GROWTH = 1000
"""A larger table may take this many times the size of its file."""

OnProgress = Callable[[float], None]
_on_progress: ContextVar[OnProgress | None] = ContextVar("on_progress", default=None)
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Limits:
    """The limits on one table. Each check raises an error with a remedy if its limit is passed."""

    settings: Settings
    file_bytes: int | None = None
    """The size of the file as it was sent, or None if the table did not come as a file."""

    def check_table(self, rows: int, columns: int) -> None:
        """Refuse a table that is too wide, has too many cells, or is far larger than its file."""
        max_columns = max(_SPREADSHEET_COLUMNS, self.settings.max_columns + 2)
        cells = rows * columns
        if columns > max_columns:
            raise InvalidInputError(
                f"The table has {columns:,} columns, and the limit is {max_columns:,}. "
                "Keep only the columns to be fitted.",
                code="past_limit",
            )
        if cells > self.settings.max_cells:
            raise InvalidInputError(
                f"The table has at least {rows:,} rows of {columns:,} columns, and the limit is "
                f"{self.settings.max_cells:,} cells. Send fewer rows or columns, or raise "
                "DOWNSLOPE_MAX_CELLS.",
                code="past_limit",
            )
        if self.file_bytes and 8 * cells > max(_SMALL_TABLE_BYTES, _MAX_GROWTH * self.file_bytes):
            raise TooLargeError(
                f"The file's {self.file_bytes:,} bytes unpack to {cells:,} cells, over "
                f"{_MAX_GROWTH:,} times its size, so nearly all of them repeat. Leave out the "
                "constant columns, or send it as plain CSV."
            )

    def reserve_table(self, rows: int, columns: int) -> None:
        """Check a table's size, then reserve memory for it and for three columns of work space."""
        self.check_table(rows, columns)
        control.reserve(8 * rows * (columns + 3))

    def check_unpacked(self, nbytes: int) -> None:
        """Refuse a file whose content, after decompression, is over the limit on uploads."""
        if nbytes > self.settings.max_upload_bytes:
            raise TooLargeError(
                f"The file is over the limit of {self.settings.max_upload_bytes:,} bytes, counted "
                "after decompression. Send fewer rows or columns, or raise "
                "DOWNSLOPE_MAX_UPLOAD_BYTES."
            )


@contextmanager
def reporting_to(on_progress: OnProgress | None) -> Iterator[None]:
    """Pass what `report_progress` is told inside the block on to this function."""
    token = _on_progress.set(on_progress)
    try:
        yield
    finally:
        _on_progress.reset(token)


def report_progress(share: float) -> None:
    """Check for cancellation, and report the share of the file that has been read, from 0 to 1."""
    control.check()
    if on_progress := _on_progress.get():
        on_progress(share)


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Yield the items in lists of up to `BATCH_SIZE`, with a check for cancellation before each."""
    rest = iter(items)
    while batch := list(islice(rest, BATCH_SIZE)):
        control.check()
        yield batch


class CancellableList(list[_Item]):
    """A list that checks for cancellation while it is iterated, so that loops over it need not."""

    def __iter__(self) -> Iterator[_Item]:
        return chain.from_iterable(batches(super().__iter__()))


def damaged(what: str, remedy: str) -> InvalidInputError:
    """Return the error for a file that cannot be parsed. `what` names its kind."""
    return InvalidInputError(f"The {what} is damaged or cut short. {remedy}", code="damaged_file")
