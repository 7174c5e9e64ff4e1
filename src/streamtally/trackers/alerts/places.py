"""The series that a detector follows: the whole at place 0, and each group at its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from streamtally._core import Floats, Ints
from streamtally._errors import InputError
from streamtally.metrics import sequential
from streamtally.tallies.state import Key

MAX_GROUPS = 10_000  # and below 2**16, in which series are sorted
_MAX_SUMS = 10**7
# The columns of `levels`.
SIZES, DRIFT, CLASSES = slice(4), slice(4, 6), slice(6, None)


class Places:
    """The arrays have a row for each place, once `make_room` has been called."""

    def __init__(self) -> None:
        self.groups: dict[Key, int] = {}
        self.keys: list[Key | None] = [None]
        self.state = sequential.new_state(1)
        self.sums: Floats = np.zeros((1, 2))
        self.levels: Floats = np.zeros((1, CLASSES.start))
        self.heard: Floats = np.zeros(1)  # about the number of each series' latest event

    @property
    def classes(self) -> int:
        """How many have columns: none, unless a macro average is followed."""
        return int(self.sums.shape[1] - 2) // 2

    def of(
        self, keys: Iterable[Key | None], firing: Iterable[int], evict: Callable[[int], None]
    ) -> Ints:
        """Each key's place. When none is free, a new key replaces a silent one, with `evict`.

        Of more keys at once than there are places, the last count only in the whole.
        """
        keys, groups = list(keys), self.groups
        new = [key for key in dict.fromkeys(keys) if key is not None and key not in groups]
        room = MAX_GROUPS - len(groups)
        for key in new[:room]:
            groups[key] = len(self.keys)
            self.keys.append(key)
        if rest := new[room:]:
            staying = [groups[key] for key in keys if key in groups]
            for place, key in zip(self._cleared(len(rest), staying, firing), rest, strict=False):
                evict(place)
                del groups[self.keys[place] or ()]
                groups[key], self.keys[place] = place, key
        return np.array([0 if key is None else groups.get(key, 0) for key in keys], np.int64)

    def _cleared(self, wanted: int, staying: list[int], firing: Iterable[int]) -> list[int]:
        """Frees places, the longest silent first.

        Groups with evidence of a fall are kept longer, and those that fire longest.
        """
        self.make_room(self.classes)
        claim = self.heard + MAX_GROUPS * sequential.evidence(self.state)
        claim[list(firing)] += 2.0**50
        claim[[0, *staying]] = np.inf
        places = claim.argsort(kind="stable")[: min(wanted, int(np.isfinite(claim).sum()))]
        self.state[places] = self.sums[places] = self.levels[places] = 0
        return list(places.tolist())

    def make_room(self, classes: int) -> None:
        """Grows the arrays to hold every group, and so many classes of a macro average."""
        series, columns = len(self.keys), 2 + 2 * classes
        more = (series - len(self.sums), columns - self.sums.shape[1])
        if series * columns > _MAX_SUMS:
            raise InputError(
                f"An alert on a macro average cannot follow {classes:,} classes in "
                f"{series - 1:,} groups. Name a positive label, or watch accuracy."
            )
        if classes and not self.classes:  # The evidence so far was for another metric.
            self.state[:] = self.sums[:] = self.levels[:] = 0
        if any(more):
            self.sums = np.pad(self.sums, [(0, more[0]), (0, more[1])])
            self.levels = np.pad(self.levels, [(0, more[0]), (0, more[1])])
            self.heard = np.pad(self.heard, (0, more[0]))
            self.state = np.concatenate([self.state, sequential.new_state(more[0])])
