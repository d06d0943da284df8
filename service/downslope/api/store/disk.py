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

from downslope.api.store.shares import within_share
from downslope.errors import ConflictError, StorageFullError, UnavailableError
from downslope.settings import Settings

#: A partial file that nobody has written to for this long was left by a crash.
_ABANDONED_SECONDS = 3600
#: Counting more files than this takes longer than a small job, so the count is kept for a while.
_MANY_FILES = 200
_RECENT_SECONDS, _MOST_WRITES = 120, 50_000

Held = Callable[[], int] | None
"""Counts the bytes that the writer's API key holds already. None if it shares the quota with no other."""


def checksum(*parts: bytes | bytearray | memoryview) -> int:
    """CRC-32, which ISA-L computes as fast as memory can be read. It is there for accidents, not for forgers."""
    value = 0
    for part in parts:
        value = crc32(part, value)
    return value


def damaged(what: str, remedy: str) -> ConflictError:
    return ConflictError(
        f"The stored copy of {what} is damaged. Delete it, and {remedy}.", code="damaged_in_storage"
    )


class Disk:
    """Needs no lock, so processes on several machines can share the directory."""

    def __init__(self, settings: Settings) -> None:
        self.root = settings.data_dir.expanduser()
        #: The job queue's own files. They are not the users', so the quota leaves them out.
        self.queue = self.root / "queue"
        self._last_count = self.queue / "used-bytes"
        self._partials = self.root / "partial"
        self._quota = settings.storage_quota_bytes

    def write(self, path: Path, parts: Sequence[bytes | memoryview], held: Held = None) -> None:
        """Durably write `parts`, end to end, to `path` under the root, replacing any file there."""
        size = sum(memoryview(part).nbytes for part in parts)
        partial = self._partials / secrets.token_hex(16)
        with self.reporting_failures():
            self.make(path.parent, self._partials)
            try:
                with partial.open("xb") as file:
                    # The file takes its full size before the count, so writers that race see each other's claims.
                    file.truncate(size)
                    self._check_room(size, held)
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _sync_folder(path.parent)

    def link(self, source: Path, path: Path, held: Held) -> bool:
        """Durably give a file a second name, or a copy where there are no hard links. False if it is not there."""
        with self.reporting_failures(), suppress(FileNotFoundError):
            try:
                os.link(source, path)
            except OSError:
                with source.open("rb") as file:
                    self.write(
                        path,
                        [memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))],
                        held,
                    )
            _sync_folder(path.parent)
            return True
        return False

    def delete(self, path: Path) -> None:
        """Durably remove a file, if it is there."""
        with self.reporting_failures(), suppress(FileNotFoundError):
            path.unlink()
            _sync_folder(path.parent)

    def scratch(self) -> BinaryIO:
        """A file without a name, which is gone once it is closed or the process dies. The quota does not count it."""
        with self.reporting_failures():
            self.make()
            return tempfile.TemporaryFile(dir=self.root)

    def _check_room(self, size: int, held: Held) -> None:
        if self._is_negligible(size):
            return
        used = self.used_bytes() - size
        free = self._quota - used - size
        remedy = "Delete data sets or jobs that are no longer needed, or raise DOWNSLOPE_STORAGE_QUOTA_BYTES."
        if free < 0:
            raise StorageFullError(
                f"Storing {size:,} more bytes would pass the quota: {used:,} of {self._quota:,} are in use. {remedy}"
            )
        if (
            held
            and not within_share(used + size, free)
            and not within_share((own := held()) + size, free)
        ):
            raise StorageFullError(
                f"Storing {size:,} more bytes would pass this API key's share of the quota: it holds {own:,} of "
                f"{self._quota:,}, and the rest is kept for other keys. {remedy}",
                code="share_used_up",
            )

    def used_bytes(self) -> int:
        """The size of everything under the root but the queue. Removes what crashed writers left on the way."""
        for partial in self._partials.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()
        # Partial files come first, so one that is renamed meanwhile is met at least once, and by inode at most once.
        found = sizes(
            Path(folder, name)
            for top in (self._partials, self.root)
            for folder, _, names in os.walk(top)
            if Path(folder) != self.queue
            for name in names
        )
        with suppress(OSError):
            if len(found) > _MANY_FILES or self._last_count.exists():
                self._last_count.write_text(f"{sum(found):020}")
        return sum(found)

    def _is_negligible(self, size: int) -> bool:
        """Whether a recent count left so much room that writes of this size cannot fill it before the next."""
        with suppress(OSError, ValueError):
            if abs(time.time() - self._last_count.stat().st_mtime) < _RECENT_SECONDS:
                return size * _MOST_WRITES < self._quota - int(self._last_count.read_text())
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
                f"The data directory cannot be used: {error.strerror}. Set DOWNSLOPE_DATA_DIR to a writable folder.",
                code="data_directory_unusable",
            ) from error

    def make(self, *folders: Path) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)


def sizes(paths: Iterable[Path]) -> list[int]:
    """Of the files that are still there. One with several names counts once."""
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
