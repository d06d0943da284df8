"""Uploaded tables."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from downslope import control
from downslope.api.delivery import admit
from downslope.api.gate import JSON, TheGate
from downslope.api.openapi import BODY_ERRORS
from downslope.api.problems import documented
from downslope.api.store.tables import StoredTable
from downslope.errors import ConflictError, NotFoundError, StorageFullError, UnavailableError
from downslope.fitting.context import Context
from downslope.schemas.encoding import encode
from downslope.schemas.tables import (
    ColumnReport,
    DatasetResponse,
    FileFormat,
    ReadOptions,
    UploadOptions,
)
from downslope.tables.doubts import refusal

router = APIRouter(prefix="/datasets", tags=["Data sets"])

Id = Annotated[str, Path(description="From the reply to the upload.")]
LOOKUP_ERRORS = documented(NotFoundError, ConflictError, UnavailableError)

# Raw bytes have no JSON type. With "string", a generated TypeScript client would refuse a File.
_FILE = {"format": "binary", "contentMediaType": "application/octet-stream"}
FILE_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"file": _FILE},
                "required": ["file"],
                "additionalProperties": False,
            }
        },
        "text/csv": {
            "schema": {"type": "string"},
            "examples": {
                "Commas": {
                    "value": "area,district,price\n52,north,210\n75,south,340\n61,north,255\n"
                    "90,south,395\n"
                },
                "Semicolons and decimal commas": {
                    "value": "area;price\n52,5;210\n75;340,25\n61;255\n"
                },
            },
        },
        "application/octet-stream": {"schema": _FILE},
    },
}


@router.post(
    "",
    status_code=201,
    response_model=DatasetResponse,
    responses=BODY_ERRORS | documented(StorageFullError),
    openapi_extra={"requestBody": FILE_BODY},
)
async def upload_dataset(
    request: Request, options: Annotated[UploadOptions, Query()], gate: TheGate
) -> Response:
    """Store a table until it is deleted.

    It may be CSV, TSV, space-aligned, a workbook (xlsx, xlsb, xls, ods), Parquet, JSON or .npy:
    plain, gzipped or zipped. The kind of file is told by its content. The parameters are needed
    only where an error asks for one.
    """
    tables = gate.workspace.tables
    reading = ReadOptions(**options.model_dump(exclude={"name"}))

    def store(context: Context) -> Response:
        from downslope.tables.read import read_table  # The first upload loads Arrow.

        with tables.disk.reporting_failures():
            table, found = read_table(
                upload.file, reading, gate.settings, scratch=tables.disk.scratch
            )
        upload.file.close()  # This frees its disk space and its pages in memory for the table.
        control.check()
        about = {"name": options.name or upload.name, "format": found.model_dump()}
        stored = tables.add(table, context.owner, about)
        if control.current().cancelled:  # Nobody would ever learn its id.
            tables.delete(stored.id, context.owner)
        location = {"Location": request.url_for("get_dataset", id=stored.id).path}
        return Response(encode(describe(stored)), 201, location, JSON)

    admit(request.scope)  # A busy service refuses before the file is sent.
    async with request.app.state.receiver.receive(request) as upload:
        return await gate.run(store, file_bytes=upload.file.tell())


@router.get("/{id}", response_model=DatasetResponse, responses=LOOKUP_ERRORS)
async def get_dataset(id: Id, gate: TheGate) -> Response:
    """Describe a stored table, as its upload did."""
    reply = await gate.run(
        lambda context: encode(describe(gate.workspace.tables.get(id, context.owner)))
    )
    return Response(reply, media_type=JSON)


@router.delete("/{id}", status_code=204, responses=LOOKUP_ERRORS)
async def delete_dataset(id: Id, gate: TheGate) -> None:
    """Delete a stored table. Fits that are already running on it finish."""
    await gate.run(lambda context: gate.workspace.tables.delete(id, context.owner))


def describe(stored: StoredTable) -> DatasetResponse:
    """Return what a client is told about a stored table."""
    metadata = stored.metadata
    columns = []
    for column in metadata.columns:
        report = ColumnReport(
            name=column.name,
            type=column.type,
            missing=column.missing,
            left_out_because=column.left_out_because,
            problem=None,
        )
        if column.doubts:
            report.problem = refusal(column.doubts[0], is_feature=True).detail
        columns.append(report)
    names = [column.name for column in columns]
    first_rows = zip(*(column.preview for column in metadata.columns), strict=True)
    return DatasetResponse(
        id=stored.id,
        name=metadata.about["name"],
        created_at=metadata.created_at,
        rows=metadata.rows,
        columns=columns,
        format=FileFormat(**metadata.about["format"]),
        preview=[dict(zip(names, row, strict=True)) for row in first_rows],
    )
