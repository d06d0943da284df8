"""Files of each binary format, made from plain values or from raw parts."""

import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.tables.samples import saved


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def with_parts(content, **parts):
    """The workbook with its first sheet's rows, or its shared strings, replaced."""
    out = io.BytesIO()
    new = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{parts['rows']}</sheetData></worksheet>"
    }
    new["xl/sharedStrings.xml"] = f"<sst>{parts.get('strings', '')}</sst>"
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in {*source.namelist(), *new}:
            target.writestr(name, new.get(name) or source.read(name))
    return out.getvalue()


def parquet(**columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def ods_cell(value, attributes=""):
    if isinstance(value, str):
        return (
            f'<table:table-cell office:value-type="string" {attributes}>'
            f"<text:p>{value}</text:p></table:table-cell>"
        )
    return f'<table:table-cell office:value-type="float" office:value="{value}" {attributes}/>'


def ods(rows, attributes=""):
    """`rows` holds each row's cells as XML."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row {attributes}>{row}</table:table-row>" for row in rows)
    body = f'<office:body><table:table table:name="Data">{table}</table:table></office:body>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}>{body}</office:document-content>",
        }
    )
