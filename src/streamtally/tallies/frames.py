"""Counting the partitions of a dataframe: what the adapters for Dask and Spark share."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from streamtally._core import Records
from streamtally._errors import InputError, MergeError, show
from streamtally.tallies.columns import as_column, to_numpy
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.grouped import Grouped
from streamtally.tallies.paired import refuse_paired
from streamtally.tallies.tally import Tally
from streamtally.windows import Last, times

T = TypeVar("T", bound=Tally)
Names = str | Sequence[str]  # one column, or one for each label


class Plan(Generic[T]):
    """Which columns go into which tally. It holds no state, so a task may use it any time again."""

    def __init__(
        self, tally: T, y_true: Names, y_pred: Names, y_score: Names, w: str | None, t: str | None
    ) -> None:
        if not isinstance(tally, Tally) or any(store.size() for store in tally._stores()):
            raise InputError("tally must be an empty tally, as a pattern. Pass its clone().")
        refuse_paired(tally, "Counting a frame")
        window = tally._window
        if window._ordered and not (window._uses_time and t is not None):
            raise MergeError(
                f"Partitions share no order, so tallies under {window!r} cannot be merged. "
                + ("Name a column of times with t=." if window._uses_time else "Decay by time.")
            )
        self.pattern = tally.clone()
        inner = tally._pattern if isinstance(tally, Grouped) else tally
        self._by = tally.by if isinstance(tally, Grouped) else []
        second = y_score if inner._second == "y_score" else y_pred
        roles = {"y_true": y_true, inner._second: second, "w": w, "t": t}
        self._roles = {r: names for r, names in roles.items() if names is not None or r[0] == "y"}
        for role, names in self._roles.items():
            several = isinstance(names, list | tuple)
            if not (names and role[0] == "y" if several else isinstance(names, str | int)):
                raise InputError(f"{role} must name a column of the frame, not be {show(names)}.")
        plain = isinstance(inner, Confusion) and tally.window is None and w is None and t is None
        self.unweighted_pairs = plain  # so that equal rows can be counted at once
        self._now = time.time()  # one time for all tasks, whenever they run

    def columns(
        self, available: Sequence[Any], has: Callable[[str], bool] | None = None
    ) -> list[str]:
        """The columns to read, once each. Raises for one that is not there."""
        wanted: dict[str, str] = dict.fromkeys(self._by, "by")
        for role, names in self._roles.items():
            listed: Any = names if isinstance(names, list | tuple) else [names]
            wanted.update((name, role) for name in listed)
        for name, role in wanted.items():
            if name not in available and not (has and has(name)):
                there = ", ".join(map(show, available[:40]))
                raise InputError(
                    f"The frame has no column {show(name)} for {role}. Its columns are {there}. "
                    f"Name the right one with {role}=."
                )
        return list(wanted)

    def count(self, batches: Iterable[Any], partition: int) -> T:
        """The tally of one partition. A batch gives its columns by name, and has a length."""
        tally, done = self.pattern.clone(), 0
        for batch in batches:
            try:
                if len(batch) and isinstance(tally.window, Last):
                    tally.merge(self._latest(batch))
                elif len(batch):
                    self._add(tally, batch)
            except InputError as error:
                start = f", from its row {done:,} on" if done else ""
                raise InputError(f"Partition {partition}{start}: {error}") from None
            done += len(batch)
        return tally

    def count_repeated(self, batches: Iterable[tuple[Any, Any]]) -> T:
        """The tally of `unweighted_pairs`, from batches with the number of times of each row."""

        def as_events(records: Records) -> Records:
            records["n"] = records["sums"][:, 1] = records["sums"][:, 0]
            return records

        tally = self.pattern.clone()
        for batch, repeats in batches:
            self._add(tally, batch, repeats)
        return tally._install(tally._export().with_records(as_events))

    def _latest(self, batch: Any) -> T:
        """A frame has no order of arrival, so its last rows are those with the latest times."""
        column = to_numpy(as_column(batch[self._roles["t"]], "t"))
        order = np.argsort(times.nanos_column(column, 0), kind="stable")
        try:
            return self._add(self.pattern.clone(), batch.take(order))
        except InputError:
            self._add(self.pattern.clone(), batch)  # raises with the row's number before sorting
            raise

    def _add(self, tally: T, batch: Any, w: Any = None) -> T:
        arguments: dict[str, Any] = {"t": self._now, "w": w}
        for role, names in self._roles.items():
            if not isinstance(names, list | tuple):
                arguments[role] = batch[names]
            elif role == "y_score":
                arguments[role] = _select(batch, list(names))
            else:  # The two sides' indicators have different names, and pair up by position.
                arguments[role] = np.column_stack([to_numpy(as_column(batch[n], n)) for n in names])
        keys = [{name: batch[name] for name in self._by}] if self._by else []
        tally.update_many(*keys, **arguments)
        return tally


def _select(batch: Any, names: list[str]) -> Any:
    return batch.select(names) if hasattr(batch, "column_names") else batch[names]


def total(tallies: Iterable[Any]) -> Any:
    """A new tally of them all. They are left as they are, since an engine may use them again."""
    each = iter(tallies)
    result = copy.copy(next(each))
    for tally in each:
        result.merge(tally)
    return result
