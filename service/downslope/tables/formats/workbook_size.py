"""Measure a workbook before it is opened.

The reader allocates the whole rectangle that a sheet's cells span, and a copy of a shared string for each cell that
uses it. A file of a few kilobytes can ask for terabytes in either way, and a failed allocation ends the process.
"""

import re
import zipfile
from xml.parsers import expat

from downslope.errors import InvalidInputError
from downslope.settings import Settings
from downslope.tables.limits import OnProgress, check_size, check_unpacked

_WORKBOOK = "xl/workbook.xml"
_STRINGS = "sharedstrings.xml"
_MOST_PARTS = 10_000
_BYTES_A_CELL = 32
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,7})\$?(\d{1,10})")


def check_workbook(archive: zipfile.ZipFile, settings: Settings, progress: OnProgress) -> None:
    members = archive.infolist()
    if _WORKBOOK not in archive.namelist():
        raise InvalidInputError(
            "The file is a zip archive but not an .xlsx workbook. Unzip it, or save it as .xlsx or CSV."
        )
    size, done = sum(member.file_size for member in members), 0
    check_unpacked(size, settings)
    sheets = _sheet_files(archive)
    strings: list[int] = []
    for member in sorted(members, key=lambda member: _file_name(member.filename) != _STRINGS):
        meter = _Meter(strings, settings) if _file_name(member.filename) in {_STRINGS, *sheets} else None
        with archive.open(member) as part:
            while block := part.read(2**20):  # Reading to the end checks the size that the archive declared.
                if meter:
                    meter.parser.Parse(block)
                progress((done := done + len(block)) / size)


def _sheet_files(archive: zipfile.ZipFile) -> set[str]:
    ids = {value for sheet in _elements(archive, _WORKBOOK, "sheet") for value in sheet.values()}
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    return {_file_name(link["Target"]) for link in links if link["Id"] in ids}


def _elements(archive: zipfile.ZipFile, member: str, wanted: str) -> list[dict[str, str]]:
    """The attributes of each element with this tag."""
    found: list[dict[str, str]] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == wanted:
            found.append(attributes)
        if len(found) > _MOST_PARTS:
            raise ValueError("more parts than any real workbook has")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with archive.open(member) as part:
        parser.ParseFile(part)
    return found


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower()


class _Meter:
    """Follows one part, and refuses it as soon as it is too large. `strings` has the length of each shared string."""

    def __init__(self, strings: list[int], settings: Settings) -> None:
        self.strings, self.settings = strings, settings
        self.row = self.column = self.rows = self.columns = self.copied = 0
        self.shared = False
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self.column += 1
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self.row, self.column = int(reference[2]), _column_number(reference[1])
            self.shared = attributes.get("t") == "s"
            self.parser.CharacterDataHandler = None
        elif tag in ("v", "is"):
            if self.row > self.rows or self.column > self.columns:
                self.rows, self.columns = max(self.rows, self.row), max(self.columns, self.column)
                check_size(self.rows, self.columns, self.settings)
                check_unpacked(self.rows * self.columns * _BYTES_A_CELL, self.settings)
            if self.shared:
                self.parser.CharacterDataHandler = self._use_string
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "si":
            self.strings.append(0)
            self.parser.CharacterDataHandler = self._extend_string

    def _extend_string(self, text: str) -> None:
        self.strings[-1] += len(text)

    def _use_string(self, index: str) -> None:
        if index.strip():
            self.copied += self.strings[int(index)]
            check_unpacked(self.copied, self.settings)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
