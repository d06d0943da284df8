"""gzip and zip files, of which the second may also be a workbook."""

import gzip
import re
import zipfile
import zlib
from typing import IO, Any, BinaryIO, cast

from downslope import control
from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileKind
from downslope.settings import MIB
from downslope.tables.limits import Limits
from downslope.wording import quoted_list

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
WORKBOOKS: dict[str, FileKind] = {
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "META-INF/manifest.xml": "ods",
}
DAMAGE = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
)

# What systems leave in a folder, and what people send along with a table.
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$|$)", re.IGNORECASE)
_PAPERS = re.compile(
    r"(^|/)(readme|licen[sc]e|citation)[^/]*$|\.(md|pdf|docx?|html?|png|jpe?g|names)$",
    re.IGNORECASE,
)


class _ShortReads:
    """`ZipFile` takes the list of members in one read, and then parses it, however long, without a pause."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.seek, self.tell, self.seekable = file, file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > MIB:
            raise InvalidInputError(
                "The zip archive lists thousands of files. Send the table alone.", code="past_limit"
            )
        return self.file.read(size)


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    return zipfile.ZipFile(cast(Any, _ShortReads(file)))


def only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [member for member in archive.infolist() if not _LITTER.search(member.filename)]
    tables = [member for member in files if not _PAPERS.search(member.filename)]
    if len(tables) != 1:
        names = quoted_list([member.filename for member in tables or files]) or "nothing"
        raise InvalidInputError(
            f"The file is a zip archive that holds {names}, and not one table. Unzip it, and send the table alone.",
            code="unsupported_format",
        )
    # The other methods are unpacked without a bound on the size.
    if (
        tables[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        or tables[0].flag_bits & 1
    ):
        raise InvalidInputError(
            "The zip archive has a password or an unusual compression. Unzip it.",
            code="unsupported_format",
        )
    return tables[0]


def unpack(source: IO[bytes] | gzip.GzipFile, target: BinaryIO, limits: Limits) -> BinaryIO:
    with source:
        while block := source.read(MIB):
            limits.check_unpacked(target.tell() + len(block))
            target.write(block)
            control.check()
    return target
