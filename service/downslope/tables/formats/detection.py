"""Tell from a file's content whether it is compressed, a workbook, or in an unsupported format."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

from downslope import control
from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileKind
from downslope.settings import MIB
from downslope.tables.limits import Limits, damaged
from downslope.wording import quoted_list

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_XLS = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS: dict[str, FileKind] = {
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "META-INF/manifest.xml": "ods",
}
"""A zip archive with one of these members is a workbook."""
_HIDDEN = re.compile(r"(?i)(^|/)(__MACOSX/|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$|$)")
"""This matches folders, and the files that operating systems leave in them."""
_DOCUMENT = re.compile(
    r"(?i)(^|/)(readme|licen[sc]e|citation)[^/]*$|\.(md|pdf|docx?|html?|png|jpe?g|names)$"
)
"""This matches the files that people send along with a table."""

_SEND = "Send the table as CSV, a workbook, Parquet, JSON or .npy."
_UNPACK = "Unpack it, or compress it once with gzip or zip."
_LIBSVM = (
    rb"(#.*\n)*+"
    rb"(?!(?!\S+ 1:\d+ 2:)(\S+( +\d\d?:[0-5]\d\b)+\s+){2})"  # Times of day have colons too.
    rb"([-+\d.,e]++([ \t]+(qid|\d+):[-+\d.eE]+)+[ \t]*(#.*)?\r?(\n|\Z))"
)
_CONVERT = "Save it as CSV or Parquet, for example after"
_UNSUPPORTED = {
    _LIBSVM: f"in LIBSVM format. {_CONVERT} sklearn.datasets.load_svmlight_file.",
    rb"(\xef\xbb\xbf)?(\s*+%.*)*+\s*@(?i:relation)\s": (
        f"in ARFF format. {_CONVERT} scipy.io.arff.loadarff."
    ),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": f"a Stata data set. {_CONVERT} pandas.read_stata.",
    rb"\$FL[23]@": f"an SPSS data set. {_CONVERT} pandas.read_spss.",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"a SAS data set. {_CONVERT} pandas.read_sas.",
    rb"X\n\0\0\0|RD[XA][23]\n": f"an R data file (RDS or RData). {_CONVERT} readRDS or load in R.",
    rb"MATLAB \d\.\d MAT": f"a MATLAB file. {_CONVERT} scipy.io.loadmat.",
    rb"\x89HDF": f"in HDF5 format. {_CONVERT} pandas.read_hdf.",
    rb"ARROW1|FEA1\0": f"an Arrow or Feather file. {_CONVERT} pandas.read_feather.",
    rb"SQLite format": f"a database. {_CONVERT} pandas.read_sql.",
    rb"\x80[\x04\x05]\x95": f"a pickle, which is never loaded. {_SEND}",
    rb"%PDF-": f"a PDF. {_SEND}",
    rb"\x89PNG|\xff\xd8\xff": f"a picture. {_SEND}",
    rb"<!(?i:doctype)|<html": f"a web page. {_SEND}",
    rb"<\?xml": f"XML. {_SEND}",
    rb"BZh\d1AY": f"compressed with bzip2. {_UNPACK}",
    rb"\xfd7zXZ": f"compressed with xz. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"compressed with Zstandard. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": f"a 7z, RAR or tar archive. {_UNPACK}",
    rb"\x1f\x8b|PK\x03\x04": f"compressed twice. {_UNPACK}",
}
"""Each pattern matches the start of a file, and its text follows "The file is" in the error."""


def first_bytes(file: BinaryIO) -> bytes:
    """Return enough of a file's start to recognise its format, and rewind the file."""
    file.seek(0)
    start = file.read(2**16)
    file.seek(0)
    return start


def refuse_unsupported(start: bytes) -> None:
    """Raise an error with a remedy if these bytes start a format that is known but not read."""
    for pattern, description in _UNSUPPORTED.items():
        if re.match(pattern, start):
            raise InvalidInputError(f"The file is {description}", code="unsupported_format")


def find_workbook(file: BinaryIO) -> tuple[FileKind, int] | None:
    """Return the format of a workbook and its unpacked size in bytes, or None for other files."""
    start = first_bytes(file)
    if start.startswith(_XLS):
        return "xls", file.seek(0, os.SEEK_END)
    if start.startswith(_ZIP):
        archive = _open_zip(file)
        for name in archive.namelist():
            if name in _WORKBOOK_MEMBERS:
                return _WORKBOOK_MEMBERS[name], sum(member.file_size for member in archive.filelist)
    return None


def decompress(
    file: BinaryIO, limits: Limits, scratch: Callable[[], BinaryIO]
) -> tuple[BinaryIO, str | None]:
    """Unwrap at most one gzip and one zip, in either order, into files that `scratch` opens.

    Return the innermost file, and the name of the outermost compression if there is one.
    """
    methods: list[str] = []
    packed: Any
    try:
        while True:
            start = first_bytes(file)
            if start.startswith(_GZIP) and "gzip" not in methods:
                methods.append("gzip")
                packed = gzip.GzipFile(fileobj=file, mode="rb")
            elif start.startswith(_ZIP) and not find_workbook(file) and "zip" not in methods:
                methods.append("zip")
                archive = _open_zip(file)
                packed = archive.open(_only_table(archive))
            else:
                return file, next(iter(methods), None)
            file = scratch()
            with packed:
                while block := packed.read(MIB):
                    limits.check_unpacked(file.tell() + len(block))
                    file.write(block)
                    control.check()
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
        OverflowError,
    ) as error:
        raise damaged(
            "compressed file", "Save it again, and with curl use --data-binary, not -d."
        ) from error


class _ShortReads:
    """A file that refuses any long read, which keeps the list of an archive's members short.

    `ZipFile` takes that list in one read, and cannot be cancelled while it parses it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)

    def read(self, size: int = -1) -> bytes:
        if size > MIB:
            raise InvalidInputError(
                "The zip archive lists thousands of files. Send the table alone.", code="past_limit"
            )
        return self.file.read(size)


def _open_zip(file: BinaryIO) -> zipfile.ZipFile:
    return zipfile.ZipFile(_ShortReads(file))


def _only_table(archive: zipfile.ZipFile) -> str:
    """Return the name of the one member that may be a table, or raise an error."""
    files = [name for name in archive.namelist() if not _HIDDEN.search(name)]
    tables = [name for name in files if not _DOCUMENT.search(name)]
    if len(tables) != 1:
        names = quoted_list(tables or files) or "nothing"
        raise InvalidInputError(
            f"The file is a zip archive that holds {names}, and not one table. Unzip it, and send "
            "the table alone.",
            code="unsupported_format",
        )
    member = archive.getinfo(tables[0])
    has_password = member.flag_bits & 1
    # `zipfile` unpacks the other methods without a bound on the size.
    if has_password or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInputError(
            "The zip archive has a password or an unusual compression. Unzip it.",
            code="unsupported_format",
        )
    return tables[0]
