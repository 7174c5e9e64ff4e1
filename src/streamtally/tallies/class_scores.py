"""ClassScores: a multi-class model's scores, each class against the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, Label, Records, native
from streamtally._errors import InputError, show
from streamtally.metrics import curves, rates
from streamtally.tallies import bins
from streamtally.tallies import state as states
from streamtally.tallies.accumulator import MOST_CLASSES
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.columns import as_column, factorize, is_column, is_from, to_scores
from streamtally.tallies.display import plots, reports
from streamtally.tallies.display.text_table import largest, share_shown
from streamtally.tallies.labels import as_label, as_labels
from streamtally.tallies.scores import Scores, middle, plot_curves
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.tallies.tables import as_table, column_names, dense, unwrapped
from streamtally.tallies.tally import Tally
from streamtally.windows import Window


class ClassScores(native.ClassScoreCounter, Tally):
    """A `Scores` for each of `labels`, counted together.

    `y_score` has a column for each label, in the order given. A `{label: score}` dict, or a
    dataframe (or a row of one) whose columns are named after the labels, goes by name.
    A probability that a dict leaves out is 0.

    >>> cs = ClassScores(["cat", "dog"])
    >>> cs.update_many(["cat", "dog"], [[0.8, 0.2], [0.4, 0.6]])
    >>> cs.roc_auc(), cs["dog"].at(0.5).recall()
    (1.0, 1.0)
    """

    _kind = "class_scores"
    _second = "y_score"
    _shifts = ()  # the labels are fixed; a key's high half is twice the column, plus 1 if true
    _headline = reports.AREAS

    def __init__(
        self, labels: Iterable[Label], window: Window | None = None, scale: str = "probability"
    ) -> None:
        rates.check_choice("scale", scale, tuple(bins.NAMES))
        chosen = as_labels(labels, [])
        if not 2 <= len(chosen) <= MOST_CLASSES:
            raise InputError(
                f"ClassScores needs 2 to {MOST_CLASSES:,} labels, and has {len(chosen):,}. "
                "For one class against the rest, use Scores."
            )
        self._setup(window, bins.WIDTHS[scale], len(chosen))
        self._scale = scale
        self._bins, self._bins32 = bins.finder(scale, 8), bins.finder(scale, 4)
        self._book.reset(chosen)

    def _settings(self) -> dict[str, Any]:
        return {"labels": self.labels, "scale": self._scale}

    def _valid_keys(self, keys: Ints) -> bool:
        known = half(keys, HIGH) < 2 * len(self._book)
        return bool((known & (half(keys, LOW) < len(bins.edges(self._scale)))).all())

    def _cells_per_row(self, batch: UpdateInput) -> int:
        return len(self._book)

    def _once_per_event(self, records: Records) -> Records:
        return records[half(records["key"], HIGH) < 2]

    @property
    def labels(self) -> list[Label]:
        """The labels, in the order of the score columns."""
        with self._guard:
            return self._book.labels[:]

    @property
    def scale(self) -> str:
        """Either "probability" or "real"."""
        return self._scale

    # Counting.

    def update_many(self, y_true: Any, y_score: Any, w: Any = None, t: Any = None) -> None:
        """Count a batch as `update` would count its rows in turn: all of them, or none."""
        self._count(UpdateInput(self._window, self._columns(y_true, y_score), w, t))

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        other = unwrapped(other)
        table, order = as_table(other, "y_score"), self._order(column_names(other))
        if order is not None:
            table = table[:, order]
        return {"y_true": as_column(y_true, "y_true"), "y_score": table}

    def _order(self, names: list[Any] | None) -> list[int] | None:
        """Where each label's score is among columns of these names; None to go by position."""
        labels = self.labels
        if names is None or len(names) != len(labels):
            return None
        spelling = [str(label) for label in labels]
        for wanted in (labels, spelling):
            place = {name: index for index, name in enumerate(names)}  # True and 1.0 find 1
            order = [place.get(label, -1) for label in wanted]
            if -1 not in order:
                return None if order == sorted(order) else order
        # Only text names can tell more: numbers may just be a dataframe's default names.
        texts = [name if isinstance(name, str) else "" for name in names]
        if found := _by_varying_part(texts, spelling):
            return None if found == sorted(found) else found
        words = {_words(label) for label in spelling if isinstance(labels[0], str)} - {"  "}
        for name, label in zip(texts, spelling, strict=True):
            own = _words(name)
            misplaced = _words(label) not in own and any(word in own for word in words)
            if misplaced or (name not in (label, "") and name in spelling):
                raise InputError(
                    f"y_score has the columns {show(names)}, which only partly match the labels "
                    f"{show(labels)}. Name each column after its label, or pass an array."
                )
        return None

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        truth, admission, classes = factorize(columns[0]), chunk.admission, len(self._book)
        admission.refuse_missing(truth, "y_true")
        codes = self._book.find_all(truth.values)[0]
        for row in np.sort(np.unique(truth.codes, return_index=True)[1]).tolist():
            index = truth.codes[row]
            if codes[index] < 0:
                codes[index] = self._column_of(truth.values[index], "y_true", admission.where(row))
        positive = (codes.take(truth.codes)[:, None] == np.arange(classes)).ravel()
        high = np.tile(2 * np.arange(classes), chunk.count) + positive
        scores = self._scores(columns[1], admission.where)
        chunk.starts = np.arange(chunk.count + 1) * classes
        chunk.keys, chunk.extras = bins.place(
            self._scale, scores, high, positive, lambda at: admission.where(at // classes)
        )

    def _column_of(self, value: Any, name: str, where: str = "") -> int:
        code = self._book.find(as_label(value, name, where))
        if code < 0:
            raise InputError(
                f"{name} is {show(value)}{where}, which is not among the labels "
                f"{show(self._book.labels)}. Give ClassScores every label when it is made."
            )
        return code

    def _scores(self, table: Any, where: Callable[[int], str]) -> NDArray[Any]:
        """The scores as one flat array: row after row, each in the order of the labels."""
        classes = len(self._book)
        if isinstance(table, list):
            lines = [self._line(line, where(row)) for row, line in enumerate(table)]
            return to_scores([score for line in lines for score in line])
        if table.shape[1] != classes:
            raise InputError(
                f"y_score has {table.shape[1]} columns for {classes} labels. Give one for each."
            )
        return dense(table).ravel()

    def _line(self, line: Any, where: str) -> Any:
        """One event's scores, in the order of the labels."""
        classes = len(self._book)
        if isinstance(line, Mapping):
            scores = [0.0 if self._scale == "probability" else None] * classes
            for label, score in line.items():
                scores[self._column_of(label, "A key of y_score", where)] = score
            return scores
        order = self._order(list(line.index)) if is_from(line, "pandas", "Series") else None
        if is_column(line) and len(line := as_column(line, "y_score")) == classes:
            return to_scores(line) if order is None else to_scores(line)[order]
        raise InputError(
            f"y_score is {show(line)}{where}, not {classes} scores. Give one for each label."
        )

    # Reading.

    def __getitem__(self, label: Label) -> Scores:
        """The `Scores` (labels 0 and 1, no window) of this class against the rest, as it is now."""
        with self._guard:
            column = self._book.find(as_label(label, "label"))
            if column < 0:
                raise KeyError(label)
            records = self._view().main.records
        records = records[half(records["key"], HIGH) >> 1 == column]
        records["key"] -= 2 * column << HIGH
        state = states.State([0, 1], states.unwindowed(records), {})
        return Scores(scale=self._scale)._install(state)

    def __contains__(self, label: object) -> bool:
        return label in self.labels

    __iter__ = None  # or Python would iterate by asking for the labels 0, 1, 2...

    def _histograms(self, pooled: bool) -> tuple[list[curves.Histogram], Floats, float]:
        """Each class's histogram (or one of all), its support, and the least support that counts.

        Under Decay, a class with less support than that has faded, and its metrics are undefined.
        """
        with self._guard:
            records, classes = self._store.cells(), len(self._book)
            least = self._store.floor * self._weight(records)
        cuts = np.searchsorted(records["key"], np.arange(1, classes) << HIGH + 1)
        histograms = [
            bins.histogram(self._scale, part, half(part["key"], HIGH) & 1 == 1)
            for part in ([records] if pooled else np.split(records, cuts))
        ]
        return histograms, np.array([histogram.positive.sum() for histogram in histograms]), least

    def _averaged(self, metric: Callable[[curves.Histogram], Any], average: str | None) -> Any:
        rates.check_choice("average", average, ("macro", "weighted", "micro", None))
        histograms, support, least = self._histograms(pooled=average == "micro")
        values = np.array([metric(histogram) for histogram in histograms])
        values[support < least] = math.nan
        return values if average is None else _mean_of_defined(values, support, average)

    def roc_auc(self, average: str | None = "macro") -> Any:
        """ROC AUC: "macro", "weighted", "micro", or None for each label's.

        An average leaves out the classes for which it is undefined.
        """
        bounds = self._averaged(curves.roc_auc_bounds, average)
        if average is None:
            return np.array([middle(low, high) for low, high in bounds])
        return middle(*bounds.tolist())

    def average_precision(self, average: str | None = "macro") -> Any:
        """Average precision, averaged as `roc_auc` is."""
        result = self._averaged(curves.average_precision, average)
        return result if average is None else float(result)

    # Showing.

    def _areas(self) -> tuple[dict[str, Floats], Floats]:
        """Each class's ROC AUC and average precision, and its support before decay is applied."""
        histograms, support, least = self._histograms(pooled=False)
        areas = {
            "roc_auc": np.array([sum(curves.roc_auc_bounds(each)) / 2 for each in histograms]),
            "average_precision": np.array([curves.average_precision(each) for each in histograms]),
        }
        for values in areas.values():
            values[support < least] = math.nan
        return areas, support

    def report(self) -> reports.ClassScoresReport:
        """AUC, average precision and support by class: a table that prints, or `.to_dict()`."""
        with self._guard:
            areas, support = self._areas()
            columns = {"label": self.labels, **areas, "support": support * 2.0**self._store.scale}
            figures = {"total": self.total, "classes": reports.as_rows(columns)}
        for average in ("macro", "weighted"):
            figures[average] = _mean_areas(areas, support, average)
        return reports.ClassScoresReport(figures)

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        return {"total": self.total, **_mean_areas(*self._areas(), "macro")}

    def _frame_columns(self) -> dict[str, Any]:
        with self._guard:
            areas, support = self._areas()
            return {"label": self.labels, **areas, "support": support * 2.0**self._store.scale}

    def _plot_kinds(self) -> tuple[str, ...]:
        return ("roc", "pr", "calibration") if self._scale == "probability" else ("roc", "pr")

    def _plot(self, kind: str) -> Any:
        with self._guard:
            labels, (histograms, support, least) = self.labels, self._histograms(pooled=False)
            areas = [sum(curves.roc_auc_bounds(each)) for each in histograms]
            places = largest(support, plots.MOST_CURVES, areas)
            places = [at for at in places if support[at] >= least]
            by_label = {labels[at]: self[labels[at]] for at in places}
        shown = share_shown(len(places), len(labels), by_quality=True)
        return plot_curves(kind, by_label, f"Each class against the rest. {shown}".strip())


def _words(name: str) -> str:
    """In lower case, with one space round each word."""
    return " " + " ".join(re.findall(r"[^\W_]+", name.casefold())) + " "


def _by_varying_part(names: list[str], labels: list[str]) -> list[int] | None:
    """Each label's column, if the names are the labels with the same text round each."""
    place = {name.casefold(): index for index, name in enumerate(names)}
    first, labels = names[0].casefold(), [label.casefold() for label in labels]
    for label in (label for label in labels if label and label in first):
        for before, _, after in first.partition(label), first.rpartition(label):
            order = [place.get(before + each + after, -1) for each in labels]
            if -1 not in order and len(set(order)) == len(order):
                return order
    return None


def _mean_of_defined(values: Floats, support: Floats, average: str) -> Any:
    """The average over the classes (rows of `values`) that are not NaN; NaN if all are."""
    defined = ~np.isnan(values.reshape(len(values), -1)[:, 0])
    if not defined.any():
        return values[0]
    weights = support[defined] if average == "weighted" else None
    return np.average(values[defined], axis=0, weights=weights)


def _mean_areas(areas: dict[str, Floats], support: Floats, average: str) -> dict[str, float]:
    return {name: float(_mean_of_defined(each, support, average)) for name, each in areas.items()}
