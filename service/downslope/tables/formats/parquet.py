"""Read a Parquet file one column at a time, once the size that it declares is within the limits."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from downslope import control
from downslope.settings import MIB
from downslope.tables.formats.frames import BATCH_ROWS, grid_of_arrays
from downslope.tables.grid import Grid
from downslope.tables.limits import Limits, damaged

_MAX_BATCH_BYTES = 128 * MIB
"""A batch stays under this size even if every value is as long as the file allows."""


def read_parquet(file: BinaryIO, limits: Limits) -> Grid:
    """Return the grid of a Parquet file."""
    try:
        reader = _ColumnReader(file)
        width = len(reader.schema)
        rows = sum(group.num_rows for group in reader.groups)
        group_bytes = [group.total_byte_size for group in reader.groups]
        limits.check_table(rows, width)
        limits.check_unpacked(max(sum(group_bytes), 8 * rows * width))
        control.reserve(2 * max([0, *group_bytes]))
        return grid_of_arrays(reader.schema, rows, reader.read_column, limits)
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


class _ColumnReader:
    """A reader of single columns that bounds its memory, however far the file is compressed.

    Text is read as a dictionary, so a long value that repeats in every row is unpacked only once.
    Where Arrow cannot do that, a bound on the length of one value sets the size of a batch.
    """

    def __init__(self, file: BinaryIO) -> None:
        metadata = pq.read_metadata(file)
        self.schema = metadata.schema.to_arrow_schema()
        self.groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._leaves: dict[str, dict[int, int]] = defaultdict(dict)
        """For each name, the length of a fixed-size value in each physical column of that name."""
        for leaf, column in enumerate(metadata.schema):
            self._leaves[column.path][leaf] = column.length
        open_file = partial(
            pq.ParquetFile,
            file,
            metadata=metadata,
            coerce_int96_timestamp_unit="us",  # Nanoseconds hold only the years 1677 to 2262.
            page_checksum_verification=True,
            pre_buffer=False,
        )
        flat_names = [name for name in self.schema.names if name in self._leaves]
        self._as_values = open_file()
        self._as_dictionaries = open_file(read_dictionary=flat_names)
        self._reserved = 0

    def read_column(self, position: int) -> Iterator[pa.Array]:
        """Yield the column at this position in the schema, in consecutive arrays."""
        leaves = self._leaves[self.schema.field(position).name]
        for group, metadata in enumerate(self.groups):
            done = 0
            try:
                for array in self._read(
                    self._as_dictionaries, position, group, max(leaves.values())
                ):
                    done += len(array)
                    yield array
            except OSError as error:
                # Arrow cannot read delta-encoded text as a dictionary. The row group is then read
                # again as values, without the rows that have been yielded.
                if "implemented" not in str(error) or "Delta" not in str(error):
                    raise
                # Asking for the metadata of a damaged column ends the process, so this waits until
                # Arrow has accepted it.
                longest = sum(metadata.column(leaf).total_uncompressed_size for leaf in leaves)
                for array in self._read(self._as_values, position, group, longest):
                    yield array[done:]
                    done = max(0, done - len(array))

    def _read(
        self, file: pq.ParquetFile, position: int, group: int, longest: int
    ) -> Iterator[pa.Array]:
        """Yield one column of one row group, in which no value takes over `longest` bytes."""
        rows = self.groups[group].num_rows
        batch_rows = max(1, min(rows, 8 * BATCH_ROWS, _MAX_BATCH_BYTES // max(1, longest)))
        needed = 3 * batch_rows * longest
        if needed > self._reserved:
            control.reserve(needed - self._reserved)
            self._reserved = needed

        # Arrow selects columns by name, and several may share one.
        name = self.schema.field(position).name
        namesake = self.schema.get_all_field_indices(name).index(position)
        pending = []
        pending_rows = pending_bytes = 0
        for batch in file.iter_batches(batch_rows, [group], [name], use_threads=False):
            control.check()
            array = batch.column(batch.schema.get_all_field_indices(name)[namesake])
            # Batches that turn out to be tiny are joined, since each costs time in Python.
            pending.append(array)
            pending_rows += len(batch)
            pending_bytes += batch.get_total_buffer_size()
            if pending_rows >= min(rows, BATCH_ROWS) or pending_bytes > MIB:
                if len(pending) > 1:
                    array = pa.concat_arrays(pending)
                yield array
                pending = []
                pending_rows = pending_bytes = 0
        if pending:
            yield pa.concat_arrays(pending)
