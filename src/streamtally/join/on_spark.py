"""The rules of a join in Spark's own operators, and the warnings of what those leave out."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any
from weakref import WeakSet

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.streaming import StreamingQueryListener

from streamtally._errors import InputError, show
from streamtally.events.values import NA_WORDS

_OWN = "streamtally_"  # starts the name of each column and observation that is added here
_POLICY = "spark.sql.streaming.multipleWatermarkPolicy"
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")
_TOMORROW = "current_timestamp() + INTERVAL 1 DAY"

# Finds a column, or a field of a struct, by its name. It raises in the name of the setting.
Finder = Callable[[DataFrame, str, str], Any]


@dataclass(frozen=True)
class Rules:
    """Durations are in microseconds."""

    id: list[str]
    time: str
    truth_time: str
    y_true: list[str]
    model: str | None
    unlabelled_as: int | str | None
    wait: int
    grace: int

    @property
    def delay(self) -> int:
        """Of the watermark. Spark remembers an id for twice this, and two labels that could join
        one prediction may be two waits apart."""
        return self.wait + self.grace


def joined(predictions: DataFrame, truths: DataFrame, rules: Rules, find: Finder) -> DataFrame:
    """The predictions' columns, with the label's in place of any of the same name."""
    if predictions.sparkSession.conf.get(_POLICY).lower() != "min":
        raise InputError(f"The slower stream's rows would be dropped. Set {_POLICY} to min.")
    found = [find(truths, name, "y_true") for name in rules.y_true]
    names = [f"{_OWN}label{n}" for n in range(len(found))]
    kinds = [kind for _, kind in truths.select(*found).dtypes]
    model = {} if rules.model is None else {f"{_OWN}model": find(predictions, rules.model, "model")}
    left, ids = _usable(predictions.withColumns(model), "predictions", rules, find, [])
    left = left.dropDuplicatesWithinWatermark([*ids, *model])
    left = left.observe(f"{_OWN}firsts", sql.count(sql.lit(1)).alias("rows"))
    truths = truths.withColumns(dict(zip(names, found, strict=True)))
    right, other_ids = _usable(truths, "labels", rules, find, names)
    made, known = sql.col(f"{_OWN}predictions_time"), sql.col(f"{_OWN}labels_time")
    right = right.select(*other_ids, known, *names).dropDuplicatesWithinWatermark(other_ids)

    wait = sql.expr(f"INTERVAL {rules.wait} MICROSECONDS")
    same = [sql.col(one) == sql.col(other) for one, other in zip(ids, other_ids, strict=True)]
    meet = reduce(and_, [*same, known <= made + wait, made <= known + wait])
    y_true = list(map(sql.col, names))
    if rules.unlabelled_as is not None:
        y_true = [sql.coalesce(y_true[0], _assumed(rules.unlabelled_as, kinds))]
    both = left.join(right, meet, "inner" if rules.unlabelled_as is None else "left_outer")
    both = both.withColumns(dict(zip(rules.y_true, y_true, strict=True)))
    _warn_in(predictions.sparkSession)
    return both.drop(*(name for name in both.columns if name.startswith(_OWN)))


def _usable(
    frame: DataFrame, side: str, rules: Rules, find: Finder, truths: Sequence[str]
) -> tuple[DataFrame, list[str]]:
    """The rows that can join, under a watermark, and the names of their ids as text."""
    setting = "time" if side == "predictions" or rules.truth_time == rules.time else "truth_time"
    time = find(frame, name := getattr(rules, setting), setting)
    if (kind := _kind(frame, time)) != "timestamp":
        raise InputError(
            f"The {side}' times in {show(name)} are of type {kind}, and a watermark needs "
            "timestamps. Make them with timestamp_seconds() or to_timestamp()."
        )
    ids = {f"{_OWN}{side}_id{n}": _id(frame, name, find) for n, name in enumerate(rules.id)}
    checks = [~sql.col(name).isin("", *sorted(NA_WORDS)) for name in ids]
    checks += [_is_present(frame, sql.col(name)) for name in truths]
    checks += [time <= sql.expr(_TOMORROW)]  # One far ahead would end every wait.
    usable = sql.coalesce(reduce(and_, checks), sql.lit(False))
    frame = frame.withColumns({**ids, f"{_OWN}{side}_time": time}).withColumn(f"{_OWN}use", usable)
    counts = sql.count_if(f"{_OWN}use").alias("rows"), sql.count(sql.lit(1)).alias("read")
    # Rows are skipped before the watermark, so that labels which cannot be read end no wait.
    frame = frame.observe(_OWN + side, *counts).where(f"{_OWN}use").drop(f"{_OWN}use")
    return frame.withWatermark(f"{_OWN}{side}_time", f"{rules.delay} microseconds"), list(ids)


def _kind(frame: DataFrame, column: Any) -> str:
    kind: str = frame.select(column).dtypes[0][1]
    return kind


def _id(frame: DataFrame, name: str, find: Finder) -> Any:
    """As text, since Spark would compare a number with a text as two numbers."""
    kind = _kind(frame, column := find(frame, name, "id"))
    if kind in ("float", "double") or (kind.startswith("decimal") and not kind.endswith(",0)")):
        raise InputError(
            f"The ids in {show(name)} are of type {kind}, which may have lost digits. "
            "Read them as strings or integers."
        )
    return sql.trim(column.cast("string"))


def _is_present(frame: DataFrame, column: Any) -> Any:
    kind = _kind(frame, column)
    if kind in ("float", "double"):
        return column.isNotNull() & ~sql.isnan(column)
    return sql.trim(column) != "" if kind == "string" else column.isNotNull()


def _assumed(label: int | str, kinds: list[str]) -> Any:
    """The label in the type of its column. A cast alone could change it, or fail days later."""
    kind = ", ".join(kinds)
    if isinstance(label, str):
        fits = kind == "string"
    elif kind == "boolean":
        fits = label in (0, 1)
    else:
        fits = len(kinds) == 1 and kind.startswith(_NUMBERS)
    if not fits:
        raise InputError(
            f"unlabelled_as={show(label)} does not fit labels of type {kind}. Give one that does."
        )
    return sql.lit(label).cast(kind)


class _Warnings(StreamingQueryListener):  # type: ignore[misc]
    """Spark only counts the rows that it leaves out. This tells of each kind, once for a run."""

    def __init__(self) -> None:
        self._told: set[tuple[Any, str]] = set()

    def onQueryProgress(self, event: Any) -> None:
        progress = event.progress
        for kind, text in _left_out(progress):
            if (progress.runId, kind) not in self._told:
                self._told.add((progress.runId, kind))
                warnings.warn(f"Batch {progress.batchId} of a join {text}", stacklevel=1)

    def onQueryStarted(self, event: Any) -> None:
        pass

    def onQueryTerminated(self, event: Any) -> None:
        self._told = {told for told in self._told if told[0] != event.runId}


def _left_out(progress: Any) -> Iterator[tuple[str, str]]:
    seen = [progress.observedMetrics.get(_OWN + n) for n in ("predictions", "labels", "firsts")]
    if None in seen:  # It is another query.
        return
    predictions, truths, firsts = seen
    for side, own, needs in (("predictions", predictions, ""), ("labels", truths, ", a label")):
        if skipped := own["read"] - own["rows"]:
            text = f"Give each an id{needs} and a time that is not in the future."
            yield side, f"skipped rows of the {side} ({skipped:,}). {text}"
    if dropped := sum(each.numRowsDroppedByWatermark for each in progress.stateOperators):
        text = "Predictions that have a label may count as having none. Raise `grace`."
        yield "dropped", f"dropped rows that came behind Spark's watermark ({dropped:,}). {text}"
    if (repeats := predictions["rows"] - firsts["rows"] - dropped) > 0:
        text = "If several models predict each id, name their column with `model`."
        yield "repeats", f"left out predictions as repeats of an id ({repeats:,}). {text}"


_WATCHED: WeakSet[Any] = WeakSet()


def _warn_in(session: Any) -> None:
    if session not in _WATCHED:
        session.streams.addListener(_Warnings())
        _WATCHED.add(session)
