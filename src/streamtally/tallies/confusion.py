"""Confusion: how often each true label met each predicted one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, Label, native, packed
from streamtally._errors import InputError, show
from streamtally.metrics import intervals, rates
from streamtally.metrics.rates import Counts
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import as_column, factorize
from streamtally.tallies.display import notebook, plots, reports
from streamtally.tallies.display.reports import ConfusionReport
from streamtally.tallies.display.text_table import TextTable, largest, share_shown
from streamtally.tallies.labels import Admission, as_label, as_labels, check_type, implies_one
from streamtally.tallies.predicted import PredictedLabels
from streamtally.tallies.rated import Rated
from streamtally.tallies.revert import Revertible
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.windows.times import Time

_AVERAGES = ("binary", "micro", "macro", "weighted")


def _is_array(column: Any, kinds: str) -> bool:
    """Whether the core can read it in place, as NumPy values of one of these kinds."""
    if type(column) is not np.ndarray or column.dtype.kind not in kinds:
        return False
    return column.dtype.isnative and column.flags.c_contiguous and column.flags.aligned


class Confusion(native.PairCounter, Revertible, PredictedLabels, Rated):
    """A confusion matrix that gives scikit-learn's numbers for the events in view.

    Labels are integers or strings, discovered as they come.

    >>> cm = Confusion()
    >>> cm.update(1, 1)
    >>> cm.update_many([1, 0, 0, 1], [0, 0, 1, 1])
    >>> cm.counts(1)
    Counts(tp=2.0, fp=1.0, fn=1.0, tn=1.0)
    >>> round(cm.f1(), 3)
    0.667
    """

    _kind = "confusion"
    _shifts = (HIGH, LOW)  # the truth, the prediction
    _headline = reports.RATES

    def _valid_keys(self, keys: Ints) -> bool:
        return all((half(keys, shift) < len(self._book)).all() for shift in self._shifts)

    # Counting. `update` and `update_many` are compiled, and fall back on these methods.

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        return {"y_true": as_column(y_true, "y_true"), "y_pred": as_column(other, "y_pred")}

    def _update_many(self, y_true: Any, y_pred: Any, w: Any, t: Any) -> None:
        batch = UpdateInput(self._window, self._columns(y_true, y_pred), w, t)
        if not (w is None and t is None and self._try_arrays(*map(self._uncoded, batch.columns))):
            self._count(batch)

    def _uncoded(self, column: Any) -> Any:
        """A column whose codes are its labels, all known, as a plain array."""
        if not isinstance(column, Coded) or len(column.values) > 128:
            return column
        plain = all(type(label) is int and label == i for i, label in enumerate(column.values))
        return column.codes if plain and -1 not in map(self._book.find, column.values) else column

    def _try_admit(self, labels: list[int]) -> bool:
        """Add small integer labels. False if the slow path must run, since it may have to raise."""
        book = self._book
        if book.labels and isinstance(book.labels[0], str):
            return False
        if len(book) + book.find_all(labels)[1] > self._max_classes:
            return False
        for label in labels:
            book.add(label)
        return True

    def _add_plain_rows(self, batch: UpdateInput, start: int) -> int:
        columns: list[Any] = [*batch.columns, batch.t]
        if not self._window._timed or batch.w is not None or batch.weight != 1:
            return 0
        if not all(map(_is_array, columns, ("biu", "biu", "fiM"))) or columns[2].itemsize != 8:
            return 0
        y, p, t = (column[start:] for column in columns)
        if start == 0:  # The first rows usually show all the labels.
            self._try_admit(list(map(int, dict.fromkeys(y[:500].tolist() + p[:500].tolist()))))
        return native.add_timed_pairs(self._store, self._book, y, p, t, self._window._horizon())

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        keys = self._known_keys(chunk.room, *columns)
        chunk.keys = self._any_keys(chunk.admission, columns) if keys is None else keys
        chunk.classes = len(self._book)

    def _known_keys(self, room: Ints | None, y_true: Any, y_pred: Any) -> Ints | None:
        """The cell keys of known labels, in two lists or as arrays of integers below 128."""
        if type(y_true) is type(y_pred) is list and len(self._book):
            (truth, new), (guess, more) = map(self._book.find_all, (y_true, y_pred))
            return None if new or more else truth << HIGH | guess
        if not (type(y_true) is type(y_pred) is np.ndarray and y_true.dtype == y_pred.dtype):
            return None
        if y_true.dtype.kind not in "biu" or not y_true.dtype.isnative:
            return None
        y, p = (packed(column).view(f"u{column.itemsize}") for column in (y_true, y_pred))
        return native.small_keys(self._book, y, p, room)

    def _any_keys(self, admission: Admission, columns: list[Any]) -> Ints:
        truth, guess = map(factorize, columns)
        truth_codes, guess_codes = (
            admission.codes(truth, "y_true"),
            admission.codes(guess, "y_pred"),
        )
        keys = native.pair_keys(truth.codes, truth_codes, guess.codes, guess_codes)
        if keys is None:
            admission.refuse_missing(truth, "y_true")
            admission.refuse_missing(guess, "y_pred")
            raise InputError("A categorical column has a code with no category. Build it again.")
        return keys

    def revert(self, y_true: Label, y_pred: Label, w: float = 1.0, t: Time | None = None) -> None:
        """Undo one `update`, given the same values. Does nothing if the event has expired."""
        self._revert(y_true, y_pred, w, t)

    # Reading.

    @property
    def labels(self) -> list[Label]:
        """The labels in view, sorted."""
        with self._guard:
            return self._margins()[0]

    def _margins(self) -> tuple[list[Label], Ints, Floats]:
        """The labels in view, their codes, and each one's (tp, fp, fn, tn, support).

        Under Decay, multiply the counts by `2 ** store.scale` to get weights at the clock.
        """
        counts, shown = native.margins_of(self._store, len(self._book))
        labels, codes = self._sorted_codes(shown)
        return labels, codes, counts[codes]

    def _positive(self, pos_label: Any, labels: list[Label]) -> Label:
        chosen = self._pos_label if pos_label is None else as_label(pos_label, "pos_label")
        if chosen is not None:
            check_type(chosen, labels, "pos_label")
            return chosen
        if implies_one(labels):
            return 1
        raise InputError(
            f"The labels are {show(labels)}, so none is plainly the positive one. Name it with "
            "pos_label=, or choose average='macro', 'micro', 'weighted' or None."
        )

    def _checked_rate(
        self, rate: native.Rate, average: Any, pos_label: Any, labels: Any, zero_division: Any
    ) -> Any:
        rates.check_choice("average", average, (*_AVERAGES, None))
        with self._guard:
            shown, _, counts = self._margins()
            chosen = None if labels is None else as_labels(labels, shown)
            if average == "binary":
                code = self._book.find(self._positive(pos_label, shown))
                counts, average = np.array([native.counts_of(self._store, code)]), "micro"
            else:
                self._check_unused(pos_label, shown)
                if chosen is not None:
                    every, _ = native.margins_of(self._store, len(self._book) + 1)
                    counts = every[self._book.find_all(chosen)[0]]  # unseen labels get the last row
        return rates.averaged(rate, counts, average, zero_division, empty=not shown)

    def _check_unused(self, pos_label: Any, shown: list[Label]) -> None:
        if pos_label is not None:  # as in scikit-learn, only the binary average has a use for it
            self._positive(pos_label, shown)

    def counts(self, label: Label) -> Counts:
        """`(tp, fp, fn, tn)` of this label against the rest, in weight."""
        label = as_label(label, "label")
        with self._guard:
            check_type(label, self._book.labels, "label")
            counts = native.counts_of(self._store, self._book.find(label))
            factor = 2.0**self._store.scale
        return Counts(*(count * factor for count in counts[:4]))

    def _cells(self, codes: Ints) -> intervals.Cells:
        """The non-zero cells among these label codes. Rows and columns are places in `codes`."""
        records = self._store.cells()
        place = np.full(len(self._book) + 1, -1)
        place[codes] = np.arange(len(codes))
        truth, guess = (place[half(records["key"], shift)] for shift in self._shifts)
        order = np.lexsort((guess, truth))
        order = order[((truth >= 0) & (guess >= 0) & (records["sums"][:, 0] > 0))[order]]
        return intervals.Cells(truth[order], guess[order], *records["sums"][order].T)

    def matrix(self, labels: Iterable[Label] | None = None) -> Floats:
        """The weights, with a row for each true label and a column for each predicted one."""
        with self._guard:
            shown, codes, _ = self._margins()
            if labels is not None:
                codes = self._book.find_all(as_labels(labels, shown))[0]
            cells, factor = self._cells(codes), 2.0**self._store.scale
        matrix = np.zeros((len(codes), len(codes)))
        matrix[cells.truth, cells.guess] = cells.w * factor
        return matrix

    def _agreement(self) -> tuple[float, float, float]:
        """Balanced accuracy, MCC and Cohen's kappa."""
        with self._guard:
            counts, shown = native.margins_of(self._store, len(self._book))
            floor = self._store.floor
        return native.agreement(counts[shown] if floor else counts, floor)

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur in the truth."""
        return self._agreement()[0]

    def mcc(self) -> float:
        """Matthews' correlation coefficient; NaN if truth or prediction is constant."""
        return self._agreement()[1]

    def cohen_kappa(self) -> float:
        """Agreement beyond chance; NaN if chance alone would agree on everything."""
        return self._agreement()[2]

    def interval(
        self,
        metric: str,
        level: float = 0.95,
        *,
        average: str = "binary",
        pos_label: Label | None = None,
    ) -> tuple[float, float]:
        """A confidence interval `(low, high)` that holds the metric's own reading.

        `metric` is "precision", "recall", "f1", "jaccard", "specificity" or "accuracy". The same
        counts always give the same interval; docs/intervals.md has the methods.
        """
        rates.check_choice("metric", metric, (*rates.BY_NAME, "accuracy"))
        rates.check_choice("average", average, _AVERAGES)
        level = intervals.check_level(level)
        with self._guard:
            shown, codes, counts = self._margins()
            cells = self._cells(codes)
        if metric == "accuracy":
            return intervals.for_accuracy(cells, level)
        rate = rates.BY_NAME[metric]
        if average == "binary":
            label = self._positive(pos_label, shown)
            index = shown.index(label) if label in shown else -1
            return intervals.for_class(rate, cells, index, level)
        self._check_unused(pos_label, shown)
        if average == "micro":
            return intervals.for_micro(rate, cells, len(shown), level)
        return intervals.for_mean(rate, cells, counts, average, level)

    # Showing.

    def report(self) -> ConfusionReport:
        """Precision, recall, F1 and support by class: a table that prints, or `.to_dict()`."""
        with self._guard:
            labels, _, counts = self._margins()
            return ConfusionReport(labels, counts, 2.0**self._store.scale, self.accuracy())

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        labels, _, counts = self._margins()
        total = support = self.total
        if positive is not None:
            check_type(positive, labels, "pos_label")
            counts = np.array([native.counts_of(self._store, self._book.find(positive))])
            support = float(counts[0, rates.SUPPORT]) * 2.0**self._store.scale
        average = "macro" if positive is None else "micro"  # which of one row is that row's rate
        return {
            "total": total,
            "support": support,
            "accuracy": self.accuracy(),
            **reports.averaged_rates(counts, average, empty=not labels),
            **dict(
                zip(("balanced_accuracy", "mcc", "cohen_kappa"), self._agreement(), strict=True)
            ),
        }

    def _frame_columns(self) -> dict[str, Any]:
        with self._guard:
            (labels, _, counts), factor = self._margins(), 2.0**self._store.scale
        return reports.class_columns(labels, counts, factor) | reports.count_columns(counts, factor)

    def _notebook_tables(self) -> list[TextTable]:
        tables, labels = super()._notebook_tables(), self.labels
        if 0 < len(labels) <= notebook.MOST_MATRIX_CLASSES:
            tables.append(notebook.matrix_table(labels, self.matrix()))
        return tables

    def _plot_kinds(self) -> tuple[str, ...]:
        return "matrix", "classes"

    def _plot(self, kind: str) -> Any:
        if kind == "classes":
            return plots.classes(self.report().to_dict()["classes"])
        return self.snapshot()._plot_matrix()

    def _plot_matrix(self, note: str = "") -> Any:
        """The heat map of the largest classes. Call it on a copy, since it takes no lock."""
        labels, _, counts = self._margins()
        places = largest(counts[:, rates.SUPPORT] + counts[:, rates.FP], plots.MOST_ROWS)
        shown = [labels[place] for place in places]
        note = note or share_shown(len(shown), len(labels))
        return plots.matrix(shown, self.matrix(shown), counts[places, rates.SUPPORT], note)


native.adopt_method(Confusion, "update")
