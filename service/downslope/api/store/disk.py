"""The data directory: files appear whole or not at all, and together stay under the quota."""

import errno
import mmap
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from downslope.api.store.shares import Capacity
from downslope.errors import ConflictError, StorageFullError, UnavailableError
from downslope.settings import Settings

_ABANDONED_SECONDS = 3600
"""A partial file that nobody has written to for this long was left by a crash."""
_MANY_FILES = 200
"""Counting more files than this takes longer than a small job, so the count is then saved."""
_RECENT_SECONDS = 120
"""How long a saved count is trusted."""
_MOST_WRITES = 50_000
"""More files than can be written in that time."""

Held = Callable[[], int]
"""A function that counts the bytes which the writer's API key holds."""


def checksum(*parts: bytes | bytearray | memoryview) -> int:
    """Return the CRC-32 of the parts, end to end. It detects accidents, not forgeries."""
    value = 0
    for part in parts:
        value = crc32(part, value)
    return value


def damaged(what: str, remedy: str) -> ConflictError:
    return ConflictError(
        f"The stored copy of {what} is damaged. Delete it, and {remedy}.", code="damaged_in_storage"
    )


class Disk:
    """The data directory. It takes no lock, so processes on several machines can share it."""

    def __init__(self, settings: Settings) -> None:
        self.root = settings.data_dir.expanduser()
        self.queue = self.root / "queue"
        """The folder of the service's own files, which the quota does not count."""
        self._saved_count = self.queue / "used-bytes"
        self._partials = self.root / "partial"
        self._quota = Capacity(
            settings,
            settings.storage_quota_bytes,
            unit="bytes of the quota",
            problem="Storing this would pass the quota of bytes",
            code=StorageFullError.code,
            remedy="Delete data sets or jobs that are no longer needed, or raise "
            "DOWNSLOPE_STORAGE_QUOTA_BYTES.",
            error=StorageFullError,
        )

    def write(
        self, path: Path, parts: Sequence[bytes | memoryview], held: Held = lambda: 0
    ) -> None:
        """Durably write `parts`, end to end, to `path` under the root, replacing any file there."""
        size = sum(memoryview(part).nbytes for part in parts)
        partial = self._partials / secrets.token_hex(16)
        with self.reporting_failures():
            self.make(path.parent, self._partials)
            try:
                with partial.open("xb") as file:
                    # The file takes its full size before the count, so that writers who race see
                    # each other's claims.
                    file.truncate(size)
                    if not self._is_negligible(size):
                        self._quota.check(self.used_bytes() - size, held, size)
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _sync_folder(path.parent)

    def link(self, source: Path, path: Path, held: Held) -> bool:
        """Durably make a hard link to a file, or else a copy. Return whether the file was there."""
        with self.reporting_failures(), suppress(FileNotFoundError):
            try:
                os.link(source, path)
            except OSError:
                with source.open("rb") as file:
                    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self.write(path, [memoryview(mapped)], held)
            _sync_folder(path.parent)
            return True
        return False

    def delete(self, path: Path) -> None:
        """Durably remove a file, if it is there."""
        with self.reporting_failures(), suppress(FileNotFoundError):
            path.unlink()
            _sync_folder(path.parent)

    def scratch(self) -> BinaryIO:
        """Open a file outside the quota, which vanishes when it is closed or the process dies."""
        with self.reporting_failures():
            self.make()
            return tempfile.TemporaryFile(dir=self.root)

    def make(self, *folders: Path) -> None:
        """Create the data directory, private to this user, and these folders in it."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)

    def used_bytes(self) -> int:
        """Return the bytes that count against the quota, after removing what crashes have left."""
        for partial in older_than(_ABANDONED_SECONDS, self._partials):
            partial.unlink(missing_ok=True)
        # Partial files come first, so that one which is renamed meanwhile is met at least once.
        found = sizes(
            Path(folder, name)
            for top in (self._partials, self.root)
            for folder, _, names in os.walk(top)
            if Path(folder) != self.queue
            for name in names
        )
        with suppress(OSError):
            if len(found) > _MANY_FILES or self._saved_count.exists():
                self._saved_count.write_text(f"{sum(found):020}")
        return sum(found)

    def _is_negligible(self, size: int) -> bool:
        """Return whether a recent count left more room than writes of this size can soon fill."""
        with suppress(OSError, ValueError):
            if abs(time.time() - self._saved_count.stat().st_mtime) < _RECENT_SECONDS:
                return size * _MOST_WRITES < self._quota.size - int(self._saved_count.read_text())
        return False

    @contextmanager
    def reporting_failures(self) -> Iterator[None]:
        """Turn the operating system's refusals into errors that name the remedy."""
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise StorageFullError(
                    "The disk that holds the data directory is full, and nothing was stored. "
                    "Delete data sets or jobs that are no longer needed, or free some space.",
                    code="disk_full",
                ) from error
            raise UnavailableError(
                f"The data directory cannot be used: {error.strerror}. "
                "Set DOWNSLOPE_DATA_DIR to a writable folder.",
                code="data_directory_unusable",
            ) from error


def older_than(seconds: float, folder: Path) -> Iterator[Path]:
    """Yield the files in a folder that were last written longer ago than this."""
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > seconds:
                yield path


def sizes(paths: Iterable[Path]) -> list[int]:
    """Return the sizes of those files that still exist. A file with several names counts once."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            found[status.st_ino or path] = status.st_size
    return list(found.values())


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder, and journals the rename itself.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
