"""From a received file to a stored table, and its description."""

from typing import BinaryIO

from downslope import control
from downslope.api.store.tables import StoredTable, TableStore
from downslope.schemas.tables import ColumnReport, DatasetResponse, FileFormat, ReadOptions
from downslope.tables.doubts import refusal


def store_file(
    file: BinaryIO, name: str | None, options: ReadOptions, tables: TableStore, owner: str | None
) -> DatasetResponse:
    """Closes the file."""
    from downslope.tables.read import read_table  # Arrow is loaded by the first upload.

    with tables.disk.reporting_failures():
        table, found = read_table(file, options, tables.settings, scratch=tables.disk.scratch)
    file.close()  # Its disk space and its pages in memory are free for the table.
    control.check()
    stored = tables.add(table, owner, {"name": name, "format": found.model_dump()})
    if control.current().cancelled:  # Nobody would ever learn its id.
        tables.delete(stored.id, owner)
    return describe(stored)


def describe(stored: StoredTable) -> DatasetResponse:
    metadata = stored.metadata
    names = [column.name for column in metadata.columns]
    first_rows = zip(*(column.preview for column in metadata.columns), strict=True)
    return DatasetResponse(
        id=stored.id,
        name=metadata.about["name"],
        created_at=metadata.created_at,
        rows=metadata.rows,
        columns=[
            ColumnReport(
                name=column.name,
                type=column.type,
                missing=column.missing,
                left_out_because=column.left_out_because,
                problem=refusal(column.doubts[0], is_feature=True).detail
                if column.doubts
                else None,
            )
            for column in metadata.columns
        ],
        format=FileFormat(**metadata.about["format"]),
        preview=[dict(zip(names, row, strict=True)) for row in first_rows],
    )
