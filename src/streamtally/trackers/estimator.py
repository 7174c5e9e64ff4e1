"""Estimator: how a model is probably doing, before the labels come."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamtally._core import Floats
from streamtally._errors import InputError, importing_for
from streamtally.metrics import estimate, intervals
from streamtally.metrics.estimate import Unlabelled
from streamtally.metrics.rates import Counts
from streamtally.tallies import Scores, bins, read
from streamtally.tallies.state import LOW, half


@dataclass(frozen=True)
class Estimate:
    """Expected, not observed. `bands` has `(low, high)` for "precision", "recall" and "f1"."""

    counts: Counts
    precision: float
    recall: float
    f1: float
    bands: dict[str, tuple[float, float]]


class Estimator:
    """Learns from a labelled `reference` how often each score is truly positive.

    Its estimates follow a shift in the inputs. They cannot see a change in what the inputs mean.

    >>> reference, today = Scores(), Scores()
    >>> reference.update_many([0, 0, 0, 1, 0, 1, 1, 1], [0.2] * 4 + [0.8] * 4)
    >>> today.update_many([0] * 100, [0.8] * 100)  # The labels are not read.
    >>> Estimator(reference).estimate(today).precision
    0.75
    """

    def __init__(self, reference: Scores) -> None:
        if not isinstance(reference, Scores):
            raise InputError(f"The reference must be a Scores, not a {type(reference).__name__}.")
        records, positive = reference._read()
        if positive.all() or not positive.any():
            raise InputError("The reference needs positives and negatives in view. Count more.")
        self._scale, self._pos_label = reference.scale, reference._positive
        w, w2 = records["sums"][:, :2].sum(axis=0)
        histogram = bins.histogram(self._scale, records, positive)
        with importing_for("streamtally.Estimator"):
            self._calibration = estimate.calibrate(histogram, w / w2)

    def estimate(self, scores: Scores, threshold: float = 0.5, level: float = 0.95) -> Estimate:
        """What to expect of predicting `score >= threshold` for the events in view of `scores`.

        Their labels are not read, so count unlabelled events with any one label.
        """
        if not isinstance(scores, Scores):
            raise InputError(f"estimate() takes a Scores, not a {type(scores).__name__}.")
        self._check_scale(scores.scale)
        records = read.in_view(scores).main.records
        place = half(records["key"], LOW)
        flagged = place >= bins.first_at(self._scale, threshold)
        cells = Unlabelled(bins.edges(self._scale)[place], flagged, *records["sums"][:, :2].T)
        return self._of(cells, intervals.check_level(level))

    def _check_scale(self, scale: str) -> None:
        if scale != self._scale:
            raise InputError(
                f"The reference has the scale {self._scale!r}, and these scores {scale!r}. "
                "Count both on the same one."
            )

    def _of(self, cells: Unlabelled, level: float | None, known: Counts | None = None) -> Estimate:
        """With no `level`, no bands are drawn. `known` are labelled events to count in."""
        more: Floats = np.array([[*(known or (0, 0, 0, 0)), 0]], float)
        counts, bands = estimate.expected(self._calibration, cells) + more, {}
        if level is not None:
            bands = estimate.bands(counts, estimate.drawn(self._calibration, cells) + more, level)
        return Estimate(Counts(*counts[0, :4].tolist()), **estimate.figures(counts), bands=bands)


@dataclass(frozen=True)
class Reference:
    """A monitor's labelled scores, which it saves with itself, and what was learnt from them."""

    scores: Scores
    estimator: Estimator
