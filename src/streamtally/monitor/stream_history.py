"""Writes a stream's periods with its checkpoints, and reads them back.

A shard holds only the minutes that it has counted since its last checkpoint. They are added to the
stored minute, hour and day in the checkpoint's own transaction, so each level has every event once.
Folding minutes into hours therefore only deletes rows.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from streamtally._errors import FormatError
from streamtally.events.calendar import MINUTE_NANOS
from streamtally.monitor import misfits, stream_hours
from streamtally.spec import Spec
from streamtally.store.checkpoints import UNSAVED, WITH_HISTORY, Checkpoint, Store, Stream
from streamtally.store.database import WRITE
from streamtally.store.periods import PeriodRows
from streamtally.trackers.history import inherited, rows
from streamtally.trackers.history.cells import MAX_CELLS, Cells, Pile, chained, combined
from streamtally.trackers.history.layout import DAYS, HOURS, INHERITED, MINUTES, Layout
from streamtally.trackers.history.levels import by_level
from streamtally.trackers.history.reading import History, Row, Run, in_memory
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.registry import HOURLY
from streamtally.trackers.shard import Shard
from streamtally.trackers.span import SpanTracker
from streamtally.windows.periods import Periods

_ROW_CELLS = MAX_CELLS // 4
_CELLS_AT_ONCE = 400_000  # Writing a cell takes some 150 bytes for a moment.


class Described(msgspec.Struct, frozen=True):
    """The `era` rises with each accepted change of settings. Rows of two eras are never mixed."""

    layout: Layout
    era: int = 0

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def described(store: Store, table: PeriodRows, lock: str = "") -> Described | None:
    if (text := table.layout(lock)) is None:
        return None
    try:
        found = msgspec.json.decode(text, type=Described)
        if found.layout.is_sound():
            return found
    except msgspec.DecodeError:
        pass
    raise FormatError(f"The history in {store.name} is damaged. Restore a copy.")


def unsaved_cells(state: object) -> int:
    history = state.get(HistoryTracker) if isinstance(state, Shard) else None
    if history is None or history.layout is not None:
        return 0
    return history.pile.size + sum(own.hours.size for own in _hourly(state))


def _hourly(state: Any) -> list[Hourly[Any]]:
    """The trackers that have hours to write."""
    return [own for kind in HOURLY if (own := state.get(kind)) and own.hours.size]


def commit(
    store: Store,
    stream: Stream,
    checkpoint: Checkpoint,
    on_top_of: int | None,
    state: object,
    watermark: int | None = None,
    also: Callable[[], None] | None = None,
) -> bool:
    """`Store.commit`, with the periods that `state` has counted since its last checkpoint.

    Ages count from the `watermark`, in nanoseconds: by default, the shard's latest event.
    `also` writes whatever else belongs in the transaction.
    """

    def plain() -> bool:
        if (taken := store.commit(stream, checkpoint, on_top_of)) and also:
            also()
        return taken

    if not isinstance(state, Shard) or (history := state.get(HistoryTracker)) is None:
        return store.database.transaction(plain, WRITE) if also else plain()
    checkpoint = replace(checkpoint, version=WITH_HISTORY)
    if not history.pile.size:
        return store.database.transaction(plain, WRITE) if also else plain()
    table, spec = store.periods(stream), state.spec
    latest = SpanTracker.of(state).last if watermark is None else watermark

    def write() -> bool:
        now = described(store, table, "SHARE")
        assert now is not None
        if not plain():
            return False
        if on_top_of == UNSAVED:  # Its checkpoint may have been deleted, to count anew.
            table.drop_partition(checkpoint.partition)
        for cells in _in_lots(history.pile.parts):
            add(table, now, checkpoint.partition, cells, rows.Terms.of(spec))
        for own in _hourly(state):
            stream_hours.add(table, now.layout, checkpoint.partition, now.era, own)
        return True

    _fold(store, table, spec.zone, latest, spec.retention)
    if taken := store.database.transaction(write, WRITE):
        history.pile = Pile()
        for own in _hourly(state):
            own.hours_stored()
    return taken


def _in_lots(parts: Sequence[Cells]) -> Iterator[Cells]:
    first, size = 0, 0
    for end, part in enumerate(parts, 1):
        size += len(part)
        if size >= _CELLS_AT_ONCE or end == len(parts):
            yield chained(parts[first:end])
            first, size = end, 0


def _fold(
    store: Store, table: PeriodRows, zone: str, latest: int | None, retention: float | None
) -> None:
    """Begins the history if need be, and drops the rows that have aged out of their level."""
    minute = min(latest or 0, time.time_ns()) // MINUTE_NANOS

    def aged(now: Described) -> Described:
        layout = now.layout if latest is None else now.layout.aged(minute, retention)
        return Described(layout, now.era)

    def fold() -> None:
        table.begin(str(Described(Layout(zone))))
        now = described(store, table, "UPDATE")
        assert now is not None
        table.set_layout(str(later := aged(now)))
        for level in (MINUTES, HOURS, DAYS, INHERITED):
            table.drop_before(level, later.layout.horizon(level))
        stream_hours.drop_aged(table, later.layout)

    now = store.database.attempt(lambda: described(store, table), WRITE)
    if now is None or aged(now) != now:
        store.database.transaction(fold, WRITE)


def add(table: PeriodRows, now: Described, part: int, cells: Cells, terms: rows.Terms) -> None:
    """Adds cells of single minutes to every level that keeps them."""
    for level, periods in by_level(cells, now.layout):
        for start, data in table.of_partition(level, list(periods), part, now.era).items():
            both = combined([rows.decode(bytes(data), start)[0], periods[start]])
            periods.update(both.by_period())
        encoded = [(at, rows.encode(own.within(_ROW_CELLS), terms)) for at, own in periods.items()]
        table.put(level, part, now.era, encoded)


def begin(shards: Mapping[int, Shard], zone: str) -> tuple[Layout, dict[int, Cells]]:
    """Gives each shard a history, and tells the periods that its window holds for it."""
    layout, held = Layout(zone), {}
    for part, shard in shards.items():
        if shard.get(HistoryTracker) is not None:
            continue
        history = HistoryTracker.after(shard, replace(shard.spec, history="store"))
        shard.put(HistoryTracker, history)
        window = shard.spec.window
        if isinstance(window, Periods) and (cells := inherited.cells_of(shard.counts)).events():
            clock, span = shard.clock, SpanTracker.of(shard)
            history.begin_with(cells.events(), window._kept_from(clock))
            span.widen(clock, clock)
            shard.put(SpanTracker, span)
            seam = max(layout.seam, clock // MINUTE_NANOS + 1)
            layout, held[part] = Layout(zone, seam, inherited.step_of(window)), cells
    return layout, held


def of_store(
    store: Store, stream: Stream, shards: Mapping[int, Shard], spec: Spec
) -> tuple[Shard, History]:
    """The sum of the shards, and their history. For use in the transaction that loaded them."""
    table, held = store.periods(stream), Cells()
    now = described(store, table) if store.database.has_table("streamtally_histories") else None
    if now is None:  # No history has been written, so all that there is of one is in the window.
        shards = misfits.emptied(stream.topic, shards)
        layout, by_partition = begin(shards, spec.zone)
        held = combined(by_partition.values())
        earliest = int(held.start.min()) if len(held) else None
    else:
        layout, earliest = now.layout, table.earliest(INHERITED)
    placed = {(stream.topic, part): shard for part, shard in shards.items()}
    whole = misfits.total(placed) if placed else Shard(spec)
    whole.spec = spec.counting_like(whole.spec)
    span, own = SpanTracker.of(whole), whole.get(HistoryTracker)
    first = span.first if earliest is None else min(span.first or 2**63, earliest * MINUTE_NANOS)

    def read(runs: Sequence[Run]) -> Iterator[Row]:
        for level, start, end in runs:
            for at, era, data in table.between(level, start, end):
                yield Row(*rows.decode(bytes(data), at), era)

    lacking = (own or HistoryTracker.after(whole, spec)).holes
    source = read if now else in_memory(held, rows.Terms.of(whole.spec))
    hours = partial(stream_hours.between, table, layout) if now else None
    return whole, History(layout, lacking, first, span.last, source, hours)
