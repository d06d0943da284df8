"""Parquet files, read a column at a time once their declared size has passed the limits."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from downslope.settings import MIB
from downslope.tables.formats.frames import ROWS_AT_ONCE, grid_of_arrays
from downslope.tables.grid import Grid
from downslope.tables.limits import Meter, check_unpacked, damaged

_BATCH_BYTES = 128 * MIB


def read_parquet(file: BinaryIO, meter: Meter) -> Grid:
    try:
        metadata = pq.read_metadata(file)
        schema = metadata.schema.to_arrow_schema()
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        meter.check_table(rows, len(schema))
        check_unpacked(max(sum(group.total_byte_size for group in groups), 8 * rows * len(schema)), meter.settings)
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
        meter.reserve(3 * min(_BATCH_BYTES, rows * max(longest.values(), default=0)))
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
            held, count, weight = [], 0, 0
            for batch in parquet.iter_batches(min(size, 8 * ROWS_AT_ONCE), columns=[name], use_threads=False):
                meter.tick()
                held.append(batch.column(batch.schema.get_all_field_indices(name)[copy]))
                count, weight = count + len(batch), weight + batch.get_total_buffer_size()
                if count >= ROWS_AT_ONCE or weight > MIB or name not in longest:  # Tiny batches are joined again.
                    yield pa.concat_arrays(held) if len(held) > 1 else held[0]
                    held, count, weight = [], 0, 0
            yield from held

        return grid_of_arrays(schema, rows, arrays, meter)
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, ZeroDivisionError) as error:
        raise damaged("Parquet file", "Export it again, without encryption.") from error
