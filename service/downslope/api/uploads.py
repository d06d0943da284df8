"""Receiving a file, as a raw body or a multipart field, into a scratch file that vanishes with the request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from downslope.api import bodies
from downslope.context import Workspace
from downslope.errors import InvalidInputError, UnavailableError, UnsupportedMediaError
from downslope.schemas.tables import NAME_LENGTH
from downslope.wording import quoted

#: Chunks are written this many bytes at a time, since each trip to a thread costs as much as writing one.
BATCH_BYTES = 2**21
#: The files being received may together be this many times the limit for one.
FILES_IN_FLIGHT = 4
ENVELOPE_BYTES = 2**14

_HOW = (
    "Send one field named file, as in curl -F file=@data.csv, and put options in the query string."
)


class Upload:
    """A raw body: all of it is the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.name: str | None = None

    def write(self, chunks: list[bytes]) -> None:
        self.file.writelines(chunks)

    def finish(self) -> None:
        self.file.flush()


class _FormUpload(Upload):
    """Starlette's form parser would spool to the system's temporary folder, which is often memory."""

    def __init__(self, file: BinaryIO, boundary: bytes) -> None:
        super().__init__(file)
        self._headers = bytearray()
        self._parts = 0
        self._complete = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._header,
                "on_header_value": self._header,
                "on_header_end": lambda: self._headers.extend(b"\n"),
                "on_headers_finished": self._begin,
                "on_part_data": self._data,
                "on_end": lambda: setattr(self, "_complete", True),
            },
        )

    def write(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._parser.write(chunk)

    def finish(self) -> None:
        if not (self._complete and self._parts):
            raise InvalidInputError(f"The multipart body is empty or cut short. {_HOW}")
        super().finish()

    def _header(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > ENVELOPE_BYTES:
            raise FormParserError

    def _begin(self) -> None:
        name = b"content-disposition"
        found = (
            line[len(name) :]
            for line in bytes(self._headers).split(b"\n")
            if line.lower().startswith(name)
        )
        _, options = parse_options_header(next(found, b""))
        field = options.get(b"name", b"").decode(errors="replace")
        if field != "file" or self._parts:
            raise InvalidInputError(
                f"The form has {'another' if self._parts else 'a'} field {quoted(field)}. {_HOW}"
            )
        self.name = options.get(b"filename", b"").decode(errors="replace")[:NAME_LENGTH] or None
        self._parts += 1
        self._headers.clear()

    def _data(self, data: bytes, start: int, end: int) -> None:
        self.file.write(memoryview(data)[start:end])


class Receiver:
    def __init__(self, workspace: Workspace) -> None:
        self._settings, self._disk = workspace.settings, workspace.tables.disk
        self._bytes_in_flight = 0

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[Upload]:
        if request.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
            raise UnsupportedMediaError(
                "Of compressed bodies, only gzip can be read. Send the file plain or gzipped."
            )
        kind, options = parse_options_header(request.headers.get("content-type"))
        is_form = kind.lower() == b"multipart/form-data"
        limit, size = self._settings.max_upload_bytes + ENVELOPE_BYTES * is_form, 0

        async def counted() -> AsyncIterator[bytes]:
            nonlocal size
            remedy = "Send fewer rows or columns, or raise DOWNSLOPE_MAX_UPLOAD_BYTES."
            async for chunk in bodies.receive(request, limit, self._settings.stall_seconds, remedy):
                size, self._bytes_in_flight = size + len(chunk), self._bytes_in_flight + len(chunk)
                if self._bytes_in_flight > FILES_IN_FLIGHT * limit:
                    raise UnavailableError(
                        "Too many large files are arriving at once. Try again shortly."
                    )
                yield chunk

        file = await asyncio.to_thread(self._disk.scratch)
        try:
            try:
                upload = (
                    _FormUpload(file, options.get(b"boundary", b"")) if is_form else Upload(file)
                )
                with self._disk.reporting_failures():
                    await _spool(counted(), upload)
            except ValueError as error:  # All that the multipart parser raises.
                raise InvalidInputError(
                    f"The body is not valid multipart/form-data. {_HOW}"
                ) from error
            yield upload
        finally:
            self._bytes_in_flight -= size
            with suppress(OSError):  # A full disk fails the flush again.
                await asyncio.to_thread(file.close)  # Freeing a large file's pages takes a while.


async def _spool(chunks: AsyncIterator[bytes], upload: Upload) -> None:
    """A thread writes one batch while the next arrives."""
    batch: list[bytes] = []
    size, loop = 0, asyncio.get_running_loop()
    writing = loop.run_in_executor(None, upload.write, [])
    try:
        async for chunk in chunks:
            batch.append(chunk)
            if (size := size + len(chunk)) >= BATCH_BYTES:
                await writing
                writing, batch, size = loop.run_in_executor(None, upload.write, batch), [], 0
    finally:
        await writing
    await asyncio.to_thread(upload.write, batch)
    await asyncio.to_thread(upload.finish)
