"""Sets aside the rows that a tally would refuse, so that they never cost their batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Label
from streamtally._core.native import TIME_RANGE
from streamtally._errors import InputError, show
from streamtally.events import arrays, labels
from streamtally.events.batch import Batch
from streamtally.events.decisions import NEGATIVE, POSITIVE, Decisions
from streamtally.events.skips import Skips
from streamtally.windows import Window

_SLACK = 0.001  # Scores clips a probability that lies this little outside [0, 1].
_HEAVIEST = 1e100  # Sums of squared weights must stay finite.
_MOST_STRAY = 0.1

_MENDS = {
    "bad_weight": f"A weight is at most {_HEAVIEST:g}. Check the `weight` column.",
    "bad_time": "Windows take times from 1825 to 2254. Check the `time` column.",
    "future_time": "It lies ahead of this machine's clock, and would empty the window. "
    "Check the log's time zone: a time without one is read as UTC, or in `zone`.",
    "score_out_of_range": "A probability lies between 0 and 1. Pass `scale='real'` for other "
    "scores, or `score=''` to count without them.",
}


def screen_times(batch: Batch, window: Window | None, now: float, skips: Skips) -> Batch:
    """The rows whose times the window takes. The others are added to `skips`."""
    if window is None or batch.time is None or not len(batch):
        return batch
    ahead = window._max_future
    earliest, latest = (np.datetime64(int(edge * 1e9), "ns") for edge in TIME_RANGE)
    if now + ahead < TIME_RANGE[1]:
        latest = np.datetime64(int((now + ahead) * 1e6), "us").astype("M8[ns]")
    times = batch.time
    ticks = times.astype("M8[ns]", copy=False).view(np.int64)
    if earliest.view(np.int64) <= ticks.min() and ticks.max() <= latest.view(np.int64):
        return batch
    early, late = times < earliest, times > latest
    _note(batch, early, times, "bad_time", skips)
    _note(batch, late, times, "future_time" if window._timed else "bad_time", skips)
    return batch.take(~(early | late))


def ignored_rows(batch: Batch, ignore: Collection[Label]) -> Batch | None:
    """The rows that `screen_ignored` leaves out, if there may be any."""
    if not ignore or batch.y_true is None or set(ignore).isdisjoint(batch.y_true.values):
        return None
    return batch.take(labels.among(batch.y_true, ignore))


def screen_ignored(batch: Batch, ignore: Collection[Label], skips: Skips) -> Batch:
    """The rows whose truth is not one to ignore. The others are added to `skips.ignored`."""
    if not ignore or batch.y_true is None or set(ignore).isdisjoint(batch.y_true.values):
        return batch
    marked = labels.among(batch.y_true, ignore)
    skips.ignored += int(marked.sum())
    batch = batch.take(~marked)
    y_true, y_pred = (side and arrays.compact(side) for side in (batch.y_true, batch.y_pred))
    return replace(batch, y_true=y_true, y_pred=y_pred)


def screen_weights(batch: Batch, skips: Skips) -> Batch:
    """The rows whose weights can be summed. The others are added to `skips`."""
    if batch.weight is None or batch.weight.max(initial=0) <= _HEAVIEST:
        return batch
    heavy = batch.weight > _HEAVIEST
    _note(batch, heavy, batch.weight, "bad_weight", skips)
    return batch.take(~heavy)


def screen_chances(batch: Batch, skips: Skips) -> Batch:
    """The labelled rows whose weights can be divided by their chance. Others go to `skips`."""
    if (chance := batch.sample_prob) is None:
        return batch
    least = (1.0 if batch.weight is None else batch.weight) / _HEAVIEST
    usable, missing = (chance > least) & (chance <= 1), np.isnan(chance)
    for reason, bad in ("missing_sample_prob", missing), ("bad_sample_prob", ~usable & ~missing):
        if bad.any():
            row = int(bad.argmax())
            value = "missing" if missing[row] else f"{chance[row]:g}"
            skips.add(reason, int(bad.sum()), batch.where(row), f"the chance of a label is {value}")
    return batch if usable.all() else batch.take(usable)


def check_threshold(batch: Batch, scale: str, threshold: float | None) -> None:
    """Raises if the threshold and some scores all lie outside [0, 1]: `scale` is then wrong."""
    if threshold is not None and not 0 <= threshold <= 1:
        screen_scores(batch, scale, outside := Skips())
        for first in outside.examples.values():
            raise InputError(
                f"The threshold is {threshold:g}, and at {first.where} {first.value}: these are "
                "not probabilities. Pass `scale='real'`."
            )


def screen_scores(batch: Batch, scale: str, skips: Skips) -> Batch:
    """The rows whose scores are on the scale. The others are added to `skips`."""
    score = batch.score
    if scale != "probability" or score is None or not len(batch):
        return batch
    if float(score.min()) >= -_SLACK and float(score.max()) <= 1 + _SLACK:
        return batch
    outside = are_no_probabilities(score)
    _note(batch, outside, score, "score_out_of_range", skips)
    return batch.take(~outside)


def are_no_probabilities(scores: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks the scores that lie too far outside [0, 1] to be clipped."""
    wide = scores.astype(np.float64, copy=False)
    return (wide < -_SLACK) | (wide > 1 + _SLACK)


def screen_truths(batch: Batch, decisions: Decisions, skips: Skips) -> Batch:
    """The rows whose truth is 1 or the stream's negative label. The others are added to `skips`.

    The stream's first batch is kept whole if other labels are common in it: they are then its
    classes, not strays, and the user must be asked which is positive.
    """
    assert batch.y_true is not None
    values, codes = batch.y_true.values, batch.y_true.codes
    negative = decisions.decide(NEGATIVE)
    if negative is not None and {1, negative}.issuperset(values):
        return batch
    rows: Counter[Label] = Counter()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=False):
        rows[value] += count
    if negative is None and (rows[0] or rows[-1]):
        negative = 0 if rows[0] >= rows[-1] else -1
    strays = len(batch) - rows[1] - rows[negative]
    if strays > _MOST_STRAY * len(batch) and decisions.decide(POSITIVE) is None:
        return batch
    decisions.decide(POSITIVE, 1)
    negative = decisions.decide(NEGATIVE, negative)
    stray = np.array([value not in (1, negative) for value in values])[codes]
    if stray.any():
        row = int(stray.argmax())
        label = f"the true label is {show(values[codes[row]])}"
        skips.add("bad_true", int(stray.sum()), batch.where(row), label)
    return batch.take(~stray)


def _note(
    batch: Batch, bad: NDArray[np.bool_], column: NDArray[Any], reason: str, skips: Skips
) -> None:
    if len(rows := np.flatnonzero(bad)):
        value = column[rows[0]]
        if isinstance(value, np.datetime64):
            what = f"the time is {np.datetime_as_string(value, 's', 'UTC')}"
        else:
            what = f"the {'weight' if column is batch.weight else 'score'} is {value!s}"
        skips.add(reason, len(rows), batch.where(int(rows[0])), what, _MENDS[reason])
