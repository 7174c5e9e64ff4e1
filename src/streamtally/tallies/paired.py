"""Paired: two models' predictions of the same events."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamtally._core import Ints, Label, Records
from streamtally._errors import InputError, show
from streamtally.metrics import intervals, paired, rates
from streamtally.metrics.paired import METRICS, Difference, Verdict
from streamtally.tallies import state as states
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.columns import as_column, factorize
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.display import plots, reports
from streamtally.tallies.labels import check_type
from streamtally.tallies.predicted import PredictedLabels
from streamtally.tallies.state import HIGH, THIRDS, codes_in, has_labels
from streamtally.tallies.tally import Tally
from streamtally.windows.times import Time

_COLUMNS = ("y_true", "y_champion", "y_challenger")


class Paired(PredictedLabels):
    """Tells whether a challenger beats the champion, however often you look.

    >>> ab = Paired()
    >>> ab.update_many([1] * 100, [1] * 50 + [0] * 50, [1] * 90 + [0] * 10)
    >>> ab.champion.recall(), ab.challenger.recall(), ab.verdict("recall")
    (0.5, 0.9, 'better')
    """

    _kind = "paired"
    _shifts = THIRDS  # the truth, the champion's prediction, the challenger's
    _headline = ("f1_diff", "f1_diff_low", "f1_diff_high")

    def _valid_keys(self, keys: Ints) -> bool:
        known = (codes < len(self._book) for codes in codes_in(keys, THIRDS))
        return bool((keys >= 0).all()) and all(each.all() for each in known)

    # Counting.

    def update(
        self,
        y_true: Label,
        y_champion: Label,
        y_challenger: Label,
        w: float = 1.0,
        t: Time | None = None,
    ) -> None:
        """Count one event that both models have predicted."""
        columns = self._columns([y_true], ([y_champion], [y_challenger]))
        self._count(UpdateInput(self._window, columns, w, t, single=True))

    def update_many(
        self, y_true: Any, y_champion: Any, y_challenger: Any, w: Any = None, t: Any = None
    ) -> None:
        """Count a batch: all rows, or none."""
        columns = self._columns(y_true, (y_champion, y_challenger))
        self._count(UpdateInput(self._window, columns, w, t))

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        given = zip(_COLUMNS, (y_true, *other), strict=True)
        return {name: as_column(column, name) for name, column in given}

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        keys = np.zeros(chunk.count, np.int64)
        for name, shift, column in zip(_COLUMNS, THIRDS, map(factorize, columns), strict=True):
            chunk.admission.refuse_missing(column, name)
            if column.codes.max() >= len(column.values):
                raise InputError(f"{name} has a code with no category. Build the column again.")
            keys |= (chunk.admission.codes(column, name) << shift)[column.codes]
        chunk.keys = keys

    # Reading.

    @property
    def labels(self) -> list[Label]:
        """The labels in view, sorted."""
        return sorted(self._view().labels)

    @property
    def champion(self) -> Confusion:
        """A copy of the champion's counts, window and all."""
        return self._side(1)

    @property
    def challenger(self) -> Confusion:
        """A copy of the challenger's counts, window and all."""
        return self._side(2)

    def _side(self, side: int) -> Confusion:
        def as_pairs(records: Records) -> Records:
            records, keys = records.copy(), records["key"]
            codes = codes_in(keys, THIRDS)
            records["key"] = np.where(has_labels(keys), codes[0] << HIGH | codes[side], keys)
            return records

        with self._guard:
            state = self._export().with_records(as_pairs)
        one = Confusion(self._window, self._pos_label, self._max_classes)
        return one._install(states.compacted(state, one._shifts))

    @property
    def disagreements(self) -> int:
        """On how many of the events in view the two predictions differ."""
        records = self._view().main.records
        _, one, other = codes_in(records["key"], THIRDS)
        return int(records["n"][one != other].sum())

    def difference(
        self, metric: str = "f1", level: float = 0.95, *, average: str = "binary"
    ) -> Difference:
        """`(diff, low, high)` of the challenger less the champion.

        With no window, the interval holds at every look at once. Its ends are NaN until the models
        disagree on 30 events that matter to the metric. `metric` is "precision", "recall", "f1"
        or "accuracy", and `average` is "binary" or "macro".
        """
        rates.check_choice("metric", metric, METRICS)
        rates.check_choice("average", average, ("binary", "macro"))
        level = intervals.check_level(level)
        with self._guard:
            positive = self._positive_among([self]) if average == "binary" else None
            if positive is None and average == "binary" and metric != "accuracy" and self.labels:
                raise InputError(
                    f"The labels are {show(self.labels)}, so none is plainly the positive one. "
                    "Name it with Paired(pos_label=), or choose average='macro'."
                )
            return self._compared([metric], positive, level)[metric][2]

    def verdict(
        self,
        metric: str = "f1",
        margin: float = 0.0,
        *,
        level: float = 0.95,
        average: str = "binary",
    ) -> Verdict:
        """What the interval of `difference` says of the challenger.

        "equivalent" if it lies within `margin` of 0; else "better" or "worse" if it excludes 0;
        else "undecided".
        """
        given: Any = margin
        if not (isinstance(given, numbers.Real) and 0 <= margin <= 1):
            raise InputError(f"margin={show(margin)} is out of range. Give 0 to 1, such as 0.01.")
        return paired.verdict(self.difference(metric, level, average=average), margin)

    def _compared(
        self, metrics: Iterable[str], positive: Label | None, level: float = 0.95
    ) -> dict[str, tuple[float, float, Difference]]:
        labels, (records, *_), _ = self._view()
        records = records[records["sums"][:, 0] > 0]
        truth, one, other = codes_in(records["key"], THIRDS)
        cells = paired.Triples(truth, one, other, records["sums"][:, 0], records["sums"][:, 1])
        code = None
        if positive is not None:
            check_type(positive, labels, "pos_label")
            code = [*labels, positive].index(positive)
        return {metric: paired.compare(cells, metric, code, level) for metric in metrics}

    # Showing.

    def report(self) -> reports.PairedReport:
        """Both models' figures and their differences: a table that prints, or `.to_dict()`."""
        with self._guard:
            positive = self._positive_among([self])
            whole = {"total": self.total, "disagreements": self.disagreements}
            compared = self._compared(METRICS, positive)
        rows = {
            metric: {"champion": one, "challenger": other, **found._asdict()}
            | {"verdict": paired.verdict(found)}
            for metric, (one, other, found) in compared.items()
        }
        return reports.PairedReport({**whole, "pos_label": positive, **rows})

    def _metrics(self, positive: Label | None) -> dict[str, float]:
        flat = {"total": self.total}
        for metric, (one, other, found) in self._compared(METRICS, positive).items():
            names = ("champion", "challenger", "diff", "diff_low", "diff_high")
            flat |= {f"{metric}_{n}": x for n, x in zip(names, (one, other, *found), strict=True)}
        return flat

    def _frame_columns(self) -> dict[str, Any]:
        whole = self.report().to_dict()
        columns = {name: [whole[metric][name] for metric in METRICS] for name in whole["f1"]}
        return {"metric": list(METRICS), **columns}

    def _plot_kinds(self) -> tuple[str, ...]:
        return ("models",)

    def _plot(self, kind: str) -> Any:
        return plots.models(self.report().to_dict())


def refuse_paired(tally: Tally, what: str) -> None:
    """For what takes one prediction an event. `tally` may be grouped."""
    grouping = tally._grouping()
    if isinstance(grouping.pattern if grouping else tally, Paired):
        raise InputError(
            f"{what} cannot take a Paired. Give it one model's Confusion, or compare "
            "the two with Monitor(challenger=...)."
        )
