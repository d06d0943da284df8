"""The fastest way through a block of text that is nothing but numerals, separators and line feeds.

Arrow's CSV reader copies each field twice before it converts it. Here the block itself is the data of one string
array whose entries are field, separator, field, separator and so on, with the separators null. Casting that array
converts every field where it lies, with the same routine, in three quarters of the time.
"""

import numpy as np
import pyarrow as pa

from downslope.tables.table import Floats

# A quick look for padding, quotes and the usual missing values saves a cast that would fail.
_NOT_PLAIN = b' "Nn?'
_EVERY_OTHER = bytes([0b01010101])


def plain_numbers(text: bytes, delimiter: str, rows: int, width: int) -> Floats | None:
    """Shape (width, rows), or None unless each of the rows is exactly `width` numerals with a decimal point."""
    if any(byte in text for byte in _NOT_PLAIN):
        return None
    raw = np.frombuffer(text, np.uint8)
    is_end = raw == ord(delimiter)
    is_end |= raw == ord("\n")
    ends = np.flatnonzero(is_end)
    # `rows` counts the lines that are not empty, and an empty line is an empty field, which is refused below.
    if len(ends) != rows * width or np.any(raw[ends[width - 1 :: width]] != ord("\n")):
        return None
    offsets = np.zeros(2 * len(ends) + 1, np.int32)
    offsets[1::2] = ends
    offsets[2::2] = offsets[1::2] + 1
    if np.any(offsets[1::2] == offsets[:-1:2]):
        return None
    buffers = [pa.py_buffer(part) for part in (_EVERY_OTHER * (len(ends) // 4 + 1), offsets, text)]
    try:
        numbers = pa.Array.from_buffers(pa.string(), 2 * len(ends), buffers, len(ends)).cast(
            pa.float64()
        )
    except pa.ArrowInvalid:
        return None
    return (
        np.frombuffer(numbers.buffers()[1], np.float64, 2 * len(ends))[::2].reshape(rows, width).T
    )
