"""Parquet files, read a column at a time once their declared size has passed the limits."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from downslope import control
from downslope.settings import MIB
from downslope.tables.formats.frames import ROWS_AT_ONCE, grid_of_arrays
from downslope.tables.grid import Grid
from downslope.tables.limits import Limits, damaged

_BATCH_BYTES = 128 * MIB


def read_parquet(file: BinaryIO, limits: Limits) -> Grid:
    try:
        columns = _Columns(file, limits)
        groups = [
            columns.metadata.row_group(index) for index in range(columns.metadata.num_row_groups)
        ]
        rows, sizes = (
            sum(group.num_rows for group in groups),
            [group.total_byte_size for group in groups],
        )
        limits.check_table(rows, len(columns.schema))
        limits.check_unpacked(max(sum(sizes), 8 * rows * len(columns.schema)))
        control.reserve(2 * max([0, *sizes]))
        return grid_of_arrays(columns.schema, rows, columns.arrays, limits)
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        LookupError,
        OverflowError,
        TypeError,
        AttributeError,
    ) as error:
        raise damaged("Parquet file", "Export it again, without encryption.") from error


class _Columns:
    """A long text that is repeated in every row is unpacked once if it is read as a dictionary.

    Where Arrow cannot do that, a bound on the length of one value sets the size of a batch.
    """

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        self.limits, self.metadata, self.reserved = limits, pq.read_metadata(file), 0
        self.schema = self.metadata.schema.to_arrow_schema()
        self.leaves = defaultdict(list)
        for leaf, column in enumerate(self.metadata.schema):
            self.leaves[column.path].append(leaf)
        # Nanoseconds would wrap outside the years 1677 to 2262.
        options = {
            "coerce_int96_timestamp_unit": "us",
            "page_checksum_verification": True,
            "pre_buffer": False,
        }
        opened = partial(pq.ParquetFile, file, metadata=self.metadata, **options)
        flat = [name for name in self.schema.names if name in self.leaves]
        self.plain, self.encoded = opened(), opened(read_dictionary=flat)

    def arrays(self, at: int, name: str) -> Iterator[pa.Array]:
        width = max(self.metadata.schema.column(leaf).length for leaf in self.leaves[name])
        for group in range(self.metadata.num_row_groups):
            done = 0
            try:
                for array in self._read(self.encoded, at, group, width):
                    done += len(array)
                    yield array
            except OSError as error:
                if "implemented" not in str(error) or "Delta" not in str(error):
                    raise
                # Not before now, when Arrow has accepted it: asking for damaged metadata of a chunk ends the process.
                chunks = [self.metadata.row_group(group).column(leaf) for leaf in self.leaves[name]]
                for array in self._read(
                    self.plain, at, group, sum(chunk.total_uncompressed_size for chunk in chunks)
                ):
                    yield array.slice(min(done, len(array)))
                    done = max(0, done - len(array))

    def _read(
        self, parquet: pq.ParquetFile, at: int, group: int, longest: int
    ) -> Iterator[pa.Array]:
        name, rows = self.schema.field(at).name, self.metadata.row_group(group).num_rows
        size = max(1, min(rows, 8 * ROWS_AT_ONCE, _BATCH_BYTES // max(1, longest)))
        control.reserve(more := max(0, 3 * size * longest - self.reserved))
        self.reserved += more
        copy, held, count, weight = self.schema.get_all_field_indices(name).index(at), [], 0, 0
        for batch in parquet.iter_batches(size, [group], [name], use_threads=False):
            control.check()
            held.append(batch.column(batch.schema.get_all_field_indices(name)[copy]))
            count, weight = count + len(batch), weight + batch.get_total_buffer_size()
            if count >= min(rows, ROWS_AT_ONCE) or weight > MIB:  # Tiny batches are joined again.
                yield pa.concat_arrays(held) if len(held) > 1 else held[0]
                held, count, weight = [], 0, 0
        yield from [pa.concat_arrays(held)] if held else []
