"""Decode a text file, in any encoding and with any line ends, to blocks of UTF-8."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import chardet

from downslope.errors import InvalidInputError
from downslope.settings import MIB
from downslope.tables.limits import report_progress
from downslope.wording import quoted

BLOCK_BYTES = MIB
"""A block of this size, and what is made from it, stay in the processor's cache."""
MAX_ROW_BYTES = 8 * MIB
_GUESSED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030", "cp949"]
"""GB18030 includes GBK, and CP949 includes EUC-KR. With every encoding allowed, the detector
misread 6 of 9 Western files."""
_NOT_CHARACTER_SETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
"""Python has these codecs from text to bytes too, but no file is written in them."""


class TextFile:
    """A seekable file of text. Each method that reads it starts again from the beginning."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        self.encoding = encoding
        """Unless it was given, the encoding is None until a byte that is not ASCII is read."""
        self._is_guessed = encoding is None
        if encoding is not None and not _is_character_set(encoding):
            raise InvalidInputError(
                f"There is no encoding {quoted(encoding)}. Try utf-8 or cp1252."
            )

    @property
    def encoding_name(self) -> str:
        """The standard name of the encoding, which the reply shows."""
        return codecs.lookup(self.encoding or "utf-8").name.removesuffix("-sig")

    @property
    def notes(self) -> list[str]:
        """A warning if the encoding was a guess, since the same bytes are valid in others."""
        if not self._is_guessed or self.encoding_name.startswith(("utf", "ascii")):
            return []
        return [
            f"The file is not UTF-8, and {self.encoding} was a guess. Read it with "
            f"encoding={self.encoding_name} if its names and levels look right, or else with its "
            "own encoding, such as cp1251."
        ]

    @property
    def share_read(self) -> float:
        return self.file.tell() / self.size

    def blocks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8 in blocks of whole lines, each line ended by one line feed."""
        rest = b""
        for decoded in self.decoded():
            block = rest + decoded
            # A final carriage return waits, since its line feed may start the next block.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            rest = block[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise InvalidInputError(
                    f"A line is over {MAX_ROW_BYTES:,} bytes long. Put each row on its own line."
                )
            if end:
                yield _with_line_feeds(block[:end])
        if rest := rest.rstrip(b"\x1a"):  # DOS programs end a file with this byte.
            yield _with_line_feeds(rest + b"\n")

    def decoded(self) -> Iterator[bytes]:
        """Yield the text as UTF-8 with its own line ends, in blocks that may end inside a line."""
        self.file.seek(0)
        decoder = None
        byte_order_mark = "\ufeff"
        while raw := self.file.read(BLOCK_BYTES) + self.file.readline(BLOCK_BYTES):
            report_progress(self.share_read)
            if self.encoding is None and raw.isascii():
                yield raw
                continue
            self.encoding = self.encoding or _detect_encoding(raw)
            try:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding or "")()
                text = decoder.decode(raw, final=self.share_read == 1)
                yield text.removeprefix(byte_order_mark).encode()
            except (ValueError, LookupError):
                raise InvalidInputError(
                    f"The file is not text in {self.encoding or 'a known encoding'} throughout, "
                    "nor in another format that is read. Save it as UTF-8, or name its encoding.",
                    code="unsupported_format",
                ) from None
            byte_order_mark = ""  # Only the first block can have one.


def _detect_encoding(raw: bytes) -> str | None:
    """Return the likeliest encoding, judged by the words that are not ASCII.

    A table is mostly digits, which drown the evidence. Given whole files of 200 rows, the
    detector misread 30 of 206 Western headers and all of 180 Korean ones, and given these words
    3 and 16. Spaces between the words would make Chinese look Korean.
    """
    words = b"\n".join(word for word in re.split(rb"[\s,;]+", raw) if not word.isascii())
    guess = chardet.detect(words, max_bytes=len(words), include_encodings=_GUESSED_ENCODINGS)
    return guess["encoding"]


def _is_character_set(encoding: str) -> bool:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(encoding).name not in _NOT_CHARACTER_SETS


def _with_line_feeds(block: bytes) -> bytes:
    if b"\r" not in block:  # The search for one byte is much faster than `replace`.
        return block
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
