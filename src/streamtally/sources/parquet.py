"""Reads the wanted columns of a Parquet file, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from streamtally._errors import InputError, show
from streamtally.sources.batch import Batch
from streamtally.sources.clean import Cleaner
from streamtally.sources.fields import Fields
from streamtally.sources.opening import Source

BATCH_ROWS = 1 << 17
_Leaf = tuple[tuple[str, ...], pa.DataType]


def read(
    source: Source,
    fields: Fields,
    constants: Mapping[str, str],
    progress: Callable[[float], None],
) -> Iterator[Batch]:
    """The batches of a Parquet file. `progress` gets the share of its rows that has been read."""
    try:
        yield from _read(source, fields, constants, progress)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise source.damaged("Parquet", error) from None


def _read(
    source: Source,
    fields: Fields,
    constants: Mapping[str, str],
    progress: Callable[[float], None],
) -> Iterator[Batch]:
    handle = source.seekable()
    plain = pq.ParquetFile(handle)
    listed = list(_leaves(plain.schema_arrow, ()))
    names = [".".join(path) for path, _ in listed]
    leaves = dict(zip(names, listed, strict=True))
    found, constants = fields.find_with(names, constants, source.name)
    cleaner = Cleaner(fields, found, constants=constants, learn=True)
    for name in cleaner.names:
        if pa.types.is_nested(kind := leaves[name][1]):
            raise InputError(
                f"The column {show(name)} of {source.name} holds {show(str(kind))}, not one value "
                "a row. Name another column, or write the wanted element as its own column."
            )
    coded = [name for name in (found.true, found.pred, *found.by) if name in cleaner.names]
    file = pq.ParquetFile(
        handle,
        metadata=plain.metadata,
        read_dictionary=[name for name in coded if _repeats(plain.metadata, name)],
        # Otherwise a whole row group is held in memory, however large.
        buffer_size=1 << 20,
        pre_buffer=False,
        # Spark's old timestamps would wrap round in nanoseconds, as 9999-12-31 does.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    done = 0
    for records in file.iter_batches(BATCH_ROWS, columns=cleaner.names):
        raw = {name: _column(records, leaves[name][0]) for name in cleaner.names}
        rows = range(done + 1, done + 1 + len(records))
        done += len(records)
        progress(done / max(plain.metadata.num_rows, 1))
        yield cleaner.clean(raw, rows, f"{source.name}, row")
    if done != plain.metadata.num_rows:
        raise pa.ArrowInvalid(f"{done} rows of {plain.metadata.num_rows}")


def _repeats(metadata: pq.FileMetaData, name: str) -> bool:
    """Whether a column is small enough for Arrow's dictionary, which grows over a row group."""
    index = next((i for i, c in enumerate(metadata.schema) if c.path == name), None)
    if index is None:
        return False
    chunks = (metadata.row_group(i).column(index) for i in range(metadata.num_row_groups))
    return all(chunk.total_uncompressed_size < 4096 + 2 * chunk.num_values for chunk in chunks)


def _leaves(members: Iterable[pa.Field], above: tuple[str, ...]) -> Iterator[_Leaf]:
    for member in members:
        if pa.types.is_struct(member.type):
            yield from _leaves(member.type, (*above, member.name))
        else:
            yield (*above, member.name), member.type


def _column(records: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    column = records.column(path[0])
    for key in path[1:]:
        # Unlike `field`, `flatten` makes a member null where its struct is.
        column = column.flatten()[column.type.get_field_index(key)]
    return column
