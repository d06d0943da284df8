"""Bytes to blocks of whole lines in UTF-8, each line ended by one line feed."""

import codecs
import math
from collections.abc import Iterator
from typing import BinaryIO

import charset_normalizer

from downslope.errors import InvalidInputError
from downslope.tables.limits import OnProgress
from downslope.wording import quoted

#: Small enough for a block and what is made from it to stay in the processor's cache.
BLOCK_BYTES = 2**20
LONGEST_ROW_BYTES = 8 * 2**20
# In order of preference. Nearly any bytes are valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))


class Text:
    """A seekable file that can be read through more than once."""

    def __init__(self, file: BinaryIO, encoding: str | None, progress: OnProgress) -> None:
        self.file, self._progress = file, progress
        self.size = file.seek(0, 2)
        #: None for as long as everything read is ASCII.
        self.encoding = encoding
        if encoding is not None and not _is_character_set(encoding):
            raise InvalidInputError(f"There is no encoding {quoted(encoding)}. Try utf-8 or cp1252.")

    @property
    def encoding_name(self) -> str:
        return codecs.lookup(self.encoding or "utf-8").name

    def blocks(self) -> Iterator[bytes]:
        rest = b""
        for piece in self._pieces():
            block = rest + piece
            # A final carriage return waits, since its line feed may start the next piece.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            block, rest = block[:end], block[end:]
            if len(rest) > LONGEST_ROW_BYTES:
                raise InvalidInputError(
                    f"A line is over {LONGEST_ROW_BYTES:,} bytes long. Put each row on its own line."
                )
            if block:
                yield _with_line_feeds(block)
        if rest := rest.rstrip(b"\x1a"):  # DOS programs end a file with this byte.
            yield _with_line_feeds(rest + b"\n")

    def whole(self) -> bytes:
        return b"".join(self._pieces())

    def start(self) -> bytes:
        return next(self._pieces(), b"")

    def _pieces(self) -> Iterator[bytes]:
        self.file.seek(0)
        decoder = None
        while raw := self.file.read(BLOCK_BYTES) + self.file.readline(BLOCK_BYTES):
            self._progress(self.file.tell() / self.size)
            if self.encoding is None and raw.isascii():
                yield raw
                continue
            last = self.file.tell() == self.size
            self.encoding = self.encoding or _encoding_of(raw if last else _whole_characters(raw))
            first = decoder is None
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
            try:
                text = decoder.decode(raw, final=last)
                yield (text.removeprefix("\ufeff") if first else text).encode()
            except ValueError:
                raise InvalidInputError(
                    f"The file is not valid {self.encoding_name} throughout. Save it as UTF-8, or name its encoding."
                ) from None


def _is_character_set(encoding: str) -> bool:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(encoding).name not in ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def _whole_characters(raw: bytes) -> bytes:
    """A piece of a longer file may end inside a character."""
    return raw[: len(raw) // 2 * 2] if raw.startswith(codecs.BOM_UTF16_LE) else raw.rstrip(_NOT_ASCII) or raw


def _encoding_of(raw: bytes) -> str:
    # Cells are not prose, so the library's measure of mess is ignored: by it, "São Paulo,€" in UTF-8 is Windows-1252.
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf)
    if not matches:
        raise InvalidInputError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx, Parquet or .npy. "
            "Save it in one of these, or name its encoding."
        )
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
