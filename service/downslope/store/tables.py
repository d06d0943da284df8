"""Uploaded tables, one immutable file each.

A file is a fixed prefix (magic, format version, size of the metadata), the metadata as JSON padded to a whole page,
and then each column as little-endian float64. The numbers are memory-mapped, never read in.
"""

import mmap
import re
import secrets
import struct
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from downslope.errors import ConflictError, NotFoundError
from downslope.settings import Settings
from downslope.store.disk import Disk
from downslope.tables.table import Column, Doubt, Table
from downslope.wording import quoted

FORMAT_VERSION = 2
_MAGIC = b"DSLTABLE"
_PREFIX = struct.Struct("<8sQQ")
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


@dataclass(frozen=True)
class StoredTable:
    id: str
    metadata: Metadata
    table: Table


class TableStore:
    """`owner` is opaque, and None in a service without keys. Another owner's table looks like no table."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.disk = Disk(settings)
        self._folder = self.disk.root / "tables"

    def add(self, table: Table, owner: str | None, about: dict[str, Any]) -> StoredTable:
        id = secrets.token_hex(16)
        metadata = Metadata(owner, datetime.now(UTC), table.rows, table.columns, about, table.doubts, table.notes)
        text = msgspec.json.encode(metadata)
        text += b" " * (-(_PREFIX.size + len(text)) % _PAGE)
        columns = [np.ascontiguousarray(column, _NUMBER).data for column in table.numbers.T]
        self.disk.write(self._path(id), [_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(text)), text, *columns])
        return StoredTable(id, metadata, table)

    def open(self, id: str, owner: str | None) -> Table:
        return self.get(id, owner).table

    def get(self, id: str, owner: str | None) -> StoredTable:
        with self.disk.reporting_failures():
            stored = self._load(id)
        if stored.metadata.owner != owner:
            raise _not_found(id)
        return stored

    def delete(self, id: str, owner: str | None) -> None:
        """Fits that have the table open keep their mapping, and finish."""
        try:
            self.get(id, owner)
        except ConflictError:
            if owner is not None:  # Whose it is cannot be read. Without keys, the id is proof enough.
                raise
        self.disk.delete(self._path(id))

    def pin(self, id: str, owner: str | None, path: Path) -> None:
        """Give the table a second name, under which it outlives its deletion."""
        self.get(id, owner)
        if not self.disk.link(self._path(id), path):
            raise _not_found(id)

    def open_pinned(self, id: str, path: Path) -> Table:
        with self.disk.reporting_failures():
            return self._load(id, path).table

    def page(self, owner: str, after: str | None, limit: int) -> list[StoredTable]:
        """Up to `limit` of the owner's tables in order of id, starting past the id `after`."""
        found: list[StoredTable] = []
        for id in sorted(path.stem for path in self._folder.glob("*.table") if path.stem > (after or "")):
            if len(found) == limit:
                break
            try:
                found.append(self.get(id, owner))
            except (NotFoundError, ConflictError):
                continue
        return found

    def _path(self, id: str) -> Path:
        if not _ID.fullmatch(id):
            raise _not_found(id)
        return self._folder / f"{id}.table"

    def _load(self, id: str, path: Path | None = None) -> StoredTable:
        try:
            with (path or self._path(id)).open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            magic, version, size = _PREFIX.unpack_from(mapped)
            if magic != _MAGIC or version not in (1, FORMAT_VERSION):
                raise ConflictError(
                    f"Data set {id} is stored in format {version}, and this version of Downslope reads format "
                    f"{FORMAT_VERSION}. Upgrade Downslope, or upload the file again."
                )
            start = _PREFIX.size + size
            text = mapped[_PREFIX.size : start]
            metadata = msgspec.json.decode(_from_format_1(text) if version == 1 else text, type=Metadata)
            numbers = np.frombuffer(mapped, _NUMBER, offset=start).reshape(len(metadata.columns), metadata.rows)
        except (FileNotFoundError, NotADirectoryError):
            raise _not_found(id) from None
        except (ValueError, LookupError, struct.error, msgspec.DecodeError) as error:
            raise ConflictError(f"The stored copy of data set {id} is damaged. Upload the file again.") from error
        return StoredTable(id, metadata, Table(metadata.columns, numbers.T, metadata.doubts, metadata.notes))


def _from_format_1(text: bytes) -> bytes:
    """A column had at most one `flaw` and one `caution`, and the notes on the rows were only in `about`."""
    metadata = msgspec.json.decode(text)
    for column in metadata["columns"]:
        if flaw := column["flaw"]:
            column["doubts"] = [Doubt("unreadable_value", flaw["detail"])]
        column["notes"] = [column["caution"]] if column["caution"] else []
    notes = metadata["about"].get("format", {}).get("notes", [])
    return msgspec.json.encode(metadata | {"notes": [note for note in notes if not note.startswith("Column")]})


def _not_found(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no data set with the id {quoted(id)}. It may have been deleted; upload the file to /v1/datasets."
    )
