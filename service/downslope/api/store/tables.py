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
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from downslope.api.store.disk import Disk, Held, checksum, damaged, sizes
from downslope.api.store.shares import sharer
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
_ID = re.compile(r"[0-9a-f]{32}")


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
    table: Table


@dataclass(frozen=True)
class _File:
    """A stored table whose metadata are sound, and whose numbers have not been looked at."""

    id: str
    path: Path
    stamp: object
    metadata: Metadata
    numbers: memoryview
    checksum: int | None


class TableStore:
    """`owner` is opaque, and None in a service without keys. Another owner's table looks like no table."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.disk = Disk(settings)
        self._folder = self.disk.root / "tables"
        #: The path, the stamp and the checksum with which each table was last found sound.
        self._sound: dict[str, tuple[Path, object, int]] = {}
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
        self.disk.write(
            self._path(id),
            [prefix, checksums, text, *columns],
            self.held(sharer(owner, self.settings)),
        )
        return StoredTable(id, metadata, table)

    def open(self, id: str, owner: str | None) -> Table:
        return self.get(id, owner).table

    def get(self, id: str, owner: str | None) -> StoredTable:
        file = self._owned(id, owner)
        return StoredTable(id, file.metadata, self._table(file))

    def confirm(self, id: str) -> None:
        """After a fit: raise if the file was overwritten under it."""
        with suppress(KeyError, OSError, NotFoundError):
            path, stamp, _ = self._sound[id]
            if stamp != _stamp(path.stat()):
                self.open_pinned(id, path)

    def delete(self, id: str, owner: str | None) -> None:
        """Fits that have the table open keep their mapping, and finish."""
        with suppress(ConflictError):  # If whose it is cannot be read, the id is proof enough.
            self._owned(id, owner)
        self.disk.delete(self._path(id))
        self._sound.pop(id, None)

    def pin(self, id: str, owner: str | None, path: Path) -> None:
        """Give the table a second name, under which it outlives its deletion."""
        self.get(id, owner)
        if not self.disk.link(self._path(id), path, self.held(sharer(owner, self.settings))):
            raise _not_found(id)

    def open_pinned(self, id: str, path: Path) -> Table:
        return self._table(self._read(id, path))

    def held(self, owner: str | None) -> Held:
        return partial(self._bytes_of, owner) if owner else None

    def _bytes_of(self, owner: str) -> int:
        """Its tables, and the files of its jobs, which bear its name."""
        paths = list(self.disk.root.glob(f"*/*-{owner}.*"))
        for path in self._folder.glob("*.table"):
            with suppress(NotFoundError, ConflictError):
                if self._owner_of(path) == owner:
                    paths.append(path)
        return sum(sizes(paths))

    def page(self, owner: str, after: str | None, limit: int) -> list[StoredTable]:
        """Up to `limit` of the owner's tables in order of id, starting past the id `after`, without their rows."""
        found: list[StoredTable] = []
        for id in sorted(
            path.stem for path in self._folder.glob("*.table") if path.stem > (after or "")
        ):
            if len(found) == limit:
                break
            try:
                metadata = self._owned(id, owner).metadata
            except (NotFoundError, ConflictError):
                continue
            found.append(
                StoredTable(
                    id, metadata, Table(metadata.columns, np.empty((0, len(metadata.columns))))
                )
            )
        return found

    def _path(self, id: str) -> Path:
        if not _ID.fullmatch(id):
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
                with path.open("rb") as file:
                    stamp = _stamp(os.fstat(file.fileno()))
                    mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                return _File(id, path, stamp, *_parts(id, mapped))
            except (FileNotFoundError, NotADirectoryError):
                raise _not_found(id) from None
            except (ValueError, LookupError, struct.error, msgspec.DecodeError) as error:
                raise _damaged(id) from error

    def _table(self, file: _File) -> Table:
        """Reads all the numbers, but only if the file has changed. One of format 1 must stay as it was first seen."""
        metadata = file.metadata
        width = len(metadata.columns)
        shape = (width + len(metadata.extras), metadata.rows)
        if len(file.numbers) != shape[0] * metadata.rows * _NUMBER.itemsize:
            raise _damaged(file.id)
        _, stamp, first = self._sound.get(file.id, (None, None, None))
        found = first if first is not None and stamp == file.stamp else checksum(file.numbers)
        if (first if file.checksum is None else file.checksum) not in (found, None):
            raise _damaged(file.id)
        self._sound[file.id] = file.path, file.stamp, found
        arrays = np.frombuffer(file.numbers, _NUMBER).reshape(shape)
        extras = dict(zip(metadata.extras, arrays[width:], strict=True))
        return Table(
            metadata.columns,
            arrays[:width].T,
            metadata.doubts,
            metadata.notes,
            metadata.lines,
            extras,
        )


def _stamp(status: os.stat_result) -> object:
    """Changes with every write. File times are coarse, so a file written just now gets one that equals no other."""
    tick_ns = 20 * 10**6 if status.st_ctime_ns % 10**9 else 2 * 10**9
    if abs(time.time_ns() - status.st_ctime_ns) < tick_ns:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _parts(id: str, mapped: memoryview) -> tuple[Metadata, memoryview, int | None]:
    """The metadata, the numbers and their checksum."""
    magic, version, size = _PREFIX.unpack_from(mapped)
    if magic != _MAGIC or not 0 < version < 256:
        raise _damaged(id)
    if version > FORMAT_VERSION:
        raise ConflictError(
            f"Data set {id} is stored in format {version}, and this version of Downslope reads format "
            f"{FORMAT_VERSION}. Upgrade Downslope, or upload the file again.",
            code="newer_format",
        )
    rest = mapped[_PREFIX.size :]
    if version == 1:
        return (
            msgspec.json.decode(_from_format_1(bytes(rest[:size])), type=Metadata),
            rest[size:],
            None,
        )
    (of_text, of_numbers), rest = _CHECKSUMS.unpack_from(rest), rest[_CHECKSUMS.size :]
    if checksum(id.encode(), rest[:size]) != of_text:
        raise _damaged(id)
    return msgspec.json.decode(rest[:size], type=Metadata), rest[size:], of_numbers


def _damaged(id: str) -> ConflictError:
    return damaged(f"data set {id}", "upload the file again")


def _from_format_1(text: bytes) -> bytes:
    """A column had at most one `flaw` and one `caution`, and the notes on the rows were only in `about`."""
    metadata = msgspec.json.decode(text)
    for column in metadata["columns"]:
        if flaw := column["flaw"]:
            column["doubts"] = [Doubt("unusable_value", flaw["detail"])]
        column["notes"] = [column["caution"]] if column["caution"] else []
    notes = metadata["about"].get("format", {}).get("notes", [])
    return msgspec.json.encode(
        metadata | {"notes": [note for note in notes if not note.startswith("Column")]}
    )


def _not_found(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no data set with the id {quoted(id)}. It may have been deleted; upload the file to /v1/datasets."
    )
