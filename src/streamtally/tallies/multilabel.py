"""MultiLabel: events that have several labels each."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, Label, Records, native
from streamtally._errors import InputError, show
from streamtally.metrics import rates
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.coded import Coded
from streamtally.tallies.display import plots, reports
from streamtally.tallies.label_sets import Indicators, as_side, entries, refuse_ragged
from streamtally.tallies.labels import as_label, as_labels
from streamtally.tallies.rated import Rated
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.tallies.tally import Tally
from streamtally.windows import Window

# An event adds to a cell for each label that it mentions, whose low half is 2 * true + predicted.
# It also adds to one cell that holds its own tp, fp and fn, in 21 bits each under the sign bit.
_OFF, _FP, _FN, _TP = range(4)
_BITS = 21
_EVENT = -(2**63)


class MultiLabel(native.SetCounter, Tally, Rated):
    """Counts for each label and for each event, which give scikit-learn's multi-label numbers.

    An event's labels are a set, a `{label: bool}` dict, a list of strings, or a row of zeros and
    ones whose labels are the column numbers. Rates also take `average="samples"`.

    >>> ml = MultiLabel()
    >>> ml.update({"sport", "news"}, {"news"})
    >>> ml.recall(average="micro"), ml.hamming_loss(), ml.exact_match()
    (0.5, 0.5, 0.0)
    """

    _kind = "multilabel"
    _shifts = (HIGH,)
    _headline = reports.RATES

    def __init__(self, window: Window | None = None, max_classes: int = 10_000) -> None:
        self._setup(window, 2, max_classes)

    def _settings(self) -> dict[str, Any]:
        return {"max_classes": self._max_classes}

    def _valid_keys(self, keys: Ints) -> bool:
        keys = keys[keys >= 0]
        return bool(((half(keys, HIGH) < len(self._book)) & (half(keys, LOW) <= _TP)).all())

    def _once_per_event(self, records: Records) -> Records:
        return records[records["key"] < 0]

    # Counting.

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, t: Any = None) -> None:
        """Count two tables of indicators, or two sequences of label sets: all rows, or none."""
        self._count(UpdateInput(self._window, self._columns(y_true, y_pred), w, t))

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        truth, guess = as_side(y_true, "y_true"), as_side(other, "y_pred")
        if isinstance(truth, Indicators) and isinstance(guess, Indicators):
            # A table without names takes the other's.
            if not guess.named and guess.shape[1] == truth.shape[1]:
                guess.labels = truth.labels
            elif not truth.named and guess.shape[1] == truth.shape[1]:
                truth.labels = guess.labels
            if set(truth.labels) != set(guess.labels):
                raise InputError(
                    f"y_true has the columns {show(truth.labels)}, and y_pred has "
                    f"{show(guess.labels)}. Give both a column for every label."
                )
        refuse_ragged(truth, guess)
        return {"y_true": truth, "y_pred": guess}

    def _cells_per_row(self, batch: UpdateInput) -> int:
        truth = batch.columns[0]
        return truth.shape[1] + 1 if isinstance(truth, Indicators) else 4

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        truth, guess = columns
        both = isinstance(truth, Indicators) and isinstance(guess, Indicators)
        if both and truth.labels == guess.labels:
            self._encode_tables(chunk, truth, guess)
        else:
            self._encode_entries(chunk, truth, guess)

    def _encode_tables(self, chunk: Chunk, truth: Indicators, guess: Indicators) -> None:
        admission, width = chunk.admission, len(truth.labels)
        outcomes = 2 * truth.flags("y_true", admission.where).astype(np.int8)
        outcomes += guess.flags("y_pred", admission.where)
        heaviest = np.full(width, 0 if chunk.w is None else chunk.w.argmax())
        names = Coded(np.arange(width, dtype=np.int32), truth.labels)
        keys = np.empty((chunk.count, width + 1), np.int64)
        keys[:, 0] = event_keys(*((outcomes == kind).sum(axis=1) for kind in (_TP, _FP, _FN)))
        keys[:, 1:] = admission.codes(names, "A column's name", heaviest) << HIGH | outcomes
        chunk.keys, chunk.starts = keys.ravel(), np.arange(chunk.count + 1) * (width + 1)

    def _encode_entries(self, chunk: Chunk, truth: Any, guess: Any) -> None:
        admission, mentions = chunk.admission, []
        for side, name, bit in ((truth, "y_true", _FN), (guess, "y_pred", _FP)):
            found = entries(side, name, admission.where)
            codes = admission.codes(found.labels, f"A label of {name}", found.rows)
            mentions.append((found.rows << HIGH | codes.take(found.labels.codes), found.on * bit))
        pairs, places = np.unique(np.concatenate([m[0] for m in mentions]), return_inverse=True)
        outcomes, split = np.zeros(len(pairs), np.int64), len(mentions[0][0])
        outcomes[places[:split]] = mentions[0][1]
        outcomes[places[split:]] |= mentions[1][1]
        row = pairs >> HIGH
        per_row = (np.bincount(row[outcomes == k], minlength=chunk.count) for k in (_TP, _FP, _FN))
        firsts = np.searchsorted(row, np.arange(chunk.count + 1))
        label_keys = half(pairs, LOW) << HIGH | outcomes
        chunk.keys = np.insert(label_keys, firsts[:-1], event_keys(*per_row))
        chunk.starts = firsts + np.arange(chunk.count + 1)

    # Reading.

    @property
    def labels(self) -> list[Label]:
        """The labels in view, sorted: those that an event had, was given, or named as off."""
        return self._read()[0]

    def _read(self) -> tuple[list[Label], Floats, Floats]:
        """The labels in view, and two tables whose rows are (tp, fp, fn, tn, support).

        The first has a row for each label. The second has one for each distinct (tp, fp, fn) that
        a single event had, with the weight of such events as its support.
        """
        with self._guard:
            records = self._unfaded(self._store.cells())
            cells, events = records[records["key"] >= 0], self._once_per_event(records)
            table = np.zeros((len(self._book), 4))
            table[half(cells["key"], HIGH), half(cells["key"], LOW)] = cells["sums"][:, 0]
            labels, codes = self._sorted_codes(table.any(axis=1))
        _, fp, fn, tp = table[codes].T
        w = events["sums"][:, 0]
        tn = np.maximum(w.sum() - tp - fp - fn, 0)
        # If every event had the label or was given it, tn is 0, and any remainder is rounding.
        on = half(cells["key"], LOW) != _OFF
        mentions = np.bincount(half(cells["key"], HIGH), cells["n"] * on, len(table))[codes]
        tn[(mentions == events["n"].sum()) & (tn < 1e-9 * w.sum())] = 0
        by_label = np.column_stack([tp, fp, fn, tn, tp + fn])
        tp, fp, fn = (events["key"] >> shift & 2**_BITS - 1 for shift in (2 * _BITS, _BITS, 0))
        by_event = np.column_stack([tp, fp, fn, np.maximum(len(labels) - tp - fp - fn, 0), w])
        return labels, by_label, by_event

    def _rate(
        self, rate: native.Rate, average: Any, pos_label: Any, labels: Any, zero_division: Any
    ) -> Any:
        shown, counts, by_event = self._read()
        if isinstance(average, str) and average == "binary" and pos_label is not None:
            labels, average = [as_label(pos_label, "pos_label")], "micro"
        rates.check_choice("average", average, ("micro", "macro", "weighted", "samples", None))
        if average == "samples":
            if labels is not None:
                raise InputError("average='samples' is kept over all labels. Leave labels= out.")
            counts, average = by_event, "weighted"
        elif labels is not None:
            unseen = [0, 0, 0, by_event[:, rates.SUPPORT].sum(), 0]
            place = {label: index for index, label in enumerate(shown)}
            chosen = [place.get(label, -1) for label in as_labels(labels, shown)]
            counts = np.vstack([counts, unseen])[chosen]
        return rates.averaged(rate, counts, average, zero_division, empty=len(by_event) == 0)

    def hamming_loss(self) -> float:
        """The share of all (event, label) pairs that are wrong, over the labels in view."""
        labels, counts, by_event = self._read()
        pairs = len(labels) * by_event[:, rates.SUPPORT].sum()
        return float(counts[:, [rates.FP, rates.FN]].sum() / pairs) if pairs > 0 else math.nan

    def exact_match(self) -> float:
        """The share of events whose predicted labels are exactly the true ones."""
        by_event = self._read()[2]
        w, right = by_event[:, rates.SUPPORT], ~by_event[:, [rates.FP, rates.FN]].any(axis=1)
        return float(w[right].sum() / w.sum()) if w.sum() > 0 else math.nan

    # Showing.

    def report(self) -> reports.MultiLabelReport:
        """Precision, recall, F1 and support by label: a table that prints, or `.to_dict()`."""
        with self._guard:
            labels, counts, by_event = self._read()
            factor, figures = 2.0**self._store.scale, self._event_figures()
        empty = len(by_event) == 0
        averages = {
            average: reports.averaged_rates(counts, average, empty=empty)
            for average in ("micro", "macro", "weighted")
        }
        averages["samples"] = reports.averaged_rates(by_event, "weighted", empty=empty)
        classes = reports.as_rows(reports.class_columns(labels, counts, factor))
        return reports.MultiLabelReport({**figures, "classes": classes, **averages})

    def _event_figures(self) -> dict[str, float]:
        return {
            "total": self.total,
            "exact_match": self.exact_match(),
            "hamming_loss": self.hamming_loss(),
        }

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        _, counts, by_event = self._read()
        macro = reports.averaged_rates(counts, "macro", empty=len(by_event) == 0)
        return self._event_figures() | macro

    def _frame_columns(self) -> dict[str, Any]:
        with self._guard:
            (labels, counts, _), factor = self._read(), 2.0**self._store.scale
        return reports.class_columns(labels, counts, factor) | reports.count_columns(counts, factor)

    def _plot_kinds(self) -> tuple[str, ...]:
        return ("classes",)

    def _plot(self, kind: str) -> Any:
        return plots.classes(reports.as_rows(self._frame_columns()))


def event_keys(tp: NDArray[Any], fp: NDArray[Any], fn: NDArray[Any]) -> NDArray[Any]:
    """The key of the cell for events that have these counts of their own."""
    return np.asarray(_EVENT | tp << 2 * _BITS | fp << _BITS | fn)
