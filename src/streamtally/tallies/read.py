"""How the rest of streamtally looks inside a tally. No other package touches a tally's privates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamtally._core import Floats, Label
from streamtally.metrics import curves, intervals, rates
from streamtally.tallies.class_scores import ClassScores
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.grouped import Grouped
from streamtally.tallies.multilabel import MultiLabel
from streamtally.tallies.scores import Scores
from streamtally.tallies.state import Key, State
from streamtally.tallies.tally import Tally


def pattern(tally: Tally) -> Tally:
    """The empty tally that a Grouped was made from; any other tally itself."""
    return tally._pattern if isinstance(tally, Grouped) else tally


def group_columns(tally: Tally) -> tuple[str, ...]:
    return tuple(tally.by) if isinstance(tally, Grouped) else ()


def whole(tally: Tally) -> Any:
    """All groups together, for a Grouped; any other tally itself."""
    return tally._whole()


def known_labels(tally: Tally) -> list[Label]:
    """Every label that has a code, in view or not, in the order of the codes."""
    with tally._guard:
        return tally._book.labels[:]


def clock(tally: Tally) -> int:
    """The time, in nanoseconds, at which a time window ends."""
    return tally._store.clock


def set_clock(tally: Tally, nanos: int) -> None:
    """Moves a time window forward to another tally's `clock`. Other windows are left alone."""
    if tally._window._timed:
        with tally._guard:
            tally._store.advance(nanos)


def events_in_view(tally: Tally) -> int:
    return tally._events()


def cell_count(tally: Tally) -> int:
    """How many cells the tally holds, over all its groups and periods."""
    with tally._guard:
        return sum(store.size() for store in tally._stores())


def heaviest_cell(tally: Tally) -> float:
    with tally._guard:
        return max(float(store.dump()["sums"][:, 0].max(initial=0)) for store in tally._stores())


def in_view(tally: Tally) -> State:
    """The labels and the cells in view, of the whole or of each group."""
    return tally._view()


def kept(tally: Tally) -> State:
    """The labels and all cells, each with the number of its period for a tag."""
    with tally._guard:
        return tally._export()


def class_counts(tally: Confusion | MultiLabel) -> tuple[list[Label], Floats]:
    """The labels in view, sorted, and a row of (tp, fp, fn, tn) in weight for each."""
    with tally._guard:
        if isinstance(tally, MultiLabel):
            labels, counts, _ = tally._read()
        else:
            labels, _, counts = tally._margins()
        return labels, counts[:, : rates.SUPPORT] * 2.0**tally._store.scale


def class_rates(
    tally: Confusion | MultiLabel, names: Iterable[str]
) -> tuple[list[Label], list[Floats], Floats]:
    """The labels in view, each of these rates for every label, and the `supports`."""
    if isinstance(tally, MultiLabel):
        return tally.labels, [getattr(tally, name)(average=None) for name in names], supports(tally)
    with tally._guard:
        (labels, _, counts), factor = tally._margins(), 2.0**tally._store.scale
    each = [rates.BY_NAME[name].over(counts, None, np.nan) for name in names]
    return labels, each, counts[:, rates.SUPPORT] * factor


def supports(tally: Confusion | MultiLabel | ClassScores) -> Floats:
    """The weight whose truth is each label, in the order of the tally's `labels`."""
    with tally._guard:
        if isinstance(tally, ClassScores):
            weights = np.nan_to_num(tally._averaged(lambda bins: bins.positive.sum(), None))
        else:
            counts = tally._read()[1] if isinstance(tally, MultiLabel) else tally._margins()[2]
            weights = counts[:, rates.SUPPORT]
        return np.asarray(weights * 2.0**tally._store.scale)


def auc_bounds(scores: ClassScores, average: str | None) -> Floats:
    """(low, high) of the averaged ROC AUC; with no average, such a row for each label."""
    return np.asarray(scores._averaged(curves.roc_auc_bounds, average))


def pairs(confusion: Confusion) -> intervals.Cells:
    """The matrix's cells that are not 0, with each label given by its place in `labels`."""
    with confusion._guard:
        return confusion._cells(confusion._margins()[1])


def histogram(scores: Scores) -> curves.Histogram:
    return scores._histogram()


def group_keys(tally: Tally) -> list[Key]:
    """The key of every group that is kept, in view or not."""
    with tally._guard:
        return list(tally._groups)


def class_limit(tally: Tally) -> int:
    return tally._max_classes


def class_intervals(
    confusion: Confusion, label: Label, names: Iterable[str]
) -> list[tuple[float, float]]:
    """`interval` of one class's precision, recall or F1, for each name, from one read."""
    with confusion._guard:
        shown, codes, _ = confusion._margins()
        cells = confusion._cells(codes)
    label = confusion._positive(label, shown)
    index = shown.index(label) if label in shown else -1
    return intervals.for_each_rate(map(rates.BY_NAME.__getitem__, names), cells, index, 0.95)
