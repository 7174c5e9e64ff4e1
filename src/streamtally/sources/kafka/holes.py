"""Tells what became of the offsets that a consumer did not hand on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamtally._core import Ints
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.source import NOT_STARTED, Place


@dataclass(frozen=True, slots=True)
class Account:
    """Why the offsets from a cursor up to `stop` came without a message, counted by cause."""

    stop: int
    removed: int = 0  # below the log's start
    empty: int = 0  # a marker, an aborted record, or one that compaction took
    left_out: int = 0  # records that were read twice, and handed on neither time


def _account(start: int, stop: int, given: Ints, log_start: int, left_out: int = 0) -> Account:
    """Offsets that were removed before a partition was first read do not count as a gap."""
    if start == NOT_STARTED:
        first_given = int(given[0]) if len(given) else stop
        start = min(first_given, stop, log_start) if log_start >= 0 else min(first_given, stop)

    def absent_below(offset: int) -> int:
        return max(offset - start, 0) - int(np.searchsorted(given, offset))

    removed = absent_below(min(log_start, stop))
    return Account(stop, removed, absent_below(stop) - removed - left_out, left_out)


def of_own_consumer(start: int, stop: int, given: Ints, log_start: int) -> Account:
    """Our own loop hands on all that it reads, so a hole above the log's start holds no record."""
    if NOT_STARTED < start < log_start < stop and log_start not in given:
        stop = log_start  # The consumer was out of range, and may have leapt further than that.
    return _account(start, stop, given, log_start)


class Checker:
    """Looks into the holes of a consumer that the user polls.

    Such a one may lose what it has fetched, as when Ctrl-C lands in `consume`, or leap ahead by its
    `auto.offset.reset`. An account stops at a record that is missing, so that it is read again.
    """

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._second_reading: dict[Place, int] = {}  # the offset up to which it was sent back

    def account(self, place: Place, start: int, stop: int, given: Ints) -> Account:
        """Accounts for the offsets from `start` to `stop`, of which the consumer gave `given`."""
        reached = int(given[0]) if len(given) else stop - 1
        # Sending it back for ever would stall a loop that leaves messages out on purpose.
        read_twice = until if reached < (until := self._second_reading.get(place, 0)) else 0
        begin = max(start, 0)
        expected = np.append(begin, given + 1)
        holes = np.flatnonzero(np.append(given, stop) > expected)
        if not len(holes):
            return Account(stop)
        first, last = int(expected[holes[0]]), int(np.append(given, stop)[holes[-1]])
        left_out, log_start, covered = 0, -1, first
        for stretch in self._probe.stretches(place, first, last):
            records = stretch.offsets[(stretch.offsets >= covered) & (stretch.offsets < last)]
            missing = np.setdiff1d(records, given, assume_unique=True)
            log_start, covered = stretch.log_start, max(covered, stretch.stop)
            left_out += (given_up := int(np.searchsorted(missing, read_twice)))
            if given_up < len(missing):
                self._second_reading[place] = stop
                self._probe.forget(place)
                return _account(start, int(missing[given_up]), given, log_start, left_out)
        return _account(start, stop if covered >= last else covered, given, log_start, left_out)

    def up_to_next_record(self, place: Place, start: int, end: int) -> Account:
        """Accounts for the offsets from `start` to the next record, wherever the consumer is."""
        begin, nothing = max(start, 0), np.zeros(0, np.int64)
        stretch = next(self._probe.stretches(place, begin, end))
        later = stretch.offsets[stretch.offsets >= begin]
        stop = int(later[0]) if len(later) else max(stretch.stop, begin)
        return _account(start, stop, nothing, stretch.log_start)

    def start_again(self, place: Place) -> None:
        """Forgets the partition's holes. Call it when the consumer goes back for another reason."""
        self._second_reading.pop(place, None)
        self._probe.forget(place)
