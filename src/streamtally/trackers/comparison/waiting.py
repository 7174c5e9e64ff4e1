"""Pairs two models' rows by id, in any order. A row waits here until its partner comes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._errors import FormatError
from streamtally.events import arrays, units, values
from streamtally.events.prepare import Events
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded
from streamtally.trackers.comparison.cells import (
    BUCKET,
    CHALLENGER,
    CHAMPION,
    NO_BUCKET,
    SOURCE,
    TRUTH,
    Cells,
)
from streamtally.trackers.span import NO_TIME, nanos_of

_ONE = np.uint64(1)
_PART = 10_000  # Smaller parts are joined, so that there are few.


@dataclass(frozen=True)
class Rows:
    """Rows of either model, each in a cell whose `start` is its time.

    `ids` hash the id and the truth, so rows that differ in their truth are not one event. The
    lowest bit is set for the challenger.
    """

    ids: NDArray[np.uint64]
    cells: Cells

    @classmethod
    def of(cls, events: Events, spec: Spec) -> Rows:
        """The events of the two models that have an id."""
        model, names = events.by[spec.model or ""], (spec.champion, spec.challenger)
        known = {values.group(name): side for side, name in enumerate(names)}
        sides = np.array([known.get(value, -1) for value in model.values])[model.codes]
        chosen = (sides >= 0) & (np.diff(arrays.text_buffers(events.id)[1]) > 0)
        events = events if chosen.all() else events.take(chosen)
        truths = units.hashes(arrays.from_strings(list(map(str, events.y_true.values))))
        ids = units.mixed(units.hashes(events.id) * np.uint64(31) + truths[events.y_true.codes])
        times = np.full(len(events), NO_TIME) if events.time is None else nanos_of(events.time)
        return cls(ids & ~_ONE | sides[chosen].astype(np.uint64), Cells.rows(events, times, spec))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: NDArray[Any]) -> Rows:
        return Rows(self.ids[rows], self.cells.take(rows))

    @classmethod
    def chain(cls, parts: Sequence[Rows]) -> Rows:
        ids = np.concatenate([np.zeros(0, np.uint64), *(part.ids for part in parts)])
        return cls(ids, Cells.chain([part.cells for part in parts]))


@dataclass(frozen=True)
class Waiting:
    """The rows that have no partner yet, oldest first."""

    parts: tuple[Rows, ...] = ()
    dropped: int = 0  # for lack of room

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __deepcopy__(self, memo: object) -> Waiting:
        return self

    def meet(self, new: Rows, most: int) -> tuple[Waiting, Events | None]:
        """What waits afterwards, at `most` rows, and the pairs that the new rows complete."""
        # A table of some bits of the wanted ids rules out most of the rows at one look each.
        wanted, mask = new.ids ^ _ONE, np.uint64(2 ** (len(new).bit_length() + 5) - 1)
        likely = np.zeros(int(mask) + 1, np.bool_)
        likely[wanted & mask] = True
        wanted = np.sort(wanted)
        near, parts = [], []
        for part in self.parts:
            hit = likely[part.ids & mask]
            ids = part.ids[hit]
            hit[hit] = wanted[wanted.searchsorted(ids) % max(len(wanted), 1)] == ids
            if hit.any():
                near.append(part.take(hit))
                part = part.take(~hit)
            parts.append(part)
        rows = Rows.chain([*near, new])
        first, second = _partners(rows.ids)
        alone = np.ones(len(rows), np.bool_)
        alone[first] = alone[second] = False
        kept = _newest([*parts, rows.take(alone)], most)
        dropped = len(self) + len(new) - 2 * len(first) - sum(map(len, kept))
        pairs = _events(rows.cells.take(first), rows.cells.take(second)) if len(first) else None
        return Waiting(kept, self.dropped + dropped), pairs

    def saved(self) -> tuple[bytes, bytes, int]:
        rows = Rows.chain(self.parts)
        return rows.ids.astype("<u8").tobytes(), rows.cells.to_bytes(), self.dropped

    @classmethod
    def loaded(cls, ids: bytes, cells: bytes, dropped: int) -> Waiting:
        found = Cells.from_bytes(cells)
        if len(ids) != 8 * len(found.start) or dropped < 0:
            raise FormatError("The saved rows of two models are damaged. Restore a copy.")
        return cls((Rows(np.frombuffer(ids, "<u8"), found),), dropped)


def _partners(ids: NDArray[np.uint64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The champion's and the challenger's row of each pair, in the order of their completion.

    Where an id repeats, each model's first row pairs with the other's first, and so on.
    """
    order = np.argsort(ids, kind="stable")
    ids = ids[order]
    own = np.flatnonzero(ids & _ONE == 0)
    others = ids.searchsorted(ids[own] | _ONE) + own - ids.searchsorted(ids[own])
    met = (others < len(ids)) & (ids.take(others, mode="clip") == ids[own] | _ONE)
    first, second = order[own[met]], order[others[met]]
    in_turn = np.argsort(np.maximum(first, second), kind="stable")
    return first[in_turn], second[in_turn]


def _newest(parts: Sequence[Rows], most: int) -> tuple[Rows, ...]:
    kept: list[Rows] = []
    excess = sum(map(len, parts)) - most
    for part in parts:
        if excess > 0:
            excess, part = excess - len(part), part.take(np.arange(excess, len(part)))
        if len(part) and kept and len(kept[-1]) + len(part) < _PART:
            kept[-1] = Rows.chain([kept[-1], part])
        elif len(part):
            kept.append(part)
    return tuple(kept)


def _events(champion: Cells, challenger: Cells) -> Events:
    """A pair has the time, weight, group and unit of the champion's row."""
    codes, keys = champion.codes, [dict(source.key) for source in champion.sources]
    names = [name for name in keys[0] if all(name in key for key in keys)]
    events = Events(
        y_true=Coded(codes[:, TRUTH], champion.labels),
        y_pred=Coded(codes[:, CHAMPION], champion.labels),
        score=None,
        weight=champion.sums[:, 1],
        time=None if (champion.start == NO_TIME).all() else champion.start.view("M8[ns]"),
        by={name: Coded(codes[:, SOURCE], [key[name] for key in keys]) for name in names},
        challenger=Coded(challenger.codes[:, CHALLENGER], challenger.labels),
    )
    buckets = codes[:, BUCKET]
    return events if NO_BUCKET in buckets else replace(events, unit=buckets.astype(np.uint64))
