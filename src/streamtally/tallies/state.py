"""A tally's contents as plain values, and pure functions that transform them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Dump, Ints, Label, Records, native

Key: TypeAlias = tuple[int | float | str | None, ...]

HIGH, LOW = 32, 0  # the bit shifts of the two 32-bit halves of a cell's key
_HALF = 2**32 - 1
THIRDS = (42, 21, 0)  # the shifts in a key that holds three labels' codes, of 21 bits each


class State(NamedTuple):
    labels: list[Label]  # by code
    main: Dump  # all the counts; in a Grouped, the overflow and the clock that groups share
    groups: dict[Key, Dump]

    def dumps(self) -> Iterator[Dump]:
        yield self.main
        yield from self.groups.values()

    def with_records(self, change: Callable[[Records], Records]) -> State:
        main, *rest = (dump._replace(records=change(dump.records)) for dump in self.dumps())
        return State(self.labels, main, dict(zip(self.groups, rest, strict=True)))


def half(keys: Ints, shift: int) -> Ints:
    """The HIGH or the LOW half of each key."""
    return keys >> shift & _HALF


def codes_in(keys: Ints, shifts: tuple[int, ...]) -> list[Ints]:
    """The label codes that the keys hold at each of a tally's shifts."""
    mask = 2**21 - 1 if shifts == THIRDS else _HALF
    return [keys >> shift & mask for shift in shifts]


def has_labels(keys: Ints) -> NDArray[np.bool_]:
    """Which keys hold label codes: all but MultiLabel's per-event keys (negative) and NO_KEY."""
    return np.asarray((keys >= 0) & (keys != native.NO_KEY))


def unwindowed(records: Records) -> Dump:
    """The contents of a store that has these records and no window."""
    return Dump(records, native.NO_TIME, 0, 0)


def recoded(state: State, shifts: tuple[int, ...], codes: Ints) -> State:
    """The state with each label's code `i` replaced by `codes[i]`."""
    if np.array_equal(codes, np.arange(len(codes))):
        return state

    def change(records: Records) -> Records:
        records = records.copy()
        chosen = has_labels(records["key"])
        keys = records["key"][chosen]
        for shift, old in zip(shifts, codes_in(keys, shifts), strict=True):
            keys += codes[old] - old << shift
        records["key"][chosen] = keys
        return records

    return state.with_records(change)


def used_codes(state: State, shifts: tuple[int, ...]) -> NDArray[np.bool_]:
    """For each label, whether any cell uses it. Fixed labels (no `shifts`) all count as used."""
    used = np.full(len(state.labels), not shifts)
    keys = np.concatenate([dump.records["key"] for dump in state.dumps()])
    keys = keys[has_labels(keys)]
    for codes in codes_in(keys, shifts):
        used[codes] = True
    return used


def compacted(state: State, shifts: tuple[int, ...]) -> State:
    """The state without the labels that no cell has."""
    used = used_codes(state, shifts)
    labels = [label for label, kept in zip(state.labels, used, strict=True) if kept]
    return recoded(state, shifts, used.cumsum() - 1)._replace(labels=labels)


def without_faded(records: Records, shifts: tuple[int, ...], least: float) -> Records:
    """Drop the cells of every label that has less weight than `least`."""
    if least == 0 or not shifts:
        return records
    chosen = has_labels(records["key"])
    keys, w = records["key"][chosen], records["sums"][chosen, 0]
    codes = codes_in(keys, shifts)
    size = max(int(side.max(initial=0)) for side in codes) + 1
    weights = np.bincount(codes[0], w, size)
    for side in codes[1:]:
        weights += np.bincount(side, w * (side != codes[0]), size)
    kept = ~chosen
    kept[chosen] = np.logical_and.reduce([weights[side] >= least for side in codes])
    return records[kept]


def scaled(records: Records, exponent: float) -> Records:
    """The records with weights times 2 ** exponent, without those whose weight underflows."""
    if exponent == 0:
        return records
    records, factor = records.copy(), 2.0**exponent
    records["sums"] *= factor
    records["sums"][:, 1] *= factor
    return records[records["sums"][:, 0] > 0]
