"""Count a Spark dataframe or stream, on Arrow batches. Executors need streamtally installed."""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Generic, cast

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, functions
from pyspark.sql.streaming import DataStreamWriter

from streamtally import codec
from streamtally._errors import Error, FormatError, InputError, show
from streamtally.events.labels import of_setting
from streamtally.join import on_spark
from streamtally.join.window_check import check_window
from streamtally.monitor.frame_plan import T, plan_for
from streamtally.monitor.loading import from_bytes
from streamtally.monitor.monitor import Monitor
from streamtally.spec import Spec, parse
from streamtally.spec.settings import COLUMN_SETTINGS
from streamtally.tallies import read
from streamtally.tallies.frames import Names, total
from streamtally.windows import times

__all__ = ["Sink", "aggregate", "join"]

_SCHEMA = "part int, tally binary, error binary"  # A row has a tally or an error.
_FAN_IN = 32
_PLAIN = {"boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string", "date"}


def aggregate(
    frame: DataFrame,
    tally: T,
    *,
    y_true: Names = "y_true",
    y_pred: Names = "y_pred",
    y_score: Names = "score",
    w: str | None = None,
    t: str | None = None,
) -> T:
    """The tally that one pass over `frame` would give.

    `tally` is the empty pattern, and stays empty. The other arguments name columns (dots reach
    into structs); a `Grouped` reads its `by` columns too, and a `Monitor` names its own. A task
    that is retried counts once.
    """
    plan = plan_for(tally, y_true, y_pred, y_score, w, t)
    if not hasattr(frame, "mapInArrow"):
        raise InputError(f"frame is a {type(frame).__name__}. Give a Spark dataframe.")
    if frame.isStreaming:
        raise InputError("frame is a stream. Count it with foreachBatch(streamtally.spark.Sink).")
    names = plan.columns(frame.columns, partial(_has_field, frame))
    chosen = frame.select(*(_column(frame, n).alias(f"c{i}") for i, n in enumerate(names)))
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false")
    binary = pa.large_binary() if large.lower() == "true" else pa.binary()
    if plan.unweighted_pairs and all(kind in _PLAIN for _, kind in chosen.dtypes):
        # Turning rows into Arrow costs several times what it costs Spark to count equal ones.
        distinct = chosen.groupBy(*chosen.columns).count().coalesce(1)
        with suppress(InputError):  # The slow path below then names the row at fault.
            counted = distinct.mapInArrow(partial(_repeat, binary, plan, names), _SCHEMA)
            return cast(T, _collect(plan, counted))
    parts = chosen.mapInArrow(partial(_count, binary, plan, names), _SCHEMA)
    # Executors merge runs of partitions, so that the driver gets few tallies. Merging neighbours
    # in order settles ties under `Last` as a single pass would.
    neighbours = parts.groupBy(functions.floor(parts.part / _FAN_IN))
    parts = neighbours.applyInArrow(lambda table: _merge(binary, table), _SCHEMA)
    return cast(T, _collect(plan, parts))


def _collect(plan: Any, parts: DataFrame) -> Any:
    rows = [row.asDict() for row in parts.collect()]
    return total([plan.pattern, *_tallies(rows)])


def _tallies(rows: list[dict[str, Any]]) -> Iterator[Any]:
    """The tasks' tallies in the order of their partitions. Raises the first task's error."""
    for row in sorted(rows, key=lambda row: row["part"]):
        if row["error"] is not None:
            raise pickle.loads(row["error"])
        yield from_bytes(row["tally"])


def _column(frame: DataFrame, name: str) -> Any:
    quoted = "`" + name.replace("`", "``") + "`"
    column = functions.col(quoted if name in frame.columns else name)
    if name in frame.columns and frame.schema[name].dataType.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array

        return vector_to_array(column)
    return column


def _has_field(frame: DataFrame, name: str) -> bool:
    try:
        return "." in str(name) and len(frame.select(functions.col(name)).columns) == 1
    except AnalysisException:
        return False


def _row(binary: pa.DataType, part: int, work: Callable[[], Any]) -> pa.RecordBatch:
    """A row with the tally that `work` gives, or with its error, pickled to keep its type."""
    try:
        tally, error = work().to_bytes(), None
    except Error as refusal:
        tally, error = None, pickle.dumps(refusal)
    columns = [pa.array([part], pa.int32()), *(pa.array([x], binary) for x in (tally, error))]
    return pa.record_batch(columns, ["part", "tally", "error"])


def _count(
    binary: pa.DataType, plan: Any, names: list[str], batches: Any
) -> Iterator[pa.RecordBatch]:
    part = TaskContext.get().partitionId()
    yield _row(
        binary, part, lambda: plan.count((batch.rename_columns(names) for batch in batches), part)
    )


def _repeat(
    binary: pa.DataType, plan: Any, names: list[str], batches: Any
) -> Iterator[pa.RecordBatch]:
    pairs = ((b.drop_columns("count").rename_columns(names), b["count"]) for b in batches)
    yield _row(binary, 0, lambda: plan.count_repeated(pairs))


def _merge(binary: pa.DataType, parts: pa.Table) -> pa.Table:
    rows = parts.to_pylist()
    first = min(row["part"] for row in rows)
    return pa.Table.from_batches([_row(binary, first, lambda: total(_tallies(rows)))])


class Sink(Generic[T]):
    """A function for `foreachBatch` that keeps a running tally in the file `path`, on the driver.

    The tally and its batch's id are saved as one unit, so a batch that Spark replays after a
    failure is not counted again. Keep the file for as long as the query's checkpointLocation.
    """

    def __init__(
        self,
        tally: T,
        path: str | os.PathLike[str],
        *,
        y_true: Names = "y_true",
        y_pred: Names = "y_pred",
        y_score: Names = "score",
        w: str | None = None,
        t: str | None = None,
    ) -> None:
        self._plan = plan_for(tally, y_true, y_pred, y_score, w, t)
        self._pattern = self._plan.pattern
        columns = {"y_true": y_true, "y_pred": y_pred, "y_score": y_score, "w": w, "t": t}
        if isinstance(tally, Monitor):  # A Monitor names its own columns.
            columns = {name: getattr(tally._spec, name) for name in COLUMN_SETTINGS}
        self._columns: dict[str, Any] = {  # as they come back from the file
            role: list(names) if isinstance(names, tuple) else names
            for role, names in columns.items()
        }
        self._keywords = {} if isinstance(tally, Monitor) else self._columns
        self._path = Path(path)
        self._join: dict[str, Any] | None = None  # the rules of the join that feeds it
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise InputError(
                f"Cannot save to {path}. Name a file, in a folder that is on the driver's disk."
            )
        self._load()

    def _load(self) -> tuple[Any, dict[str, Any]]:
        if not self._path.exists():
            return self._pattern.clone(), {}
        notes = codec.decode(data := codec.read_saved(self._path)).notes
        if not isinstance(notes.get("batch_id"), int):
            raise FormatError(f"{self._path} was not written by a Sink. Give another path.")
        if notes.get("columns") != self._columns:
            raise InputError(
                f"{self._path} was counted from the columns {notes.get('columns')}. "
                "Go on with those, or give another path."
            )
        return self._pattern.clone().merge(from_bytes(data)), notes

    def _follow_join(self, rules: dict[str, Any]) -> None:
        """Records the join's rules. Raises if they changed: Spark kept rows by the old ones."""
        before = self._load()[1].get("joined_by") or rules
        for name in (name for name in rules if before.get(name) != rules[name]):
            raise InputError(
                f"{self._path} was joined with another `{name}`. Go on as before, or give "
                "another path and checkpointLocation."
            )
        self._join = rules

    def tally(self) -> T:
        """The running tally, as last saved. `streamtally.load(path)` gives it in any process."""
        tally: T = self._load()[0]
        return tally

    def __call__(self, frame: DataFrame, batch_id: int) -> None:
        tally, notes = self._load()
        query = _query_id(frame)
        last = notes.get("batch_id", batch_id - 1)
        if notes.get("query_id", query) != query or batch_id not in (last, last + 1):
            raise InputError(
                f"{self._path} ends at batch {last} of query {notes.get('query_id')}, and this is "
                f"batch {batch_id} of query {query}: the file and the checkpointLocation do not "
                "belong together. Restore both, or start both anew."
            )
        if batch_id == last:
            # A query with state can commit a batch only once all of it has been computed.
            frame.write.format("noop").mode("overwrite").save()
            return
        if batch_id and not notes:
            warnings.warn(
                f"{self._path} is new, so it counts from batch {batch_id} on.", stacklevel=1
            )
        tally.merge(aggregate(frame, self._pattern, **self._keywords))
        saved = codec.decode(tally.to_bytes())
        saved.notes |= {"batch_id": batch_id, "query_id": query, "columns": self._columns}
        saved.notes |= {"joined_by": self._join} if self._join else {}
        codec.write_atomic(self._path, codec.encode(saved))


def join(
    predictions: DataFrame,
    labels: DataFrame,
    sink: Sink[Any],
    *,
    id: str | Sequence[str],
    time: str,
    wait: times.Duration,
    truth_time: str | None = None,
    model: str | None = None,
    unlabelled_as: Any = None,
    grace: times.Duration = 0,
) -> DataStreamWriter:
    """A query that counts each prediction in `sink` with its id's first label. Call its `start`.

    The two join if their times are within `wait`. The event has the prediction's columns, and the
    truth from the label. Spark drops a row that is more than `wait + grace` behind both streams. A
    prediction with no label counts as `unlabelled_as` only `wait + grace` after its wait is over.
    """
    if not isinstance(sink, Sink):
        raise InputError(f"sink is a {type(sink).__name__}. Give a streamtally.spark.Sink.")
    if not all(getattr(side, "isStreaming", False) is True for side in (predictions, labels)):
        raise InputError("predictions and labels must both be streams. Open them with readStream.")
    spec = sink._pattern._spec if isinstance(sink._pattern, Monitor) else None
    truth = (spec.true or "y_true") if spec else sink._columns["y_true"]
    if not isinstance(unlabelled_as, str):
        unlabelled_as = of_setting(unlabelled_as, "unlabelled_as")
    rules = on_spark.Rules(
        id=list(parse.texts(id, "id")),
        time=time,
        truth_time=truth_time or time,
        y_true=truth if isinstance(truth, list) else [truth],
        model=model or (spec.model if spec else None),
        unlabelled_as=unlabelled_as,
        wait=times.length_of(wait, "wait") // 1000,
        grace=times.length_of(grace, "grace") // 1000 if times.seconds_in(grace, "grace") else 0,
    )
    _check_sink(sink, spec, rules)
    events = on_spark.joined(predictions, labels, rules, _find)
    sink._plan.columns(events.columns, partial(_has_field, events))
    sink._follow_join({name: value for name, value in asdict(rules).items() if name != "grace"})
    return events.writeStream.outputMode("append").foreachBatch(sink)


def _check_sink(sink: Sink[Any], spec: Spec | None, rules: on_spark.Rules) -> None:
    window, assuming = (spec or sink._pattern).window, rules.unlabelled_as is not None
    if not rules.id:
        raise InputError("A join needs `id`, the column that both streams share.")
    by = spec.by if spec else read.group_columns(sink._pattern)
    if rules.model is not None and rules.model not in by:
        raise InputError(f"The models would be pooled. Group the sink by {show(rules.model)}.")
    if spec and spec.alert and assuming:
        raise InputError(
            "Spark gives `unlabelled_as` in bursts, long after the labels, which would fire an "
            "`alert`. Leave one out, or join with `watch`."
        )
    check_window(window, 1000 * rules.wait, assuming)
    if window is not None and (spec.time if spec else sink._columns["t"]) != rules.time:
        setting = f"{'time' if spec else 't'}={show(rules.time)}"
        raise InputError(f"A window goes by the prediction's time. Give the sink {setting}.")
    if assuming:
        try:
            check_window(window, held := 1000 * (rules.wait + rules.delay), assuming)
        except InputError:
            raise InputError(
                f"Spark gives `unlabelled_as` only after twice the wait, and the grace, so the "
                f"window ({window}) must be over {times.duration_text(held / 1e9)}. Lengthen it."
            ) from None


def _find(frame: DataFrame, name: str, setting: str) -> Any:
    if name not in frame.columns and not _has_field(frame, name):
        there = ", ".join(show(column) for column in frame.columns[:40])
        raise InputError(f"A stream has no column {show(name)} for `{setting}`. It has {there}.")
    return _column(frame, name)


def _query_id(frame: DataFrame) -> str | None:
    try:
        context = frame.sparkSession.sparkContext
    except (PySparkException, AttributeError, NotImplementedError):  # Spark Connect does not tell.
        return None
    query: str | None = context.getLocalProperty("sql.streaming.queryId")
    return query
