"""The kinds of file that are known but not read, each with the way to a table."""

import re

from downslope.errors import InvalidInputError

_SEND = "Send the table as CSV, a workbook, Parquet, JSON or .npy."
_UNPACK = "Unpack it, or compress it once with gzip or zip."
_CONVERT = "Save it as CSV or Parquet, for example after {}."
_KINDS = {
    # Times of day have colons too.
    rb"(#.*\n)*+(?!(?!\S+ 1:\d+ 2:)(\S+( +\d\d?:[0-5]\d\b)+\s+){2})"
    rb"([-+\d.,e]++([ \t]+(qid|\d+):[-+\d.eE]+)+[ \t]*(#.*)?\r?(\n|\Z))": (
        "in LIBSVM format",
        _CONVERT.format("sklearn.datasets.load_svmlight_file"),
    ),
    rb"(\xef\xbb\xbf)?(\s*+%.*)*+\s*@(?i:relation)\s": (
        "in ARFF format",
        _CONVERT.format("scipy.io.arff.loadarff"),
    ),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": (
        "a Stata data set",
        _CONVERT.format("pandas.read_stata"),
    ),
    rb"\$FL[23]@": ("an SPSS data set", _CONVERT.format("pandas.read_spss")),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": (
        "a SAS data set",
        _CONVERT.format("pandas.read_sas"),
    ),
    rb"X\n\0\0\0|RD[XA][23]\n": (
        "an R data file (RDS or RData)",
        _CONVERT.format("readRDS or load in R"),
    ),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", _CONVERT.format("scipy.io.loadmat")),
    rb"\x89HDF": ("in HDF5 format", _CONVERT.format("pandas.read_hdf")),
    rb"ARROW1|FEA1\0": ("an Arrow or Feather file", _CONVERT.format("pandas.read_feather")),
    rb"SQLite format": ("a database", _CONVERT.format("pandas.read_sql")),
    rb"\x80[\x04\x05]\x95": ("a pickle, which is never loaded", _SEND),
    rb"%PDF-": ("a PDF", _SEND),
    rb"\x89PNG|\xff\xd8\xff": ("a picture", _SEND),
    rb"<!(?i:doctype)|<html": ("a web page", _SEND),
    rb"<\?xml": ("XML", _SEND),
    rb"BZh\d1AY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": ("a 7z, RAR or tar archive", _UNPACK),
    rb"\x1f\x8b|PK\x03\x04": ("compressed twice", _UNPACK),
}


def refuse_foreign(start: bytes) -> None:
    for pattern, (what, remedy) in _KINDS.items():
        if re.match(pattern, start):
            raise InvalidInputError(f"The file is {what}. {remedy}", code="unsupported_format")
