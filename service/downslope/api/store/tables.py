"""Uploaded tables, one immutable file each.

A file is a fixed prefix (magic, format version, size of the metadata), two checksums (of the id
with the metadata, and of the numbers), the metadata as JSON padded to a whole page, and then each
column and each of the table's extras as little-endian float64. The numbers are memory-mapped, never
read in. Format 1 has no checksums.
"""

import mmap
import os
import re
import secrets
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from downslope.api.store.disk import Disk, checksum, damaged, sizes
from downslope.errors import ConflictError, NotFoundError
from downslope.settings import Settings
from downslope.tables.table import Column, Doubt, Table
from downslope.wording import quoted

FORMAT_VERSION = 2
_MAGIC = b"DSLTABLE"
_PREFIX = struct.Struct("<8sQQ")
_CHECKSUMS = struct.Struct("<II")
_PAGE = 4096
_NUMBER = np.dtype("<f8")


@dataclass(frozen=True)
class Metadata:
    owner: str | None
    created_at: datetime
    rows: int
    columns: tuple[Column, ...]
    #: Whatever the uploader wants back with the table, such as how the file was read.
    about: dict[str, Any]
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    lines: tuple[tuple[int, int], ...] = ()
    #: The keys of `Table.extras`, in the order in which their arrays follow the columns.
    extras: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class StoredTable:
    id: str
    metadata: Metadata


@dataclass(frozen=True)
class _File(StoredTable):
    """An open table whose metadata have been verified, but not yet its numbers."""

    path: Path
    stamp: object
    numbers: memoryview
    checksum: int | None


class TableStore:
    """The stored tables of all owners. Another owner's table looks like one that does not exist.

    An `owner` stands for an API key, and is None in a service without keys.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.disk = Disk(settings)
        self._folder = self.disk.root / "tables"
        self._verified: dict[str, tuple[Path, object, int]] = {}
        """The path, the stamp and the checksum that each table had when it was last verified."""
        self._owner_of = lru_cache(2**16)(lambda path: self._read(path.stem, path).metadata.owner)

    def add(self, table: Table, owner: str | None, about: dict[str, Any]) -> StoredTable:
        id = secrets.token_hex(16)
        metadata = Metadata(
            owner,
            datetime.now(UTC),
            table.rows,
            table.columns,
            about,
            table.doubts,
            table.notes,
            table.lines,
            tuple(table.extras),
        )
        text = msgspec.json.encode(metadata)
        text += b" " * (-(_PREFIX.size + _CHECKSUMS.size + len(text)) % _PAGE)
        arrays = (*table.numbers.T, *table.extras.values())
        columns = [np.ascontiguousarray(array, _NUMBER).data for array in arrays]
        prefix = _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(text))
        checksums = _CHECKSUMS.pack(checksum(id.encode(), text), checksum(*columns))
        self.disk.write(self._path(id), [prefix, checksums, text, *columns], self.held(owner))
        return StoredTable(id, metadata)

    def open(self, id: str, owner: str | None) -> Table:
        return self._table(self._owned(id, owner))

    def get(self, id: str, owner: str | None) -> StoredTable:
        """Return a table's metadata, after verifying all of its file."""
        file = self._owned(id, owner)
        self._table(file)
        return file

    def confirm(self, id: str) -> None:
        """Raise if a table has been overwritten since it was opened. A fit calls this last."""
        with suppress(KeyError, OSError, NotFoundError):
            path, stamp, _ = self._verified[id]
            if stamp != _stamp(path.stat()):
                self.open_pinned(id, path)

    def delete(self, id: str, owner: str | None) -> None:
        """Remove a table. Fits that have it open keep their mapping, and finish."""
        with suppress(ConflictError):  # If its owner cannot be read, the id is proof enough.
            self._owned(id, owner)
        self.disk.delete(self._path(id))
        self._verified.pop(id, None)

    def pin(self, id: str, owner: str | None, path: Path) -> None:
        """Give the table a second name, under which it outlives its deletion."""
        self.open(id, owner)
        if not self.disk.link(self._path(id), path, self.held(owner)):
            raise _not_found(id)

    def open_pinned(self, id: str, path: Path) -> Table:
        return self._table(self._read(id, path))

    def held(self, owner: str | None) -> Callable[[], int]:
        """Return a function that counts the bytes of the owner's tables and jobs."""

        def count() -> int:
            paths = list(self.disk.root.glob(f"*/*-{owner}.*"))  # A job's files bear its owner.
            for path in self._folder.glob("*.table"):
                with suppress(NotFoundError, ConflictError):
                    if self._owner_of(path) == owner:
                        paths.append(path)
            return sum(sizes(paths))

        return count

    def page(self, owner: str, after: str | None, limit: int) -> list[StoredTable]:
        """Return up to `limit` of the owner's tables in order of id, from past the id `after`."""
        found: list[StoredTable] = []
        for id in sorted(path.stem for path in self._folder.glob("*.table")):
            if id > (after or "") and len(found) < limit:
                with suppress(NotFoundError, ConflictError):
                    found.append(StoredTable(id, self._owned(id, owner).metadata))
        return found

    def _path(self, id: str) -> Path:
        if not re.fullmatch("[0-9a-f]{32}", id):
            raise _not_found(id)
        return self._folder / f"{id}.table"

    def _owned(self, id: str, owner: str | None) -> _File:
        file = self._read(id, self._path(id))
        if file.metadata.owner != owner:
            raise _not_found(id)
        return file

    def _read(self, id: str, path: Path) -> _File:
        with self.disk.reporting_failures():
            try:
                return _map_file(id, path)
            except (FileNotFoundError, NotADirectoryError):
                raise _not_found(id) from None
            except (ValueError, LookupError, struct.error, msgspec.DecodeError) as error:
                raise _damaged(id) from error

    def _table(self, file: _File) -> Table:
        """Verify the file's numbers, unless it is unchanged since the last time, and wrap them."""
        metadata = file.metadata
        width = len(metadata.columns)
        shape = (width + len(metadata.extras), metadata.rows)
        if len(file.numbers) != shape[0] * metadata.rows * _NUMBER.itemsize:
            raise _damaged(file.id)
        _, stamp, found = self._verified.get(file.id, (None, None, None))
        # Format 1 has no checksum, so such a table must stay as this process first saw it.
        expected = found if file.checksum is None else file.checksum
        if found is None or stamp != file.stamp:
            found = checksum(file.numbers)
        if expected not in (found, None):
            raise _damaged(file.id)
        self._verified[file.id] = (file.path, file.stamp, found)
        arrays = np.frombuffer(file.numbers, _NUMBER).reshape(shape)
        extras = dict(zip(metadata.extras, arrays[width:], strict=True))
        numbers = arrays[:width].T
        return Table(
            metadata.columns, numbers, metadata.doubts, metadata.notes, metadata.lines, extras
        )


def _stamp(status: os.stat_result) -> object:
    """Return a value that changes whenever the file is written to.

    File times are coarse, so a file that was written just now gets a value equal to no other.
    """
    tick_ns = 20 * 10**6
    if status.st_ctime_ns % 10**9 == 0:  # Some file systems count in steps of two seconds.
        tick_ns = 2 * 10**9
    if abs(time.time_ns() - status.st_ctime_ns) < tick_ns:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _map_file(id: str, path: Path) -> _File:
    """Map a table's file into memory, and verify and decode its metadata."""
    with path.open("rb") as file:
        stamp = _stamp(os.fstat(file.fileno()))
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    magic, version, size = _PREFIX.unpack_from(mapped)
    if magic != _MAGIC or not 0 < version < 256:
        raise _damaged(id)
    if version > FORMAT_VERSION:
        raise ConflictError(
            f"Data set {id} is stored in format {version}, and this version of Downslope reads "
            f"format {FORMAT_VERSION}. Upgrade Downslope, or upload the file again.",
            code="newer_format",
        )
    rest = mapped[_PREFIX.size :]
    if version == 1:
        text = _from_format_1(bytes(rest[:size]))
        numbers_checksum = None
    else:
        text_checksum, numbers_checksum = _CHECKSUMS.unpack_from(rest)
        rest = rest[_CHECKSUMS.size :]
        text = bytes(rest[:size])
        if checksum(id.encode(), text) != text_checksum:
            raise _damaged(id)
    metadata = msgspec.json.decode(text, type=Metadata)
    return _File(id, metadata, path, stamp, rest[size:], numbers_checksum)


def _from_format_1(text: bytes) -> bytes:
    """Convert the metadata of format 1 to the present form.

    There a column had at most one `flaw` and one `caution`, and notes on the rows were in `about`.
    """
    metadata = msgspec.json.decode(text)
    for column in metadata["columns"]:
        if flaw := column["flaw"]:
            column["doubts"] = [Doubt("unusable_value", flaw["detail"])]
        if caution := column["caution"]:
            column["notes"] = [caution]
    notes = metadata["about"].get("format", {}).get("notes", [])
    metadata["notes"] = [note for note in notes if not note.startswith("Column")]
    return msgspec.json.encode(metadata)


def _damaged(id: str) -> ConflictError:
    return damaged(f"data set {id}", "upload the file again")


def _not_found(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no data set with the id {quoted(id)}. It may have been deleted; "
        "upload the file to /v1/datasets."
    )
