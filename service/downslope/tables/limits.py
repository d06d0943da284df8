"""What reading may take. A table that is past a limit is refused before anything of its size is allocated."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from downslope import control
from downslope.errors import InvalidInputError, TooLargeError
from downslope.settings import MIB, Settings

#: Called during long reading with the share of the file that is done. It may raise, to end the reading.
OnProgress = Callable[[float], None]

SPREADSHEET_COLUMNS = 16_384
#: As many cells as Python handles in some tens of milliseconds.
STRIDE = 2**14
_SMALL_TABLE_BYTES, _MOST_GROWTH = 128 * MIB, 1000
_Item = TypeVar("_Item")


@dataclass
class Meter:
    """Readers report their work and their memory here, and either report may raise to end the reading."""

    settings: Settings
    on_progress: OnProgress = lambda share: None
    #: The size of the file as it was sent.
    sent: int | None = None
    share: float = 0.0

    def tick(self, share: float | None = None) -> None:
        self.share = share or self.share
        control.check()
        self.on_progress(self.share)

    def reserve(self, size: int) -> None:
        control.reserve(size)

    def strides(self, items: Iterable[_Item]) -> Iterator[list[_Item]]:
        rest = iter(items)
        while stride := list(islice(rest, STRIDE)):
            self.tick()
            yield stride

    def check_table(self, rows: int, columns: int) -> None:
        check_size(rows, columns, self.settings)
        if self.sent and 8 * rows * columns > max(_SMALL_TABLE_BYTES, _MOST_GROWTH * self.sent):
            raise TooLargeError(
                f"The file's {self.sent:,} bytes unpack to {rows * columns:,} cells, over {_MOST_GROWTH:,} times its "
                "size, so nearly all of them repeat. Leave out the constant columns, or send it as plain CSV."
            )

    def reserve_table(self, rows: int, columns: int) -> None:
        """Room for the numbers, and for the few columns' worth that surveying one of them takes."""
        self.check_table(rows, columns)
        self.reserve(8 * rows * (columns + 3))


class Paced(list[_Item]):
    """A list that reports to the meter during each pass, so that the loops over it need not."""

    def __init__(self, items: Iterable[_Item], meter: Meter) -> None:
        super().__init__(items)
        self.meter = meter

    def __iter__(self) -> Iterator[_Item]:
        return chain.from_iterable(self.meter.strides(super().__iter__()))


def check_size(rows: int, columns: int, settings: Settings) -> None:
    widest = max(SPREADSHEET_COLUMNS, settings.max_columns + 2)
    if columns > widest:
        raise InvalidInputError(
            f"The table has {columns:,} columns, and the limit is {widest:,}. Keep only the columns to be fitted.",
            code="past_limit",
        )
    if rows * columns > settings.max_cells:
        raise InvalidInputError(
            f"The table has at least {rows:,} rows of {columns:,} columns, and the limit is {settings.max_cells:,} "
            "cells. Send fewer rows or columns, or raise DOWNSLOPE_MAX_CELLS.",
            code="past_limit",
        )


def check_unpacked(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise TooLargeError(
            f"The file is over the limit of {settings.max_upload_bytes:,} bytes, counted after decompression. "
            "Send fewer rows or columns, or raise DOWNSLOPE_MAX_UPLOAD_BYTES."
        )


def damaged(what: str, remedy: str) -> InvalidInputError:
    return InvalidInputError(f"The {what} is damaged or cut short. {remedy}", code="damaged_file")
