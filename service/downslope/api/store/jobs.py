"""The files of jobs. Their state is in the database, which holds no data and no results.

A job's files share a stem: its id and a random suffix, so that two submissions under one id never share a file.
In a service with several keys, the stem ends in the owner, against whose share of the quota the files count.
`.request` is the body as it was sent, and `.table` a second name for the stored table that it uses. `.N.result` is one
line of JSON that describes the fitted model, followed by the reply. N is the attempt: a worker that was given up for
lost may yet wake, and must not replace the result of the one that took over. The same goes for `.N.checkpoint`.

The checksums of a request and of a result are in the database, so a file that was replaced whole is found out too.
A checkpoint begins with its own.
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

from downslope.api.store.disk import Held, checksum, damaged
from downslope.api.store.shares import sharer
from downslope.api.store.tables import TableStore
from downslope.errors import ConflictError, DownslopeError
from downslope.tables.table import Table


class JobStore:
    def __init__(self, tables: TableStore) -> None:
        self._tables, self.disk = tables, tables.disk
        self._folder = self.disk.root / "jobs"
        self._arriving = self._folder / "arriving"
        self._bell = self.disk.queue / "bell"
        self.sqlite = self.disk.queue / "jobs.sqlite"

    def prepare(self) -> None:
        with self.disk.reporting_failures():
            self.disk.make(self._arriving, self.disk.queue)

    def secret(self) -> bytes:
        """Random, and the same for every process that uses this directory."""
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
        """Store a request and return its stem, which counts as arriving until it is settled or deleted."""
        stem = "-".join(
            filter(None, (id, secrets.token_hex(4), sharer(owner, self._tables.settings)))
        )
        self.prepare()
        try:
            with self.disk.reporting_failures():
                (self._arriving / stem).touch()
            for kind, pinned in (("table", table_id), ("rows", rows_id)):
                if pinned is not None:
                    self._tables.pin(pinned, owner, self._path(stem, kind))
            self.disk.write(self._path(stem, "request"), [memoryview(body)], self._held(stem))
        except BaseException:
            self.delete(stem)
            raise
        return stem

    def settle(self, stem: str) -> None:
        with suppress(OSError):
            (self._arriving / stem).unlink()

    def stranded(self, seconds: float) -> list[tuple[str, str]]:
        """The id and the stem of each request that has been arriving for longer than this."""
        found = []
        for marker in self._arriving.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - marker.stat().st_mtime > seconds:
                    found.append((marker.name.partition("-")[0], marker.name))
        return found

    def request(self, stem: str, expected: int | None) -> bytes:
        with self._reading():
            return _sound(self._path(stem, "request").read_bytes(), expected, "request")

    def table(self, stem: str, table_id: str, kind: str = "table") -> Table:
        """`kind` is "rows" for the table to predict."""
        return self._tables.open_pinned(table_id, self._path(stem, kind))

    def add_result(self, stem: str, attempt: int, model: bytes, reply: bytes) -> tuple[int, int]:
        """Returns the checksums of the two."""
        self.drop_checkpoints(stem, attempt)  # They may hold the room that the result needs.
        self._add(stem, self._result(stem, attempt), [model, b"\n", reply])
        return checksum(model, b"\n"), checksum(reply)

    def model(self, stem: str, attempt: int, checksums: tuple[int, int] | None) -> bytes:
        with self._reading(), self._result(stem, attempt).open("rb") as file:
            return _sound(file.readline(), checksums[0] if checksums else None, "result")

    def reply(self, stem: str, attempt: int, checksums: tuple[int, int] | None) -> bytes:
        with self._reading(), self._result(stem, attempt).open("rb") as file:
            _sound(file.readline(), checksums[0] if checksums else None, "result")
            return _sound(file.read(), checksums[1] if checksums else None, "result")

    def add_checkpoint(self, stem: str, attempt: int, *parts: bytes) -> None:
        self._add(
            stem,
            self._checkpoint(stem, attempt),
            [checksum(stem.encode(), *parts).to_bytes(4), *parts],
        )

    def checkpoint(self, stem: str, attempt: int) -> bytes | None:
        """The latest sound one of the attempts before this."""
        for earlier in range(attempt - 1, 0, -1):
            with suppress(OSError), self._checkpoint(stem, earlier).open("rb") as file:
                if file.read(4) == checksum(stem.encode(), data := file.read()).to_bytes(4):
                    return data
        return None

    def drop_checkpoints(self, stem: str, attempts: int) -> None:
        with suppress(DownslopeError):  # They go with the job at the latest.
            for attempt in range(1, attempts + 1):
                self.disk.delete(self._checkpoint(stem, attempt))

    def delete(self, stem: str, attempts: int = 0) -> None:
        for kind in ("request", "table", "rows"):  # The request goes first, for the sake of `_add`.
            self.disk.delete(self._path(stem, kind))
        for attempt in range(1, attempts + 1):
            self.disk.delete(self._result(stem, attempt))
        self.drop_checkpoints(stem, attempts)
        self.settle(stem)

    def ring(self) -> None:
        """Hint to workers that the queue has changed. Watching a file costs far less than polling the database."""
        with suppress(OSError):
            self._bell.touch()
            os.utime(self._bell, ns=(time.time_ns(),) * 2)

    def last_rung(self) -> int:
        try:
            return self._bell.stat().st_mtime_ns
        except OSError:
            return 0

    def _add(self, stem: str, path: Path, parts: list[bytes]) -> None:
        """Raises, and leaves nothing, if the job is deleted before or meanwhile."""
        request = self._path(stem, "request")
        with self._reading():
            request.stat()
            self.disk.write(path, parts, self._held(stem))
            if not request.exists():
                self.disk.delete(path)
                raise FileNotFoundError

    def _held(self, stem: str) -> Held:
        return self._tables.held("".join(stem.split("-", 2)[2:]))

    def _path(self, stem: str, kind: str) -> Path:
        return self._folder / f"{stem}.{kind}"

    def _result(self, stem: str, attempt: int) -> Path:
        return self._path(stem, f"{attempt}.result")

    def _checkpoint(self, stem: str, attempt: int) -> Path:
        return self._path(stem, f"{attempt}.checkpoint")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self.disk.reporting_failures():
            try:
                yield
            except FileNotFoundError:
                raise ConflictError(
                    "The files of this job are not in the data directory. Unless it is being deleted just now, check "
                    "that every API replica and worker has the same DOWNSLOPE_DATA_DIR, delete it and post it again.",
                    code="job_files_missing",
                ) from None


def _sound(data: bytes, expected: int | None, what: str) -> bytes:
    """A job of format 1 has no checksums, and all that can be asked of its files is that they be whole JSON."""
    with suppress(ValueError, msgspec.DecodeError):
        if expected is None:
            msgspec.json.decode(data.removeprefix(BOM_UTF8), type=msgspec.Raw)
        if expected in (None, checksum(data)):
            return data
    raise damaged(f"this job's {what}", "post the request again")
