"""What every tally can do, whatever it counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamtally._core import Dump, Ints, Label, Records, native
from streamtally._errors import InputError, MergeError, show
from streamtally.tallies import state as states
from streamtally.tallies.accumulator import Undo
from streamtally.tallies.bundle import Saveable
from streamtally.tallies.chunks import one_time
from streamtally.tallies.display import dataframe, notebook, plots
from streamtally.tallies.display.reports import TallyReport
from streamtally.tallies.display.text_table import TextTable, average_text
from streamtally.tallies.state import Key, State
from streamtally.windows import AllTime, Window
from streamtally.windows.periods import Periods
from streamtally.windows.times import Time

# Under Decay, a snapshot scales weights down by at most 2 ** -400. After a long idle time they
# and their squares would otherwise underflow to 0, and every metric would become NaN.
_DEEPEST = -400.0

_PLOT_NEEDS = {
    "matrix": "a Confusion, or Scores of probabilities",
    "classes": "a Confusion or a MultiLabel",
    "roc": "Scores or ClassScores",
    "pr": "Scores or ClassScores",
    "calibration": "Scores or ClassScores of probabilities",
    "models": "a Paired",
    "groups": "a Grouped",
    "history": "a Sliding or Tumbling window",
}


class Tally(Saveable):
    """The base of every tally. Threads may update and read one at the same time."""

    _headline: tuple[str, ...]  # the few metrics by which groups and periods are compared

    if TYPE_CHECKING:
        update: Callable[..., None]
        update_many: Callable[..., None]

    def _like(self, window: Window) -> Self:
        """An empty tally with the same settings, under another window."""
        return type(self)(window=window, **self._settings())  # type: ignore[call-arg]

    @property
    def window(self) -> Window | None:
        """The window, or None if everything counts."""
        return None if isinstance(self._window, AllTime) else self._window

    @property
    def total(self) -> float:
        """The weight in view: with unit weights and no decay, the number of events."""
        with self._guard:
            return sum(self._weight(store.cells()) * 2.0**store.scale for store in self._stores())

    @property
    def too_old(self) -> int:
        """How many events were older, when they came, than everything the window keeps."""
        with self._guard:
            return sum(store.too_old for store in self._stores())

    def _events(self) -> int:
        """The number of events in view, whatever their weights."""
        with self._guard:
            return sum(int(self._once_per_event(s.cells())["n"].sum()) for s in self._stores())

    def clone(self) -> Self:
        """An empty tally with the same settings."""
        return self._like(self._window)

    def advance(self, t: Time | None = None) -> None:
        """Move a time window's clock forward to `t`, by default now. It never moves back."""
        if self._window._timed:
            nanos = one_time(self._window, t)
            with self._guard:
                self._store.advance(nanos)

    def snapshot(self) -> Self:
        """An independent tally, with no window, of what is in view now."""
        return self._like(AllTime())._install(self._view())

    def _view(self) -> State:
        """The cells in view, with decay applied, and only the labels and groups that they use."""
        with self._guard:
            views = [(store.cells(), store.scale) for store in self._stores()]
            labels, keys = self._book.labels[:], list(self._groups)
        lift = max(0.0, _DEEPEST - max((scale for cells, scale in views if len(cells)), default=0))
        main, *rest = (
            states.unwindowed(states.scaled(self._unfaded(cells), min(scale + lift, 0.0)))
            for cells, scale in views
        )
        groups = {key: dump for key, dump in zip(keys, rest, strict=True) if len(dump.records)}
        return states.compacted(State(labels, main, groups), self._shifts)

    def history(self) -> list[tuple[datetime, Self]]:
        """`(start, snapshot)` for each period kept that has events, oldest first.

        Only `Sliding` and `Tumbling` have periods. `start` is in UTC.
        """
        window = self._window
        if not isinstance(window, Periods):
            return []
        with self._guard:
            state = self._export()
        periods: dict[int, dict[Key | None, Dump]] = defaultdict(dict)
        for key, dump in [(None, state.main), *state.groups.items()]:
            numbers, starts = np.unique(dump.records["tag"], return_index=True)
            for number, records in zip(numbers, np.split(dump.records, starts)[1:], strict=True):
                periods[int(number)][key] = states.unwindowed(records)
        result = []
        for number, dumps in sorted(periods.items()):
            main = dumps.get(None, states.unwindowed(state.main.records[:0]))
            groups = {key: dump for key, dump in dumps.items() if key is not None}
            period = states.compacted(State(state.labels, main, groups), self._shifts)
            result.append((window._start(number), self._like(AllTime())._install(period)))
        return result

    # Showing. Each method reads the counts at one moment, whatever other threads do.

    def report(self) -> TallyReport:
        """The main figures by class, threshold or group: a table that prints, or `.to_dict()`."""
        raise NotImplementedError

    def metrics(self) -> dict[str, float]:
        """The main figures as a flat `{name: float}`, ready to log. An undefined one is NaN.

        Rates are those of the positive label if there is one, and otherwise macro averages.
        """
        with self._guard:
            return self._metrics(self._positive_among([self]))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each class, threshold or group. It needs pandas."""
        return dataframe.from_columns(self._frame_columns())

    def plot(self, kind: str | None = None) -> Any:
        """A plotly Figure of what is in view, or of the "history" of `Sliding` and `Tumbling`.

        The kinds, with the default first, are "matrix" and "classes" for Confusion; "classes" for
        MultiLabel; "roc", "pr" and "calibration" for ClassScores, and also "matrix" for Scores;
        "models" for Paired; and for a Grouped "groups", then those of its pattern, which draw all
        groups together.
        """
        kinds = self._plot_kinds() + (("history",) if isinstance(self._window, Periods) else ())
        if kind is None:
            kind = kinds[0]
        if not isinstance(kind, str) or kind not in kinds:
            needs = isinstance(kind, str) and _PLOT_NEEDS.get(kind)
            raise InputError(
                f"This {type(self).__name__} has no plot of kind={show(kind)}"
                f"{f', which needs {needs}' if needs else ''}. "
                f"Choose from {', '.join(map(repr, kinds))}."
            )
        return self._plot_history() if kind == "history" else self._plot(kind)

    def _repr_html_(self) -> str:
        with self._guard:
            title = repr(self)[1:-1]
            try:
                return notebook.html(title, self._notebook_tables())
            except InputError as error:  # such as a pos_label of another type than the labels
                return notebook.html(title, [], str(error))

    def _plot_history(self) -> Any:
        periods = {start: period._whole() for start, period in self.history()}
        positive = self._positive_among(periods.values())
        rows = [period._metrics(positive) for period in periods.values()]
        return plots.history(list(periods), rows, self._headline, average_text(positive))

    # What each kind of tally supplies in order to be shown.

    def _positive_among(self, tallies: Iterable[Any]) -> Label | None:
        """The one label to score in all these tallies, which are like this one; None for macro."""
        return None

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        """`metrics()` for this positive label. The caller holds the guard, or owns the tally."""
        raise NotImplementedError

    def _frame_columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def _notebook_tables(self) -> list[TextTable]:
        return self.report()._tables()

    def _plot_kinds(self) -> tuple[str, ...]:
        """The kinds that `_plot` draws, the default first."""
        raise NotImplementedError

    def _plot(self, kind: str) -> Any:
        """The figure. It is drawn without the guard, since loading plotly would stall updates."""
        raise NotImplementedError

    def _whole(self) -> Tally:
        """All groups together, for a Grouped; any other tally itself."""
        return self

    # Merging.

    def merge(self, other: Self) -> Self:
        """Add `other` into this tally, which is returned. `other` is unchanged.

        Raises MergeError, having changed nothing, if the sum could not be right.
        """
        self._check_alike(other)
        with other._guard:
            theirs = other._export()
        theirs = states.compacted(theirs, self._shifts)
        with self._guard, Undo(self) as undo:
            codes = self._take_labels(theirs, undo)
            if self._window._ordered or len(self._book) > self._max_classes:
                undo.keep_copy()
            self._absorb(states.recoded(theirs, self._shifts, codes))
            self._hold_class_limit(MergeError, {})
        return self

    def _check_alike(self, other: object) -> None:
        if not isinstance(other, Tally) or other._kind != self._kind:
            raise MergeError(
                f"Cannot merge: {type(self).__name__} against {type(other).__name__}. "
                "Merge tallies of one kind."
            )
        if not self._window._same_counts(other._window):
            raise MergeError(
                f"Cannot merge: {self._window} against {other._window}. "
                "Give both the same window, or add their snapshot()s."
            )
        theirs = other._settings()
        for name, value in self._settings().items():
            if isinstance(value, Tally):
                value._check_alike(theirs[name])
            elif value != theirs[name] and not name.startswith("max_"):
                raise MergeError(
                    f"Cannot merge: {name}={show(value)} against {name}={show(theirs[name])}. "
                    f"Count both with the same {name}."
                )

    def _take_labels(self, theirs: State, undo: Undo) -> Ints:
        """Add the other tally's labels and return their codes here, or raise MergeError."""

        def clash() -> bool:
            return len({type(label) for label in self._book.labels[:1] + theirs.labels[:1]}) > 1

        if clash():  # Our labels may all have expired, so drop the unused ones and look again.
            undo.keep_copy()
            self._install(states.compacted(self._export(), self._shifts))
        if clash():
            raise MergeError(
                f"Cannot merge: labels like {show(self._book.labels[0])} against labels like "
                f"{show(theirs.labels[0])}. Count strings in both, or numbers in both."
            )
        codes = np.array([self._book.add(label) for label in theirs.labels], np.int64)
        try:
            self._check_labels(dict.fromkeys(theirs.labels, ""))
            if self._window._timed and theirs.main.clock > self._store.clock:
                self._window._check_future(theirs.main.clock, " of the other tally's clock")
        except InputError as error:
            raise MergeError(f"Cannot merge. {error}") from None
        return codes

    def _absorb(self, theirs: State) -> None:
        """Add counts whose keys already use this tally's label codes."""
        self._store = self._window._merge(self._store, theirs.main)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Tally):
            return NotImplemented
        return self.__copy__().merge(other)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from 0."""
        return self.__copy__() if type(other) is int and other == 0 else NotImplemented

    # Copying, and helpers for subclasses.

    def __copy__(self) -> Self:
        twin = self.clone()
        with self._guard:
            self._copy_into(twin)
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def _as_text(self) -> None:
        """Make every label a string, so that this tally can take strings from now on."""
        with self._guard:
            self._book.reset([str(label) for label in self._book.labels])

    def _sorted_codes(self, chosen: Any) -> tuple[list[Label], Ints]:
        """The labels of the codes that a mask chooses, sorted, and those codes in that order."""
        codes = sorted(chosen.nonzero()[0].tolist(), key=self._book.labels.__getitem__)
        return [self._book.labels[code] for code in codes], np.array(codes, np.int64)

    def __repr__(self) -> str:
        window = "" if self.window is None else f", {self._window}"
        return f"<{type(self).__name__}: total {self.total:,.10g}{window}>"


def records_of(width: int, keys: Any, n: Any, sums: Any) -> Records:
    records = np.zeros(len(keys), native.record_type(width))
    records["key"], records["n"], records["sums"] = keys, n, sums
    return records
