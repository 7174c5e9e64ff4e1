"""river's classification metrics, under its names and arguments, counted by streamtally.

They go wherever river takes a metric, and keep its conventions: `get()` is 0.0 when undefined,
and `+` makes a list of metrics. They add `update_many`, `merge` and `window=`.

>>> from streamtally import Last
>>> metric = F1(pos_val="fraud", window=Last(1000))
>>> metric.update_many(["fraud", "fine", "fraud"], ["fraud", "fine", "fine"])
>>> metric
F1: 66.67%
"""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from river import base as _estimators
from river.metrics import base as _metrics

from streamtally._core import Label, native
from streamtally._errors import InputError, MergeError, show
from streamtally.metrics import rates
from streamtally.tallies import Confusion, Scores, Tally
from streamtally.tallies.labels import LOWEST
from streamtally.tallies.tables import column_names
from streamtally.windows import Window
from streamtally.windows.times import Time

__all__ = [
    "F1",
    "MCC",
    "ROCAUC",
    "Accuracy",
    "BalancedAccuracy",
    "CohenKappa",
    "FBeta",
    "Jaccard",
    "MacroF1",
    "MacroFBeta",
    "MacroJaccard",
    "MacroPrecision",
    "MacroRecall",
    "MicroF1",
    "MicroFBeta",
    "MicroJaccard",
    "MicroPrecision",
    "MicroRecall",
    "Precision",
    "Recall",
    "WeightedF1",
    "WeightedFBeta",
    "WeightedJaccard",
    "WeightedPrecision",
    "WeightedRecall",
]


class _Counted(_metrics.ClassificationMetric):
    _tally: Any

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, t: Time | None = None) -> None:
        self._tally.update(y_true, self._prediction(y_true, y_pred), w, t)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0, t: Time | None = None) -> None:
        self._tally.revert(y_true, self._prediction(y_true, y_pred), w, t)

    def _prediction(self, y_true: Any, y_pred: Any) -> Any:
        raise NotImplementedError

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, t: Any = None) -> None:
        """Count a batch: all of its rows, or none."""
        if isinstance(y_pred, list) and not {dict, type(None)}.isdisjoint(map(type, y_pred)):
            y_true = list(y_true)
            y_pred = [*map(self._prediction, y_true, y_pred), *y_pred[len(y_true) :]]
        self._tally.update_many(y_true, y_pred, w, t)

    def merge(self, other: Self) -> Self:
        """Add the counts of a metric of the same kind into this one, which is returned."""
        if type(other) is not type(self):
            raise MergeError(
                f"Cannot merge: {type(self).__name__} against {type(other).__module__}."
                f"{type(other).__name__}. Merge metrics of one class."
            )
        for name in ("pos_val", "beta"):
            ours, theirs = getattr(self, name, None), getattr(other, name, None)
            if ours != theirs:
                raise MergeError(
                    f"Cannot merge: {name}={show(ours)} against {name}={show(theirs)}. "
                    f"Give both the same {name}."
                )
        self._tally.merge(other._tally)
        return self

    @property
    def window(self) -> Window | None:
        tally: Tally = self._tally
        return tally.window


class _FromConfusion(_Counted):
    _rate: native.Rate
    _average: ClassVar[str]
    pos_val: Any = None

    def __init__(self, cm: Confusion | None = None, *, window: Window | None = None) -> None:
        if cm is not None and not isinstance(cm, Confusion):
            raise InputError(f"cm must be a streamtally.Confusion, not {type(cm).__name__}.")
        if cm is not None and window is not None and window != cm.window:
            raise InputError("A shared cm brings its own window. Give window= to the Confusion.")
        self._tally = Confusion(window) if cm is None else cm

    @property
    def cm(self) -> Confusion:
        """The tally, which metrics can share: update one of them, and read them all."""
        tally: Confusion = self._tally
        return tally

    def _get_params(self) -> dict[str, Any]:
        # river clones from the parameters, and a clone must start empty.
        return super()._get_params() | {"cm": None}

    def _prediction(self, y_true: Any, y_pred: Any) -> Any:
        if y_pred is not None:
            return y_pred
        # A model that has learnt nothing predicts None, which river counts as a class.
        return "\0no prediction" if isinstance(y_true, str) else LOWEST

    def get(self) -> float:
        return _or_zero(self._tally._rate(self._rate, self._average, self.pos_val, None, None))


def _or_zero(value: float) -> float:
    return value if value == value else 0.0


class _Binary(_FromConfusion, _metrics.BinaryMetric):
    _average = "binary"

    def __init__(
        self, cm: Confusion | None = None, pos_val: Label = True, *, window: Window | None = None
    ) -> None:
        _FromConfusion.__init__(self, cm, window=window)
        self.pos_val = pos_val


class _MultiClass(_FromConfusion, _metrics.MultiClassMetric):
    pass


class _MultiClassBeta(_MultiClass):
    def __init__(
        self, beta: float, cm: Confusion | None = None, *, window: Window | None = None
    ) -> None:
        super().__init__(cm, window=window)
        self.beta, self._rate = beta, rates.fbeta(beta)


class _MultiClassF1(_MultiClassBeta):
    def __init__(self, cm: Confusion | None = None, *, window: Window | None = None) -> None:
        super().__init__(1.0, cm, window=window)


class FBeta(_Binary):
    """F-beta of `pos_val` against the rest."""

    def __init__(
        self,
        beta: float,
        cm: Confusion | None = None,
        pos_val: Label = True,
        *,
        window: Window | None = None,
    ) -> None:
        super().__init__(cm, pos_val, window=window)
        self.beta, self._rate = beta, rates.fbeta(beta)


class F1(FBeta):
    """F1 of `pos_val` against the rest."""

    def __init__(
        self, cm: Confusion | None = None, pos_val: Label = True, *, window: Window | None = None
    ) -> None:
        super().__init__(1.0, cm, pos_val, window=window)


class Accuracy(_MultiClass):
    """The share of predictions that are right."""

    def get(self) -> float:
        return _or_zero(self._tally.accuracy())


class BalancedAccuracy(_MultiClass):
    """The mean recall of the classes that occur in the truth."""

    def get(self) -> float:
        return _or_zero(self._tally.balanced_accuracy())


class CohenKappa(_MultiClass):
    """Agreement beyond chance."""

    def get(self) -> float:
        return _or_zero(self._tally.cohen_kappa())


class MCC(_Binary):
    """Matthews' correlation of `pos_val` against the rest. `cm.mcc()` is the multi-class one."""

    _fmt = ""

    def get(self) -> float:
        tp, fp, fn, tn = self.cm.counts(self.pos_val)
        both = np.array([[tp, fp, fn, tn, tp + fn], [tn, fn, fp, tp, tn + fp]])
        return _or_zero(native.agreement(both, 0)[1])


class ROCAUC(_Counted, _metrics.BinaryMetric):
    """ROC AUC from the fine bins of `Scores`, so `n_thresholds` is accepted and not used.

    Use `scale="real"` for scores that are not probabilities, as some anomaly detectors give.
    """

    def __init__(
        self,
        n_thresholds: int = 10,
        pos_val: Label = True,
        *,
        window: Window | None = None,
        scale: str = "probability",
    ) -> None:
        self.n_thresholds, self.pos_val, self.scale = n_thresholds, pos_val, scale
        self._tally = Scores(window, pos_val, scale)

    @property
    def scores(self) -> Scores:
        """The tally, for `roc_auc_bounds()`, curves and thresholds."""
        tally: Scores = self._tally
        return tally

    @property
    def requires_labels(self) -> bool:
        return False

    def works_with(self, model: Any) -> bool:
        detectors = (_estimators.AnomalyDetector, _estimators.AnomalyFilter)
        return super().works_with(model) or isinstance(model, detectors)

    def _prediction(self, y_true: Any, y_pred: Any) -> Any:
        return y_pred.get(self.pos_val, 0.0) if isinstance(y_pred, dict) else y_pred

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None, t: Any = None) -> None:
        """Count a batch. `y_pred` may be the dataframe that `predict_proba_many` gives."""
        if (columns := column_names(y_pred)) is not None:
            names = [name for name in columns if name in (self.pos_val, str(self.pos_val))]
            if names:
                y_pred = y_pred[names[0]]
            elif all(isinstance(name, bool) for name in columns):
                y_pred = np.zeros(len(y_pred))  # the model has not met the positive class yet
            else:
                raise InputError(
                    f"y_pred has the columns {show(columns)}, and none for pos_val="
                    f"{show(self.pos_val)}. Pass the column that holds its scores."
                )
        super().update_many(y_true, y_pred, w, t)

    def get(self) -> float:
        # No warning as from `roc_auc()`: an online model's first scores are always tied.
        return _or_zero(sum(self.scores.roc_auc_bounds()) / 2)


class Precision(_Binary):
    """The precision of `pos_val` against the rest."""

    _rate = rates.PRECISION


class Recall(_Binary):
    """The recall of `pos_val` against the rest."""

    _rate = rates.RECALL


class Jaccard(_Binary):
    """The Jaccard index of `pos_val` against the rest."""

    _rate = rates.JACCARD


class MacroPrecision(_MultiClass):
    """The mean precision of the classes."""

    _rate, _average = rates.PRECISION, "macro"


class MacroRecall(_MultiClass):
    """The mean recall of the classes."""

    _rate, _average = rates.RECALL, "macro"


class MacroJaccard(_MultiClass):
    """The mean Jaccard index of the classes."""

    _rate, _average = rates.JACCARD, "macro"


class MacroFBeta(_MultiClassBeta):
    """The mean F-beta of the classes."""

    _average = "macro"


class MacroF1(_MultiClassF1, MacroFBeta):
    """The mean F1 of the classes."""


class MicroPrecision(_MultiClass):
    """The precision of all classes' counts together."""

    _rate, _average = rates.PRECISION, "micro"


class MicroRecall(_MultiClass):
    """The recall of all classes' counts together."""

    _rate, _average = rates.RECALL, "micro"


class MicroJaccard(_MultiClass):
    """The Jaccard index of all classes' counts together."""

    _rate, _average = rates.JACCARD, "micro"


class MicroFBeta(_MultiClassBeta):
    """The F-beta of all classes' counts together."""

    _average = "micro"


class MicroF1(_MultiClassF1, MicroFBeta):
    """The F1 of all classes' counts together."""


class WeightedPrecision(_MultiClass):
    """The mean precision of the classes, weighted by support."""

    _rate, _average = rates.PRECISION, "weighted"


class WeightedRecall(_MultiClass):
    """The mean recall of the classes, weighted by support."""

    _rate, _average = rates.RECALL, "weighted"


class WeightedJaccard(_MultiClass):
    """The mean Jaccard index of the classes, weighted by support."""

    _rate, _average = rates.JACCARD, "weighted"


class WeightedFBeta(_MultiClassBeta):
    """The mean F-beta of the classes, weighted by support."""

    _average = "weighted"


class WeightedF1(_MultiClassF1, WeightedFBeta):
    """The mean F1 of the classes, weighted by support."""
