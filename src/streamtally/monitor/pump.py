"""Runs the loop over one whole file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from streamtally.events.batch import Batch
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.numbering import Numbering
from streamtally.monitor.partitions import Keeping, Partitions
from streamtally.monitor.run import Input, Run
from streamtally.sources import files
from streamtally.sources.folders import DeltaInput
from streamtally.sources.opening import InputFile
from streamtally.sources.whole_file import WholeFile
from streamtally.trackers.shard import Shard

_PROGRESS_SECONDS = 0.1


def pump(
    shard: Shard, file: InputFile, fields: Fields, take: Callable[[Batch], object]
) -> Iterator[float | None]:
    """Runs the loop over one file, and now and then gives the share of it that is done."""
    share = None if file.size is None else 0.0

    def note_progress(done: int, total: int | None) -> None:
        nonlocal share
        share = done / total if total else None

    def count_batch(_: Shard, batch: Batch) -> None:
        take(batch)

    fields = replace(fields, numbering=fields.numbering or Numbering())
    partitions = Partitions(Keeping(lambda: shard, Shard.from_bytes, count_batch), Decisions())
    if isinstance(file, DeltaInput):
        from streamtally.sources import delta

        batches = delta.read(file, fields)
    else:
        batches = files.read(file, fields, progress=note_progress)
    with closing(batches):
        source = WholeFile(file.name, batches, partitions)
        yield share
        for _ in Run(replace(shard.spec, notify=()), [Input(source, partitions)]).follow(
            _PROGRESS_SECONDS
        ):
            yield share
