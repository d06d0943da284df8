"""Bytes to blocks of whole lines in UTF-8, each line ended by one line feed."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

import chardet

from downslope.errors import InvalidInputError
from downslope.tables.limits import OnProgress
from downslope.wording import quoted

#: Small enough for a block and what is made from it to stay in the processor's cache.
BLOCK_BYTES = 2**20
LONGEST_ROW_BYTES = 8 * 2**20
#: GB18030 includes GBK, and CP949 includes EUC-KR. With every encoding allowed, the detector
#: misread 6 of 9 Western files.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030", "cp949"]


class Text:
    """A seekable file that can be read through more than once."""

    def __init__(self, file: BinaryIO, encoding: str | None, progress: OnProgress) -> None:
        self.file, self._progress = file, progress
        self.size = file.seek(0, 2)
        #: None for as long as everything read is ASCII.
        self.encoding = encoding
        self._is_named = encoding is not None
        if encoding is not None and not _is_character_set(encoding):
            raise InvalidInputError(
                f"There is no encoding {quoted(encoding)}. Try utf-8 or cp1252."
            )

    @property
    def encoding_name(self) -> str:
        return codecs.lookup(self.encoding or "utf-8").name.removesuffix("-sig")

    @property
    def notes(self) -> list[str]:
        """The warning that the encoding was a guess, since the same bytes are valid in others."""
        if self._is_named or self.encoding_name.startswith(("utf", "ascii")):
            return []
        return [
            f"The file is not UTF-8, and {self.encoding} was a guess. Read it with "
            f"encoding={self.encoding_name} if its names and levels look right, or else with its "
            "own encoding, such as cp1251."
        ]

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
            self.encoding = self.encoding or _detect_encoding(raw)
            first = decoder is None
            try:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding or "")()
                text = decoder.decode(raw, final=self.file.tell() == self.size)
                yield (text.removeprefix("\ufeff") if first else text).encode()
            except (ValueError, LookupError):
                raise InvalidInputError(
                    f"The file is not text in {self.encoding or 'a known encoding'} throughout, nor in "
                    "another format that is read. Save it as UTF-8, or name its encoding.",
                    code="unsupported_format",
                ) from None


def _detect_encoding(raw: bytes) -> str | None:
    """Return the likeliest encoding, judged by the words that are not ASCII.

    A table is mostly digits, which drown the evidence. Given whole files of 200 rows, the
    detector misread 30 of 206 Western headers and all of 180 Korean ones, and given these words
    3 and 16. Spaces between the words would make Chinese look Korean.
    """
    words = b"\n".join(word for word in re.split(rb"[\s,;]+", raw) if not word.isascii())
    return chardet.detect(words, max_bytes=len(words), include_encodings=_ENCODINGS)["encoding"]


def _is_character_set(encoding: str) -> bool:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(encoding).name not in (
        "idna",
        "punycode",
        "unicode-escape",
        "raw-unicode-escape",
    )


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
