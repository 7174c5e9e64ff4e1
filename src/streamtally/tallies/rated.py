"""The rates that Confusion and MultiLabel share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from streamtally._core import Label
from streamtally.metrics import rates
from streamtally.metrics.rates import F1, JACCARD, PRECISION, RECALL, SPECIFICITY


class Rated:
    """Each rate takes scikit-learn's arguments, and is NaN where it would be 0/0.

    `average` is "binary" (`pos_label` against the rest), "micro", "macro", "weighted", or None
    for an array in the order of `labels`. In a macro or weighted average an undefined class counts
    as 0. `zero_division` (0, 1 or NaN) puts that value in place of every 0/0.
    """

    if TYPE_CHECKING:

        def _rate(
            self, rate: Any, average: Any, pos_label: Any, labels: Any, zero_division: Any
        ) -> Any: ...

    def precision(
        self,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """tp / (tp + fp): how much of what was flagged was right."""
        return self._rate(PRECISION, average, pos_label, labels, zero_division)

    def recall(
        self,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """tp / (tp + fn): how much of the truth was found."""
        return self._rate(RECALL, average, pos_label, labels, zero_division)

    def f1(
        self,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """2 tp / (2 tp + fp + fn): 0, not undefined, for a model that is always wrong."""
        return self._rate(F1, average, pos_label, labels, zero_division)

    def fbeta(
        self,
        beta: float,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """The F-score that holds recall `beta` times as important as precision."""
        return self._rate(rates.fbeta(beta), average, pos_label, labels, zero_division)

    def jaccard(
        self,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """tp / (tp + fp + fn)."""
        return self._rate(JACCARD, average, pos_label, labels, zero_division)

    def specificity(
        self,
        *,
        average: str | None = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
    ) -> Any:
        """tn / (tn + fp): how much of the rest was left alone."""
        return self._rate(SPECIFICITY, average, pos_label, labels, zero_division)
