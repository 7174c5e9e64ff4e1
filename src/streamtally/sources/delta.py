"""Reads the current rows of a Delta table, with the deltalake package."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from streamtally._errors import Error, InputError, show
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.events.paths import fold
from streamtally.sources import frames, s3
from streamtally.sources.folders import DeltaInput
from streamtally.sources.text import unused_encoding

_BATCH_ROWS = 1 << 16


def read(source: DeltaInput, fields: Fields) -> Generator[Batch, None, None]:
    """The rows of the table's latest version, or of one partition of it."""
    path, name = source.table, source.name
    unused = unused_encoding(fields, name)
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{name} is a Delta table. Install its reader: pip install 'streamtally[delta]'"
        ) from None
    try:
        table = DeltaTable(path.root, storage_options=_storage_options(path.root))
        schema = pa.schema(table.schema().to_arrow())
        keys = {unquote(k): unquote(v) for k, _, v in (f.partition("=") for f in path.below)}
        if odd := [key for key in keys if key not in table.metadata().partition_columns]:
            raise InputError(
                f"{name} is in a Delta table that has no partitions by {show(odd[0])}."
            )
        wanted = pc.scalar(True)
        for key, value in keys.items():
            if value == "__HIVE_DEFAULT_PARTITION__":
                wanted &= pc.field(key).is_null()
            else:
                wanted &= pc.field(key) == _scalar(value, schema.field(key).type)
        # If a column is missing, this lists all that the table has.
        yield from frames.read(schema.empty_table(), fields, name)
        columns = [each for each in schema.names if each in keys or _is_wanted(each, fields)]
        done = 0
        for rows in _rows(table, path.root, columns, wanted):
            for batch in frames.read(pa.table(rows), fields, name, done):
                batch.skipped.cautions |= unused
                yield batch
            done += len(rows)
    except Error:
        raise
    except (DeltaError, pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"The Delta table {name} cannot be read: {show(str(error))}. "
            "Check that it was copied whole, with its _delta_log."
        ) from None


def _is_wanted(column: str, fields: Fields) -> bool:
    """Whether a name that is looked for is this column, leads into it, or is a pattern for it."""
    own = fold(column)
    return any(
        name.startswith(own) or fnmatchcase(own, name) for name in map(fold, fields.wanted())
    )


def _storage_options(root: str) -> dict[str, str] | None:
    """The options that send deltalake to the same S3 endpoint and region as PyArrow."""
    if not s3.is_address(root):
        return None
    options = {"AWS_REGION": s3.locate(root)[0].region}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        plain = str(endpoint.startswith("http://")).lower()
        options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": plain}
    return options


def _scalar(text: str, kind: pa.DataType) -> pa.Scalar:
    if pa.types.is_timestamp(kind) and not text.endswith("Z"):  # A folder's name has no zone.
        return pa.scalar(text).cast(pa.timestamp(kind.unit)).cast(kind)
    return pa.scalar(text).cast(kind)


def _rows(table: Any, root: str, columns: list[str], wanted: Any) -> Iterator[Any]:
    from deltalake.exceptions import DeltaProtocolError

    filesystem, inside = s3.locate(root) if s3.is_address(root) else (fs.LocalFileSystem(), root)
    try:
        dataset = table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(inside, filesystem))
    except DeltaProtocolError:
        # Only deltalake's own engine reads deletion vectors and mapped columns. It keeps no order.
        for records in pa.RecordBatchReader.from_stream(table.scan(columns)):
            # It gives text as views, which Arrow cannot filter.
            stated = pa.schema(table.schema().to_arrow())
            yield pa.table(records).cast(pa.schema(map(stated.field, columns))).filter(wanted)
        return
    added = pa.table(table.get_add_actions()).select(["path", "modification_time"]).to_pydict()
    written = dict(zip(map(unquote, added["path"]), added["modification_time"], strict=True))
    for part in sorted(
        dataset.get_fragments(wanted), key=lambda p: (written.get(p.path, 0), p.path)
    ):
        yield from part.to_batches(
            dataset.schema, columns=columns, batch_size=_BATCH_ROWS, batch_readahead=1
        )
