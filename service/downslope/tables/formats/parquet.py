"""Parquet files, read a column at a time once their declared size has passed the limits."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from downslope.settings import MIB
from downslope.tables.formats.frames import ROWS_AT_ONCE, grid_of_arrays
from downslope.tables.grid import Grid
from downslope.tables.limits import Meter, check_unpacked, damaged

_BATCH_BYTES = 256 * MIB


def read_parquet(file: BinaryIO, meter: Meter) -> Grid:
    try:
        metadata = pq.read_metadata(file)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        meter.check_table(rows, len(metadata.schema.to_arrow_schema()))
        unpacked = sum(group.total_byte_size for group in groups)
        check_unpacked(max(unpacked, 8 * rows * len(metadata.schema.to_arrow_schema())), meter.settings)
        meter.reserve(2 * max((group.total_byte_size for group in groups), default=0))

        # A long text that is repeated in every row is unpacked once if it is read as a dictionary. Where Arrow cannot
        # do that, a bound on the length of one value sets the size of a batch.
        longest: dict[str, int] = {}
        for leaf in range(metadata.num_columns):
            column = metadata.schema.column(leaf)
            if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
                longest[column.path] = column.length
            for group in groups if column.physical_type == "BYTE_ARRAY" else ():
                meter.tick()
                if any(name.startswith("DELTA") for name in group.column(leaf).encodings):
                    longest[column.path] = max(longest.get(column.path, 1), group.column(leaf).total_uncompressed_size)
        meter.reserve(min(_BATCH_BYTES, rows * max(longest.values(), default=0)))
        schema = metadata.schema.to_arrow_schema()
        parquet = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=[field.name for field in schema if field.name not in longest and not field.type.num_fields],
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # Nanoseconds wrap outside the years 1677 to 2262.
            page_checksum_verification=True,
        )

        def arrays(at: int, name: str) -> Iterator[pa.Array]:
            copy, size = schema.get_all_field_indices(name).index(at), _BATCH_BYTES // longest.get(name, 1) + 1
            for batch in parquet.iter_batches(min(size, 8 * ROWS_AT_ONCE), columns=[name], use_threads=False):
                yield batch.column(batch.schema.get_all_field_indices(name)[copy])

        return grid_of_arrays(schema, rows, arrays, meter)
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, ZeroDivisionError) as error:
        raise damaged("Parquet file", "Export it again, without encryption.") from error
