"""Grouped: one tally for each segment, under one clock."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streamtally._core import Dump, Ints, Label, Records, native
from streamtally._errors import InputError, show
from streamtally.tallies import state as states
from streamtally.tallies.bundle import GROUPED, Grouping
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.columns import is_column
from streamtally.tallies.display import notebook, plots
from streamtally.tallies.display.metric_names import group_prefixes
from streamtally.tallies.display.reports import GroupedReport
from streamtally.tallies.display.text_table import TextTable, largest
from streamtally.tallies.group_keys import as_value, in_order, key_columns
from streamtally.tallies.group_slots import Slotted
from streamtally.tallies.labels import as_text
from streamtally.tallies.paired import Paired
from streamtally.tallies.state import Key, State
from streamtally.tallies.tally import Tally
from streamtally.windows import AllTime, Window
from streamtally.windows.base import whole_number
from streamtally.windows.times import Time

T = TypeVar("T", bound=Tally)
_UNSET: Any = object()
_FEW_LABELS = 32  # up to here, a group's copy keeps unused labels: dropping them costs more


def _names(by: Any) -> list[Any]:
    """One column name or several, as a list."""
    return list(by) if is_column(by) and not isinstance(by, Set) else [by]


class Grouped(Slotted, Generic[T]):
    """A tally like the empty `tally` for each distinct value of the `by` columns.

    Past `max_groups`, new keys count in `overflow`, so `overall()` stays exact. Whatever is read
    from it is an independent copy: count only through the Grouped itself.

    >>> from streamtally import Confusion
    >>> g = Grouped(Confusion(), by="model")
    >>> g.update_many({"model": ["v1", "v1", "v2"]}, [1, 1, 1], [1, 0, 1])
    >>> g["v1"].recall(), g.overall().total
    (0.5, 3.0)
    """

    _kind = GROUPED

    def __new__(cls, tally: Any = None, *_: Any, **__: Any) -> Self:
        kind: Any = GroupedPairs if cls is Grouped and isinstance(tally, Paired) else cls
        made: Self = super().__new__(kind)
        return made

    def __init__(self, tally: T, by: str | Sequence[str], max_groups: int = 10_000) -> None:
        if not isinstance(tally, Tally) or isinstance(tally, Grouped):
            raise InputError(
                f"Grouped takes a tally such as Confusion(), not {show(tally)}. "
                "To group by several columns, list them all in by."
            )
        if tally._store.size():
            raise InputError("Grouped takes an empty tally, as a pattern. Pass its clone().")
        names = _names(by)
        if not names or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
            raise InputError(f"by={show(by)} must name one or more different columns.")
        self._by = [as_text(name, "by") for name in names]
        self._max_groups = whole_number(max_groups, "max_groups", 10**7)
        # The pattern counts nothing itself. It turns events into cells, with the shared codebook.
        self._pattern = tally.clone()
        self._setup(tally._window, tally._store.width, tally._max_classes)
        self._book, self._shifts = self._pattern._book, tally._shifts
        self._headline = tally._headline

    def _settings(self) -> dict[str, Any]:
        return {"tally": self._pattern, "by": self.by, "max_groups": self._max_groups}

    def _grouping(self) -> Grouping:
        return Grouping(self._pattern, self.by, self._max_groups)

    def _like(self, window: Window) -> Self:
        return type(self)(self._pattern._like(window), self._by, self._max_groups)

    def _valid_keys(self, keys: Ints) -> bool:
        return self._pattern._valid_keys(keys)

    def _check_labels(self, found: dict[Label, str]) -> None:
        self._pattern._check_labels(found)

    def _cells_per_row(self, batch: UpdateInput) -> int:
        return self._pattern._cells_per_row(batch)

    def _once_per_event(self, records: Records) -> Records:
        return self._pattern._once_per_event(records)

    def _as_text(self) -> None:
        with self._guard:
            self._pattern._as_text()

    @property
    def by(self) -> list[str]:
        """The names of the columns that make a key."""
        return self._by[:]

    def _parts(self, key: Any) -> tuple[Any, ...]:
        parts = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(parts) != len(self._by):
            raise InputError(f"The key {show(key)} must have a value for each of {show(self._by)}.")
        return parts

    def _key(self, key: Any) -> Key:
        return tuple(map(as_value, self._parts(key), self._by))

    # Counting.

    def update(
        self,
        key: Any,
        y_true: Any,
        y_pred: Any = _UNSET,
        w: float = 1.0,
        t: Time | None = None,
        *,
        y_score: Any = _UNSET,
    ) -> None:
        """Count one event in the group `key`: a tuple, or with one `by` column a bare value."""
        other = (
            y_pred if y_score is _UNSET and y_pred is not _UNSET else self._named(y_pred, y_score)
        )
        if not self._try_in_group(self._pattern, key, y_true, other, w, t):
            keys = [[part] for part in self._parts(key)]
            self._count(self._batch(keys, [y_true], [other], w, t, single=True))

    def update_many(
        self,
        keys: Any,
        y_true: Any,
        y_pred: Any = _UNSET,
        w: Any = None,
        t: Any = None,
        *,
        y_score: Any = _UNSET,
    ) -> None:
        """Count a batch, all of it or none. `keys` is a dict of columns, or a dataframe."""
        other = (
            y_pred if y_score is _UNSET and y_pred is not _UNSET else self._named(y_pred, y_score)
        )
        self._count(self._batch(key_columns(keys, self._by), y_true, other, w, t, single=False))

    def _named(self, y_pred: Any, y_score: Any) -> Any:
        """The `y_score=` argument. Raises TypeError unless it stands in for `y_pred`."""
        if y_pred is not _UNSET or y_score is _UNSET or self._pattern._second != "y_score":
            raise TypeError(f"After y_true, this tally takes {self._pattern._second} alone.")
        return y_score

    def _batch(
        self, keys: list[Any], y_true: Any, other: Any, w: Any, t: Any, single: bool
    ) -> UpdateInput:
        columns = self._pattern._columns(y_true, other)
        columns |= {f"the group {n}": column for n, column in zip(self._by, keys, strict=True)}
        return UpdateInput(self._window, columns, w, t, single=single)

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        self._pattern._encode(chunk, columns[: -len(self._by)])

    # Reading.

    def _tally(self, labels: list[Label], dump: Dump, window: Window | None = None) -> T:
        """A new tally like the pattern, holding one store's contents."""
        state = State(labels, dump, {})
        if len(labels) > _FEW_LABELS:
            state = states.compacted(state, self._shifts)
        return self._pattern._like(window or self._window)._install(state)

    def _copy_of(self, store: native.Store) -> T:
        if self._window._timed:
            store.advance(self._store.clock)
        return self._tally(self._book.labels, Dump.of(store))

    def keys(self) -> list[Key]:
        """The keys of the groups that have events in view, sorted."""
        with self._guard:
            self._stores()
            shown = {key for key, store in self._groups.items() if len(store.cells())}
            return sorted(shown - self._faded(), key=in_order)

    def items(self) -> list[tuple[Key, T]]:
        """`(key, tally)` for each of `keys()`."""
        with self._guard:
            return [(key, self._copy_of(self._groups[key])) for key in self.keys()]

    def __getitem__(self, key: Any) -> T:
        """A copy of one group's tally, window and all. KeyError if nothing of it is kept."""
        with self._guard:
            store = self._groups.get(self._key(key))
            tally = None if store is None else self._copy_of(store)
        if tally is None or not tally._store.size():
            raise KeyError(key)
        return tally

    def __contains__(self, key: object) -> bool:
        return self._key(key) in self.keys()

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __bool__(self) -> bool:
        return True  # like every other tally, even with no groups

    @property
    def overflow(self) -> T:
        """The events of the keys that found no free slot. While it has any, groups are partial."""
        with self._guard:
            dump = Dump.of(self._store)
            if len(dump.records) and None in self._faded():
                dump = dump._replace(records=dump.records[:0])
            return self._tally(self._book.labels, dump)

    def snapshot(self) -> Self:
        """An independent Grouped, with no window, of the groups in view now."""
        with self._guard:
            view, faded = self._view(), self._faded()
        main = states.unwindowed(view.main.records[:0]) if None in faded else view.main
        groups = {key: dump for key, dump in view.groups.items() if key not in faded}
        state = states.compacted(State(view.labels, main, groups), self._shifts)
        return self._like(AllTime())._install(state)

    def overall(self) -> T:
        """The sum of every group's snapshot and the overflow's: one tally with no window."""
        view = self._view()
        records = np.concatenate([dump.records for dump in view.dumps()])
        if self._window._timed:  # A class may be negligible overall, though not in its own group.
            records = self._unfaded(records)
        return self._tally(view.labels, states.unwindowed(records), AllTime())

    def rollup(self, *by: str | Sequence[str]) -> Grouped[T]:
        """A new Grouped by only these columns.

        It keeps the window, but for `Last` and `Decay(events=)`, where it adds snapshots.
        """
        names = [name for item in by for name in _names(item)]
        if not names or any(name not in self._by for name in names):
            raise InputError(f"Cannot roll up by {show(names)}. Choose from {show(self._by)}.")
        places = [self._by.index(name) for name in names]
        window = AllTime() if self._window._ordered else self._window
        with self._guard:
            state = self._view() if self._window._ordered else self._export()
        result = Grouped(self._pattern._like(window), names, self._max_groups)
        result._install(state._replace(groups={}))
        for key, dump in state.groups.items():
            result._absorb_group(tuple(key[place] for place in places), dump, math.inf)
        return result

    # Showing.

    def report(self) -> GroupedReport:
        """The metrics of each group and of the whole: a table that prints, or `.to_dict()`."""
        return self._report(None)

    def _report(self, most: int | None) -> GroupedReport:
        """The report, with only the `most` heaviest groups if that is given."""
        with self._guard:
            overall, view = self.overall(), self.snapshot()
        keys = shown = view.keys()
        if most is not None:
            weights = [view._weight(view._groups[key].cells()) for key in keys]
            shown = [keys[place] for place in largest(weights, most)]
        # A generator, so that one copy of a group is held at a time. All groups' labels are those
        # of `view.overall()`, which can include one that has faded from `overall`.
        groups = ((key, view._copy_of(view._groups[key])) for key in shown)
        positive = self._positive_among([view.overall()])
        figures = overall._metrics(positive)
        whole = {
            "total": figures["total"],
            "pos_label": positive,
            "overall": figures,
            "groups": [
                {"key": dict(zip(self._by, key, strict=True)), **group._metrics(positive)}
                for key, group in groups
            ],
            "ungrouped": view.overflow.total,
        }
        return GroupedReport(whole, self.by, self._headline, len(keys))

    def metrics(self) -> dict[str, float]:
        """The `metrics()` of all groups together, then each group's, named like `model.v1/f1`.

        All have the same positive label, or all are macro averages. `ungrouped` is the overflow's
        weight. For the whole alone, use `overall().metrics()`.
        """
        whole = self.report()._figures
        keys = [tuple(group.pop("key").values()) for group in whole["groups"]]
        flat: dict[str, float] = {**whole["overall"], "ungrouped": whole["ungrouped"]}
        for prefix, group in zip(group_prefixes(self._by, keys), whole["groups"], strict=True):
            flat |= {f"{prefix}/{name}": value for name, value in group.items()}
        return flat

    def _positive_among(self, tallies: Iterable[Any]) -> Label | None:
        return self._pattern._positive_among(tallies)

    def _whole(self) -> T:
        return self.overall()

    def _frame_columns(self) -> dict[str, Any]:
        whole = self.report()._figures
        groups, metrics = whole["groups"], whole["overall"]
        keys = {
            f"key.{name}" if name in metrics else name: [group["key"][name] for group in groups]
            for name in self._by
        }
        return keys | {name: np.array([group[name] for group in groups], float) for name in metrics}

    def _notebook_tables(self) -> list[TextTable]:
        return self._report(notebook.MOST_LINES)._tables()

    def _plot_kinds(self) -> tuple[str, ...]:
        return "groups", *self._pattern._plot_kinds()

    def _plot(self, kind: str) -> Any:
        if kind != "groups":
            return self.overall()._plot(kind)
        report = self._report(plots.MOST_ROWS)
        return plots.groups(report._figures, self._by, self._headline, report._caption())

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, {len(self):,} groups by {show(self._by)}>"


class GroupedPairs(Grouped[Any]):
    """What `Grouped(Paired(), by)` makes, since its events have one more column."""

    def update(  # type: ignore[override]
        self,
        key: Any,
        y_true: Any,
        y_champion: Any,
        y_challenger: Any,
        w: float = 1.0,
        t: Time | None = None,
    ) -> None:
        """Count one event in the group `key`: a tuple, or with one `by` column a bare value."""
        keys, both = [[part] for part in self._parts(key)], ([y_champion], [y_challenger])
        self._count(self._batch(keys, [y_true], both, w, t, single=True))

    def update_many(  # type: ignore[override]
        self,
        keys: Any,
        y_true: Any,
        y_champion: Any,
        y_challenger: Any,
        w: Any = None,
        t: Any = None,
    ) -> None:
        """Count a batch, all of it or none. `keys` is a dict of columns, or a dataframe."""
        both = y_champion, y_challenger
        self._count(self._batch(key_columns(keys, self._by), y_true, both, w, t, single=False))
