"""Scores: how a binary classifier's scores fall, so that any threshold can be tried afterwards."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, Label, Records, native
from streamtally._errors import InputError, show
from streamtally.metrics import curves, rates
from streamtally.tallies import bins
from streamtally.tallies import state as states
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.columns import as_column, factorize, is_column, to_scores
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.display import plots, reports
from streamtally.tallies.display.text_table import WIDE_AUC_BOUNDS, average_text
from streamtally.tallies.labels import as_label, check_type
from streamtally.tallies.revert import Revertible
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.windows import Window
from streamtally.windows.base import whole_number
from streamtally.windows.times import Time, as_float

_THRESHOLD = 0.5  # for probabilities, where a method takes none; real scores have no such default


class Scores(native.ScoreCounter, Revertible):
    """Scores in fixed bins: memory is bounded, merging is exact, and AUC comes with bounds.

    `scale` is "probability", or "real" for logits and margins; it is never guessed. Without
    `pos_label`, the labels must be within {0, 1} or {-1, 1}.

    >>> sc = Scores()
    >>> sc.update_many([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> sc.roc_auc(), sc.at(0.5).recall(), sc.best_threshold(beta=2)
    (0.75, 0.5, 0.35)
    """

    _kind = "scores"
    _second = "y_score"
    _shifts = (HIGH,)  # the true label; the low half is the bin
    _headline = reports.AREAS

    def __init__(
        self,
        window: Window | None = None,
        pos_label: Label | None = None,
        scale: str = "probability",
    ) -> None:
        rates.check_choice("scale", scale, tuple(bins.NAMES))
        self._setup(window, bins.WIDTHS[scale])
        self._scale = scale
        self._pos_label = None if pos_label is None else as_label(pos_label, "pos_label")
        self._positive = 1 if self._pos_label is None else self._pos_label
        self._bins, self._bins32 = bins.finder(scale, 8), bins.finder(scale, 4)

    def _settings(self) -> dict[str, Any]:
        return {"pos_label": self._pos_label, "scale": self._scale}

    def _valid_keys(self, keys: Ints) -> bool:
        known = half(keys, HIGH) < len(self._book)
        return bool((known & (half(keys, LOW) < len(bins.edges(self._scale)))).all())

    def _as_text(self) -> None:
        super()._as_text()
        self._pos_label = self._positive = str(self._positive)

    @property
    def pos_label(self) -> Label | None:
        """The label that high scores stand for, if one was given."""
        return self._pos_label

    @property
    def scale(self) -> str:
        """Either "probability" or "real"."""
        return self._scale

    # Counting.

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        return {"y_true": as_column(y_true, "y_true"), "y_score": _one_column(other)}

    def update_many(self, y_true: Any, y_score: Any, w: Any = None, t: Any = None) -> None:
        """Count a batch as `update` would count its rows in turn: all of them, or none."""
        self._count(UpdateInput(self._window, self._columns(y_true, y_score), w, t))

    def revert(self, y_true: Label, y_score: float, w: float = 1.0, t: Time | None = None) -> None:
        """Undo one `update`, given the same values. Does nothing if the event has expired."""
        self._revert(y_true, y_score, w, t)

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        truth, admission = factorize(columns[0]), chunk.admission
        admission.refuse_missing(truth, "y_true")
        codes = admission.codes(truth, "y_true").take(truth.codes)
        positive = codes == self._book.find(self._positive)
        chunk.keys, chunk.extras = bins.place(
            self._scale, to_scores(columns[1]), codes, positive, admission.where
        )

    def _check_labels(self, found: dict[Label, str]) -> None:
        for label, where in found.items():
            if self._pos_label is not None:
                check_type(label, [self._pos_label], "y_true", f"{where}, unlike pos_label")
        if self._pos_label is None and not self._book.binary:
            odd = [label for label in found if label not in (0, 1)] or list(found)
            raise InputError(
                f"y_true is {show(odd[0])}{found[odd[0]]}, so the labels are not within {{0, 1}} "
                "or {-1, 1}. Name the positive one with pos_label=, or use ClassScores."
            )

    # Reading.

    def _read(self) -> tuple[Records, NDArray[np.bool_]]:
        """The cells in view, and which of them hold positives."""
        with self._guard:
            records = self._unfaded(self._store.cells())
            code = self._book.find(self._positive)
        records = records[records["sums"][:, 0] > 0]
        return records, half(records["key"], HIGH) == code

    def _histogram(self) -> curves.Histogram:
        return bins.histogram(self._scale, *self._read())

    def at(self, threshold: float) -> Confusion:
        """The Confusion (labels 0 and 1, no window) of `score >= threshold`, as it is now.

        It is exact if the threshold is an edge, as every multiple of 0.001 is for probabilities.
        Any other threshold goes to the next edge up.
        """
        first = bins.first_at(self._scale, threshold)
        with self._guard:
            view, positive = self._view(), self._positive
        records = bins.as_pairs(view.main.records, view.labels, positive, first)
        return Confusion()._install(states.State([0, 1], states.unwindowed(records), {}))

    def best_threshold(self, beta: float = 1.0) -> float:
        """The edge with the highest F-beta, the highest of them in a tie; NaN with no positives."""
        return curves.best_threshold(self._histogram(), rates.fbeta(beta))

    def cheapest_threshold(self, fp: float = 1, fn: float = 1) -> float:
        """The edge at which the errors cost least, and the highest of them in a tie.

        `fp` is the cost of a false positive and `fn` that of a miss; weights multiply them. It is
        infinity if flagging nothing is cheapest, and NaN with no events.
        """
        for name, cost in ("fp", fp), ("fn", fn):
            if not isinstance(cost, numbers.Real) or not 0 <= as_float(cost) < math.inf:
                raise InputError(f"{name}={show(cost)} is no cost. Give a number, 0 or more.")
        larger = max(float(fp), float(fn)) or 1.0  # Only their ratio matters.
        return curves.cheapest_threshold(self._histogram(), float(fp) / larger, float(fn) / larger)

    def threshold_for(
        self, *, precision: float | None = None, recall: float | None = None
    ) -> float:
        """The edge that reaches this precision with the most recall, or the other way round.

        NaN if the target is out of reach.
        """
        if (precision is None) == (recall is None):
            raise InputError("Give threshold_for one target: precision=0.9, or recall=0.9.")
        name, target = ("recall", recall) if precision is None else ("precision", precision)
        if not isinstance(target, numbers.Real) or not 0 <= float(target) <= 1:
            raise InputError(f"{name}={show(target)} is out of range. Give a number from 0 to 1.")
        return curves.threshold_for(self._histogram(), name, float(target))

    def roc_auc_bounds(self) -> tuple[float, float]:
        """The exact AUC lies within these bounds. NaN unless both classes are in view."""
        return curves.roc_auc_bounds(self._histogram())

    def roc_auc(self) -> float:
        """The middle of `roc_auc_bounds()`. Warns if they are more than 0.05 apart."""
        return middle(*self.roc_auc_bounds())

    def average_precision(self) -> float:
        """The area under the precision-recall steps, as in scikit-learn; NaN with no positives."""
        return curves.average_precision(self._histogram())

    def roc_curve(self) -> tuple[Floats, Floats, Floats]:
        """`(fpr, tpr, thresholds)`, with thresholds falling from infinity."""
        return curves.roc_curve(self._histogram())

    def pr_curve(self) -> tuple[Floats, Floats, Floats]:
        """`(precision, recall, thresholds)`, with thresholds rising, and (1, 0) added last."""
        return curves.pr_curve(self._histogram())

    def _probabilities(self, wanted: str) -> tuple[Records, NDArray[np.bool_]]:
        """As `_read`, but raises for real-valued scores. `wanted` names the metric that asks."""
        if self._scale != "probability":
            raise InputError(
                f"{wanted} needs probabilities, and this tally has scale='real'. "
                "Count the scores' sigmoid in a tally of its own."
            )
        return self._read()

    def _calibration(self, n_bins: int) -> tuple[Floats, Floats, Floats]:
        records, positive = self._probabilities("Calibration")
        histogram = bins.histogram(self._scale, records, positive)
        groups = whole_number(n_bins, "n_bins", 1000)
        return curves.calibration(histogram, bins.score_sums(records), groups)

    def calibration_curve(self, n_bins: int = 10) -> tuple[Floats, Floats]:
        """`(share of positives, mean score)` in each of `n_bins` equal ranges that has events."""
        return self._calibration(n_bins)[:2]

    def calibration_error(self, n_bins: int = 10) -> float:
        """The weighted mean gap between the two sides of `calibration_curve`."""
        seen, said, w = self._calibration(n_bins)
        return float(np.abs(seen - said) @ w / w.sum()) if len(w) else math.nan

    def _mean(self, column: int, wanted: str) -> float:
        sums = self._probabilities(wanted)[0]["sums"]
        return float(sums[:, column].sum() / sums[:, 0].sum()) if len(sums) else math.nan

    def log_loss(self) -> float:
        """The mean log loss, from the scores themselves, clipped at float64's epsilon."""
        return self._mean(bins.LOG_LOSS, "Log loss")

    def brier(self) -> float:
        """The mean squared error of the scores themselves."""
        return self._mean(bins.BRIER, "The Brier score")

    # Showing.

    def report(self) -> reports.ScoresReport:
        """AUC, losses, and the rates at some thresholds: a table that prints, or `.to_dict()`."""
        with self._guard:
            figures: dict[str, Any] = self.metrics()
            histogram, factor = self._histogram(), 2.0**self._store.scale
        best = curves.best_threshold(histogram, rates.F1)
        thresholds = np.arange(1, 10) / 10
        if self._scale == "real":  # the edges that flag a tenth of the weight, two tenths...
            flagged = np.add(*histogram.flagged())
            places = np.searchsorted(flagged, thresholds * flagged[-1]) if len(flagged) else []
            thresholds = histogram.edges[places]
        if not math.isnan(best):
            thresholds = np.append(thresholds, best)
        thresholds = np.unique(thresholds)
        counts = curves.counts_at(histogram, thresholds)
        columns = {"threshold": thresholds, **reports.averaged_rates(counts, None, empty=False)}
        columns["flagged"] = (counts[:, rates.TP] + counts[:, rates.FP]) * factor
        figures["roc_auc_bounds"] = list(curves.roc_auc_bounds(histogram))
        figures |= {"best_threshold": best, "thresholds": reports.as_rows(columns)}
        return reports.ScoresReport(figures)

    def _positive_among(self, tallies: Iterable[Scores]) -> Label:
        return self._positive

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        histogram = self._histogram()
        figures = {
            "total": self.total,
            "support": float(histogram.positive.sum()) * 2.0**self._store.scale,
            "roc_auc": sum(curves.roc_auc_bounds(histogram)) / 2,
            "average_precision": curves.average_precision(histogram),
        }
        if self._scale != "probability":
            return figures
        counts = curves.counts_at(histogram, np.array([_THRESHOLD]))
        tp, fp, fn, tn, _ = counts[0].tolist()
        return figures | {
            "accuracy": (tp + tn) / (tp + tn + fp + fn) if len(histogram.edges) else math.nan,
            **reports.averaged_rates(counts, "micro", empty=False),
            "log_loss": self.log_loss(),
            "brier": self.brier(),
            "calibration_error": self.calibration_error(),
        }

    def _frame_columns(self) -> dict[str, Any]:
        with self._guard:
            histogram, factor = self._histogram(), 2.0**self._store.scale
        thresholds = histogram.edges[::-1]
        counts = curves.counts_at(histogram, thresholds)
        each = reports.averaged_rates(counts, None, empty=False)
        return {"threshold": thresholds, **each, **reports.count_columns(counts, factor)}

    def _plot_kinds(self) -> tuple[str, ...]:
        return (
            ("roc", "pr", "calibration", "matrix")
            if self._scale == "probability"
            else ("roc", "pr")
        )

    def _plot(self, kind: str) -> Any:
        note = average_text(self._positive)
        if kind == "matrix":
            note = f"{note} Threshold: {_THRESHOLD}. Positives are drawn as 1, negatives as 0."
            return self.at(_THRESHOLD)._plot_matrix(note)
        return plot_curves(kind, {self._positive: self}, note)


def plot_curves(kind: str, by_label: Mapping[Label, Scores], note: str) -> Any:
    """A "roc", "pr" or "calibration" figure with a curve for each label."""
    if kind == "calibration":
        points = {label: scores.calibration_curve() for label, scores in by_label.items()}
        return plots.calibration(points, note)
    histograms = {label: scores._histogram() for label, scores in by_label.items()}
    return (plots.roc if kind == "roc" else plots.precision_recall)(histograms, note)


def _one_column(scores: Any) -> Any:
    """Rows of one score each are a column too."""
    shape = tuple(getattr(scores, "shape", ()))
    if isinstance(scores, list | tuple) and scores and _is_row(scores[0]):
        if all(_is_row(row) and len(row) == 1 for row in scores):
            return as_column([next(iter(row)) for row in scores], "y_score")
        shape = len(scores), len(scores[0])
    if len(shape) == 2 and shape[1] > 1:
        mend = "Count a score for each class with ClassScores."
        if shape[1] == 2:
            mend = "Of predict_proba, pass the positive label's column: [:, 1]."
        raise InputError(f"y_score has the shape {shape}, and must be one column. {mend}")
    return as_column(scores, "y_score")


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or (hasattr(value, "ndim") and is_column(value))


def middle(low: float, high: float) -> float:
    """The midpoint of the bounds of an AUC, with a warning if they are far apart."""
    if high - low > WIDE_AUC_BOUNDS:
        warnings.warn(
            f"ROC AUC is only known to lie between {low:.3f} and {high:.3f}, since many positives "
            "and negatives share a bin. If their scores are tied, this is harmless and the middle "
            "is exact; if they differ only after three digits, spread them out, say as logits.",
            stacklevel=3,
        )
    return (low + high) / 2
