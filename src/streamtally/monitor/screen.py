"""Sets aside the rows that a tally would refuse, so that they never cost their batch."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core.native import TIME_RANGE
from streamtally._errors import show
from streamtally.monitor.counting import Counting, Label
from streamtally.monitor.labels import implies_one
from streamtally.sources.batch import Batch, Example, Skips

_SLACK = 0.001  # Scores clips a probability that lies this little outside [0, 1].
_HEAVIEST = 1e100  # Sums of squared weights must stay finite.
_MOST_STRAY, _FEW_STRAYS = 0.1, 20

_MENDS = {
    "bad_weight": f"A weight is at most {_HEAVIEST:g}. Check the --weight column.",
    "bad_time": "Windows take times from 1825 to 2254. Check the --time column.",
    "future_time": "It lies ahead of this machine's clock, and would empty the window. "
    "Check the log's time zone: a time without one is read as UTC.",
    "score_out_of_range": "A probability lies between 0 and 1. Pass --scale real for other "
    "scores, or --score '' to count without them.",
}


def screen_times(batch: Batch, counting: Counting, now: float, skips: Skips) -> Batch:
    """The rows whose times the window takes. The others are added to `skips`."""
    if counting.window is None or batch.time is None or not len(batch):
        return batch
    ahead = counting.window._max_future
    earliest, latest = (np.datetime64(int(edge * 1e9), "ns") for edge in TIME_RANGE)
    if now + ahead < TIME_RANGE[1]:
        latest = np.datetime64(int((now + ahead) * 1e6), "us").astype("M8[ns]")
    times = batch.time
    ticks = times.astype("M8[ns]", copy=False).view(np.int64)
    if earliest.view(np.int64) <= ticks.min() and ticks.max() <= latest.view(np.int64):
        return batch
    early, late = times < earliest, times > latest
    _note(batch, early, times, "bad_time", skips)
    _note(batch, late, times, "future_time" if counting.timed else "bad_time", skips)
    return batch.take(~(early | late))


def screen_weights(batch: Batch, skips: Skips) -> Batch:
    """The rows whose weights can be summed. The others are added to `skips`."""
    if batch.weight is None or batch.weight.max(initial=0) <= _HEAVIEST:
        return batch
    heavy = batch.weight > _HEAVIEST
    _note(batch, heavy, batch.weight, "bad_weight", skips)
    return batch.take(~heavy)


def screen_scores(batch: Batch, counting: Counting, skips: Skips) -> Batch:
    """The rows whose scores are on the scale. The others are added to `skips`."""
    score = batch.score
    if counting.scale != "probability" or score is None or not len(batch):
        return batch
    if float(score.min()) >= -_SLACK and float(score.max()) <= 1 + _SLACK:
        return batch
    wide = score.astype(np.float64, copy=False)
    outside = (wide < -_SLACK) | (wide > 1 + _SLACK)
    _note(batch, outside, score, "score_out_of_range", skips)
    return batch.take(~outside)


def screen_truths(batch: Batch, seen: Set[Label], events: int, skips: Skips) -> Batch:
    """The rows whose truth is 1 or its opposite, given the labels `seen` in earlier `events`.

    Other labels that are common are the stream's classes, not strays, and then all are kept.
    """
    if batch.y_true is None or implies_one({*seen, *batch.y_true.values} - {None}):
        return batch
    values, codes = batch.y_true.values, batch.y_true.codes
    rows = dict(zip(values, np.bincount(codes, minlength=len(values)).tolist(), strict=True))
    negative = max((0, -1), key=lambda label: (label in seen, rows.get(label, 0)))
    stray = np.array([value not in (1, negative, None) for value in values])[codes]
    earlier = skips.counts.get("bad_true", 0)
    strays = earlier + int(stray.sum())
    common = strays > _MOST_STRAY * (events + earlier + len(batch))
    if not stray.any() or (common and (not seen or strays >= _FEW_STRAYS)):
        return batch
    row, skipped = int(stray.argmax()), Skips().merge(batch.skipped)
    label = f"the true label is {show(values[codes[row]])}"
    skipped.add("bad_true", int(stray.sum()), batch.where(row), label)
    return replace(batch.take(~stray), skipped=skipped)


def _note(
    batch: Batch, bad: NDArray[np.bool_], column: NDArray[Any], reason: str, skips: Skips
) -> None:
    if len(rows := np.flatnonzero(bad)):
        value = column[rows[0]]
        if isinstance(value, np.datetime64):
            what = f"the time is {np.datetime_as_string(value, 's', 'UTC')}"
        else:
            what = f"the {'weight' if column is batch.weight else 'score'} is {value!s}"
        example = Example(batch.where(int(rows[0])), what, _MENDS[reason])
        skips.merge(Skips({reason: len(rows)}, {reason: example}))
