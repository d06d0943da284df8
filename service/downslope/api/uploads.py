"""Receiving a file, as a raw body or a form's field, into a scratch file."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from downslope.api import bodies
from downslope.api.workspace import Workspace
from downslope.errors import InvalidInputError, UnavailableError, UnsupportedMediaError
from downslope.schemas.tables import NAME_LENGTH
from downslope.wording import quoted

BATCH_BYTES = 2**21
"""Chunks are written this many bytes at a time, since a trip to a thread costs as much as one."""
FILES_IN_FLIGHT = 4
"""The files that are being received may together be this many times the limit for one."""
ENVELOPE_BYTES = 2**14
"""What a form may add to its file's size, in headers and boundaries."""

_HOW = (
    "Send one field named file, as in curl -F file=@data.csv, and put options in the query string."
)


class Upload:
    """A raw body, all of which is the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.name: str | None = None

    def write(self, chunks: list[bytes]) -> None:
        self.file.writelines(chunks)

    def finish(self) -> None:
        self.file.flush()


class _FormUpload(Upload):
    """A multipart form, whose one field is the file.

    Starlette's form parser would write it to the system's temporary folder, which is often memory.
    """

    def __init__(self, file: BinaryIO, boundary: bytes) -> None:
        super().__init__(file)
        self._headers = bytearray()
        """The field's headers, one on a line, with no colon between name and value."""
        self._has_field = self._complete = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_header,
                "on_header_end": lambda: self._headers.extend(b"\n"),
                "on_headers_finished": self._begin_field,
                "on_part_data": self._add_to_file,
                "on_end": lambda: setattr(self, "_complete", True),
            },
        )

    def write(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._parser.write(chunk)

    def finish(self) -> None:
        if not (self._complete and self._has_field):
            raise InvalidInputError(f"The multipart body is empty or cut short. {_HOW}")
        super().finish()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > ENVELOPE_BYTES:
            raise FormParserError

    def _begin_field(self) -> None:
        disposition = re.search(rb"(?im)^content-disposition(.*)", bytes(self._headers))
        _, options = parse_options_header(disposition and disposition[1])
        field = options.get(b"name", b"").decode(errors="replace")
        if field != "file" or self._has_field:
            article = "another" if self._has_field else "a"
            raise InvalidInputError(f"The form has {article} field {quoted(field)}. {_HOW}")
        self.name = options.get(b"filename", b"").decode(errors="replace")[:NAME_LENGTH] or None
        self._has_field = True
        self._headers.clear()

    def _add_to_file(self, data: bytes, start: int, end: int) -> None:
        self.file.write(memoryview(data)[start:end])


class Receiver:
    """Receives an app's uploads, and limits the disk space that they take together."""

    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        self._disk = workspace.tables.disk
        self._received: Counter[BinaryIO] = Counter()
        """The bytes so far of each upload that is under way."""

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[Upload]:
        """Yield the upload once all of it has arrived. Its file vanishes after the block."""
        if request.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
            raise UnsupportedMediaError(
                "Of compressed bodies, only gzip can be read. Send the file plain or gzipped."
            )
        file = await asyncio.to_thread(self._disk.scratch)
        try:
            try:
                with self._disk.reporting_failures():
                    upload = await self._spool(request, file)
            except ValueError as error:  # The multipart parser raises nothing else.
                detail = f"The body is not valid multipart/form-data. {_HOW}"
                raise InvalidInputError(detail) from error
            yield upload
        finally:
            del self._received[file]
            with suppress(OSError):  # On a full disk, closing fails to flush once more.
                await asyncio.to_thread(file.close)  # Freeing a large file's pages takes a while.

    async def _spool(self, request: Request, file: BinaryIO) -> Upload:
        """Write the body to the file. A thread writes one batch while the next arrives."""
        upload = Upload(file)
        limit = self._settings.max_upload_bytes
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind.lower() == b"multipart/form-data":
            upload = _FormUpload(file, options.get(b"boundary", b""))
            limit += ENVELOPE_BYTES
        remedy = "Send fewer rows or columns, or raise DOWNSLOPE_MAX_UPLOAD_BYTES."
        loop = asyncio.get_running_loop()
        batch: list[bytes] = []
        written = 0
        writing = loop.run_in_executor(None, upload.write, [])
        try:
            async for chunk in bodies.receive(request, limit, self._settings.stall_seconds, remedy):
                self._received[file] += len(chunk)
                if self._received.total() > FILES_IN_FLIGHT * limit:
                    raise UnavailableError(
                        "Too many large files are arriving at once. Try again shortly."
                    )
                batch.append(chunk)
                if self._received[file] - written >= BATCH_BYTES:
                    await writing
                    writing = loop.run_in_executor(None, upload.write, batch)
                    written = self._received[file]
                    batch = []
        finally:
            await writing
        await asyncio.to_thread(upload.write, batch)
        await asyncio.to_thread(upload.finish)
        return upload
