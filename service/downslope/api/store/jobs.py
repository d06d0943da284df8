"""The files of jobs. Their state is in the database, which holds no data and no results.

A job's files share a *stem*: its id and a random suffix, so that two submissions under one id
never share a file. In a service with several API keys the stem ends in the owner, against whose
share of the quota the files count.

    STEM.request       the body as it was sent
    STEM.table, .rows  hard links to the stored tables that it fits and predicts
    STEM.N.checkpoint  a checksum, and the state that attempt N saved last
    STEM.N.result      one line of JSON with the fitted model, and then the reply
    arriving/STEM      an empty marker, until the job is known to be in the queue

Each attempt has files of its own, because a worker that was given up for lost may yet wake, and
must not replace the result of the one that took over. The checksums of a request and of a result
are in the database, so that a file which was replaced whole is detected too.
"""

import os
import secrets
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from downslope.api.store.disk import checksum, damaged, older_than
from downslope.api.store.tables import TableStore
from downslope.errors import ConflictError, DownslopeError
from downslope.tables.table import Table

Checksums = tuple[int | None, int | None] | None
"""The checksums of a result's model and reply. A job of version 0.1.0 has none."""


class JobStore:
    def __init__(self, tables: TableStore) -> None:
        self._tables = tables
        self.disk = tables.disk
        self._folder = self.disk.root / "jobs"
        self._arriving = self._folder / "arriving"
        self._notification = self.disk.queue / "bell"
        self.sqlite = self.disk.queue / "jobs.sqlite"

    def prepare(self) -> None:
        """Create the folders that jobs need."""
        with self.disk.reporting_failures():
            self.disk.make(self._arriving, self.disk.queue)

    def secret(self) -> bytes:
        """Return random bytes that are the same for every process that uses this directory."""
        path = self.disk.queue / "secret"
        with self.disk.reporting_failures():
            if not path.exists():
                self.prepare()
                with FileLock(path.with_suffix(".lock")):
                    if not path.exists():
                        self.disk.write(path, [secrets.token_hex(32).encode()])
            return path.read_bytes()

    def add(
        self,
        id: str,
        body: bytes | bytearray,
        table_id: str | None,
        owner: str | None,
        rows_id: str | None = None,
    ) -> str:
        """Store a request, marked as arriving, with the tables that it uses. Return its stem."""
        stem = f"{id}-{secrets.token_hex(4)}"
        if self._tables.settings.has_several_keys:
            stem += f"-{owner}"
        self.prepare()
        try:
            with self.disk.reporting_failures():
                (self._arriving / stem).touch()
            for kind, pinned in (("table", table_id), ("rows", rows_id)):
                if pinned is not None:
                    self._tables.pin(pinned, owner, self._path(stem, kind))
            self.disk.write(
                self._path(stem, "request"), [memoryview(body)], self._tables.held(owner)
            )
        except BaseException:
            self.delete(stem)
            raise
        return stem

    def mark_accepted(self, stem: str) -> None:
        """Remove the mark which says that a request is still arriving."""
        with suppress(OSError):
            (self._arriving / stem).unlink()

    def stranded(self, seconds: float) -> list[tuple[str, str]]:
        """Return the id and the stem of each request that has been arriving for this long."""
        return [(path.name[:32], path.name) for path in older_than(seconds, self._arriving)]

    def request(self, stem: str, expected_checksum: int | None) -> bytes:
        with self._reporting_missing():
            return _verified(self._path(stem, "request").read_bytes(), expected_checksum, "request")

    def table(self, stem: str, table_id: str, kind: str = "table") -> Table:
        """Return the job's table to fit or, if `kind` is "rows", its table to predict."""
        return self._tables.open_pinned(table_id, self._path(stem, kind))

    def add_result(self, stem: str, attempt: int, model: bytes, reply: bytes) -> tuple[int, int]:
        """Store an attempt's model and reply, and return their checksums."""
        self.drop_checkpoints(stem, attempt)  # They may hold the room that the result needs.
        self._add(stem, f"{attempt}.result", [model, b"\n", reply])
        return checksum(model, b"\n"), checksum(reply)

    def model(self, stem: str, attempt: int, checksums: Checksums) -> bytes:
        return next(self._read_result(stem, attempt, checksums))

    def reply(self, stem: str, attempt: int, checksums: Checksums) -> bytes:
        _, reply = self._read_result(stem, attempt, checksums)
        return reply

    def _read_result(self, stem: str, attempt: int, checksums: Checksums) -> Iterator[bytes]:
        """Yield the model and then the reply, which can be large and is read only if wanted."""
        of_model, of_reply = checksums or (None, None)
        with self._reporting_missing(), self._path(stem, f"{attempt}.result").open("rb") as file:
            yield _verified(file.readline(), of_model, "result")
            yield _verified(file.read(), of_reply, "result")

    def add_checkpoint(self, stem: str, attempt: int, *parts: bytes) -> None:
        header = checksum(stem.encode(), *parts).to_bytes(4)
        self._add(stem, f"{attempt}.checkpoint", [header, *parts])

    def checkpoint(self, stem: str, attempt: int) -> bytes | None:
        """Return the latest undamaged checkpoint of the attempts before this one."""
        for earlier in range(attempt - 1, 0, -1):
            with suppress(OSError), self._path(stem, f"{earlier}.checkpoint").open("rb") as file:
                header = file.read(4)
                data = file.read()
                if header == checksum(stem.encode(), data).to_bytes(4):
                    return data
        return None

    def drop_checkpoints(self, stem: str, attempts: int) -> None:
        """Try to remove the checkpoints of a job's first `attempts` attempts."""
        with suppress(DownslopeError):
            for attempt in range(1, attempts + 1):
                self.disk.delete(self._path(stem, f"{attempt}.checkpoint"))

    def delete(self, stem: str, attempts: int = 0) -> None:
        """Remove all files of a job that has had this many attempts."""
        results = [f"{attempt}.result" for attempt in range(1, attempts + 1)]
        for kind in ("request", "table", "rows", *results):  # `_add` needs the request to go first.
            self.disk.delete(self._path(stem, kind))
        self.drop_checkpoints(stem, attempts)
        self.mark_accepted(stem)

    def notify_workers(self) -> None:
        """Hint that a job has been queued. Watching a file costs less than polling the database."""
        with suppress(OSError):
            self._notification.touch()
            os.utime(self._notification, ns=(time.time_ns(),) * 2)

    def last_notified(self) -> int:
        """Return the time of the latest `notify_workers` in nanoseconds, or 0 if there was none."""
        with suppress(OSError):
            return self._notification.stat().st_mtime_ns
        return 0

    def _add(self, stem: str, kind: str, parts: list[bytes]) -> None:
        """Write a file of a job. Raise, and leave nothing, if the job is deleted by the end."""
        request = self._path(stem, "request")
        path = self._path(stem, kind)
        owner = "".join(stem.split("-")[2:])
        with self._reporting_missing():
            request.stat()
            self.disk.write(path, parts, self._tables.held(owner))
            if not request.exists():
                self.disk.delete(path)
                raise FileNotFoundError

    def _path(self, stem: str, kind: str) -> Path:
        return self._folder / f"{stem}.{kind}"

    @contextmanager
    def _reporting_missing(self) -> Iterator[None]:
        with self.disk.reporting_failures():
            try:
                yield
            except FileNotFoundError:
                raise ConflictError(
                    "The files of this job are not in the data directory. Unless it is being "
                    "deleted just now, check that every API replica and worker has the same "
                    "DOWNSLOPE_DATA_DIR, delete it and post it again.",
                    code="job_files_missing",
                ) from None


def _verified(data: bytes, expected_checksum: int | None, what: str) -> bytes:
    """Return the data if they match their checksum or, where there is none, are whole JSON."""
    with suppress(ValueError, msgspec.DecodeError):
        if expected_checksum is None:
            msgspec.json.decode(data.removeprefix(BOM_UTF8), type=msgspec.Raw)
            return data
        if checksum(data) == expected_checksum:
            return data
    raise damaged(f"this job's {what}", "post the request again")
