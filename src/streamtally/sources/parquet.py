"""Reads the wanted columns of a Parquet file, a batch at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq

from streamtally._errors import InputError, show
from streamtally.events import arrays, nested, unpack
from streamtally.events.batch import Batch
from streamtally.events.clean import Cleaner
from streamtally.events.fields import Fields
from streamtally.events.paths import fold
from streamtally.sources import threads
from streamtally.sources.opening import InputFile

_BATCH_ROWS = 1 << 17
_BATCH_BYTES = 8 << 20
_PROBE_ROWS = 1024
_OPTIONS = {
    # Otherwise a whole row group is held in memory, however large.
    "buffer_size": 1 << 20,
    "pre_buffer": False,
    # Spark's old timestamps would wrap round in nanoseconds, as 9999-12-31 does.
    "coerce_int96_timestamp_unit": "us",
    "page_checksum_verification": True,
}
_Leaf = tuple[tuple[str, ...], pa.DataType]


def read(
    source: InputFile,
    fields: Fields,
    constants: Mapping[str, str],
    progress: Callable[[float], None],
) -> Iterator[Batch]:
    """The batches of a Parquet file. `progress` gets the share of its rows that has been read."""
    try:
        with _open(source) as handle:
            yield from _read(handle, source, fields, constants, progress)
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"{source.name} is damaged, or holds a type that cannot be read ({show(str(error))}). "
            "Write the columns as plain numbers or text."
        ) from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise source.damaged("Parquet", error) from None


def _open(source: InputFile) -> pa.NativeFile:
    if source.path is not None and source.is_plain_file:
        return pa.OSFile(os.fsencode(os.path.abspath(source.path)))
    return pa.PythonFile(source.seekable(), mode="r")


def _read(
    handle: pa.NativeFile,
    source: InputFile,
    fields: Fields,
    constants: Mapping[str, str],
    progress: Callable[[float], None],
) -> Iterator[Batch]:
    plain = pq.ParquetFile(handle, **_OPTIONS)
    listed = list(_leaves(plain.schema_arrow, (), set(map(fold, fields.whole))))
    names = [".".join(path) for path, _ in listed]
    leaves = dict(zip(names, listed, strict=True))
    found, constants = fields.find_with(names, constants, source.name)
    cleaner = Cleaner(fields, found, constants=constants, learn=True)
    # The first rows show how wide the columns are. Their metadata would too, but Arrow ends the
    # whole process when asked for that of a damaged file.
    probe = next(plain.iter_batches(_PROBE_ROWS, columns=cleaner.names, use_threads=False), None)
    if probe is None:
        _check_count(0, plain)
        return
    for name in (
        set(cleaner.names).intersection(found.names).difference(found.whole, [cleaner.spare])
    ):
        unpack.refuse_many(name, _column(probe, leaves[name][0]), source.name)
    size = min(_BATCH_ROWS, _BATCH_BYTES * len(probe) // (probe.nbytes + 1) + 1)
    repeating = [
        name
        for name in (found.true, found.pred, *found.by)
        if name in cleaner.names and _repeats(_column(probe, leaves[name][0]))
    ]
    file = pq.ParquetFile(handle, metadata=plain.metadata, read_dictionary=repeating, **_OPTIONS)
    # Spark's old timestamps name no zone, yet they are instants.
    in_utc = {column.path for column in plain.schema if column.physical_type == "INT96"}
    # Arrow's threads are kept off a Python file, which they could touch while Python exits.
    how = {"batch_size": size, "columns": cleaner.names, "use_threads": source.is_plain_file}
    done = 0
    with closing(threads.ahead(_records(file, plain, how))) as decoded:
        for records in decoded:
            raw = {name: _column(records, leaves[name][0]) for name in cleaner.names}
            for name in in_utc.intersection([found.time]):
                raw[name] = raw[name].view(pa.timestamp("us", "UTC"))
            rows = range(done + 1, done + 1 + len(records))
            done += len(records)
            progress(done / max(plain.metadata.num_rows, 1))
            yield cleaner.clean(raw, rows, f"{source.name}, row")
    _check_count(done, plain)


def _records(
    coded: pq.ParquetFile, plain: pq.ParquetFile, how: Mapping[str, object]
) -> Iterator[pa.RecordBatch]:
    """Arrow cannot read delta-encoded text as a dictionary, and any page may turn to that."""
    done = 0
    try:
        for records in coded.iter_batches(**how):
            done += len(records)
            yield records
    except OSError:  # If it was damage, it comes again.
        for records in plain.iter_batches(**how):
            if done < len(records):
                yield records.slice(done)
            done = max(done - len(records), 0)


def _check_count(rows: int, file: pq.ParquetFile) -> None:
    if rows != file.metadata.num_rows:
        raise pa.ArrowInvalid(f"{rows} rows of {file.metadata.num_rows}")


def _repeats(column: pa.Array) -> bool:
    """Whether it is text with few values, which is quicker read as a dictionary."""
    return arrays.is_text(column.type) and len(arrays.encoded(column).dictionary) < _PROBE_ROWS // 2


def _leaves(
    members: Iterable[pa.Field], above: tuple[str, ...], whole: Collection[str]
) -> Iterator[_Leaf]:
    for member in members:
        one = nested.is_vector(member.type) or fold(".".join((*above, member.name))) in whole
        if pa.types.is_struct(member.type) and not one:
            yield from _leaves(member.type, (*above, member.name), whole)
        else:
            yield (*above, member.name), member.type


def _column(records: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    column = records.column(path[0])
    for key in path[1:]:
        # Unlike `field`, `flatten` makes a member null where its struct is.
        column = column.flatten()[column.type.get_field_index(key)]
    return column
