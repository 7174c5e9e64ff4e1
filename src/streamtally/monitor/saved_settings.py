"""The forms in which settings are saved: beside a checkpoint, and in a monitor's file."""

from __future__ import annotations

import os
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from streamtally._errors import FormatError, InputError
from streamtally.events import values
from streamtally.events.fields import Fields
from streamtally.events.question import Question
from streamtally.monitor.settings import resolved
from streamtally.spec import Spec, functions
from streamtally.spec.settings import COUNTING, WINDOWS
from streamtally.store import format1
from streamtally.tallies import bundle
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.shard import Shard
from streamtally.windows import Sliding
from streamtally.windows.times import duration_text, seconds_in

# Those that a saved monitor leaves out: they may hold secrets, or its tallies hold them already.
_NOT_SAVED = {"state", "notify", "kafka", "properties", "reference", *COUNTING, *WINDOWS.values()}
_NOT_SAVED |= {"schema_registry"}
_NOT_SAVED |= {"decode"}  # A saved file must never name code to run.


def recorded(spec: Spec, label_source: str | None = None) -> dict[str, Any]:
    """What decides the counts, for a checkpoint to record. Defaults are left out."""
    fields, window = Fields.of(spec), spec.window
    columns = ("true", "pred", "score", "weight", "sample_prob", "unit", "time", "date_order")
    others = ("pos_label", "threshold", "unlabelled_as", "labelled_as", "truth_time")
    ids = spec.id if spec.truth_from else ()  # elsewhere they are only shown in examples
    return format1.options(
        {
            **{name: getattr(fields, name) for name in columns},
            **{name: getattr(spec, name) for name in others},
            "id": ids[0] if len(ids) == 1 else list(ids) or None,
            "truth_id": list(spec.truth_id) or None,
            "ignore": list(spec.ignore) or None,
            "decode": functions.name_of(spec.decode),
            "by": list(spec.by) or None,
            "model": spec.model if spec.truth_from else None,  # elsewhere it is only a `by`
            "reference": fields.carries == "any" or None,
            "class_scores": spec.class_scores,
            "classes": list(spec.classes) or None,
            "top_k": spec.top_k,
            **spec.cost_columns,
            "multilabel": spec.multilabel or None,
            "keep_na": spec.keep_na or None,
            "encoding": spec.encoding,
            "scale": None if spec.scale == "probability" else spec.scale,
            "window": None if window is None else {window._name: window._shape()},
            "zone": None if spec.zone == "UTC" else spec.zone,
            "truth_from": label_source,
            "wait": None if spec.wait is None else duration_text(spec.wait),
        }
    )


def _as_text(bound: Any) -> Any:
    if isinstance(bound, tuple):
        return list(map(_as_text, bound))
    if isinstance(bound, timedelta | np.timedelta64):
        return f"{seconds_in(bound, 'since'):f}s"
    return bound.isoformat() if isinstance(bound, date) else values.spell(bound)


def from_note(note: Any, shard: Shard) -> Spec:
    """The settings of a saved monitor, from `to_note` and from what its tallies show."""
    try:
        given = dict(note)
        given.pop("decode", None)
        if "reference" in given:
            given["reference"] = bundle.from_bytes(given["reference"])
        window: Any = shard.spec.window
        shapes = given.pop("other_windows", ())
        others = tuple(Sliding._from_shape(shape, window._max_future) for shape in shapes)
        spec = resolved(Spec.of(given).counting_like(shard.spec))
    except (InputError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"The saved monitor's settings are damaged: {error}") from None
    history: Any = "memory" if shard.get(HistoryTracker) else "none"
    return replace(spec, for_page=True, for_questions=True, other_windows=others, history=history)


def streams(spec: Spec) -> frozenset[tuple[str, str]]:
    """The store and name under which a monitor shares its counts, if it does."""
    if (state := spec.state) is None:
        return frozenset()
    where = state if "://" in str(state) else os.path.realpath(state)
    return frozenset({(str(where), spec.checkpoint_group)})


def to_note(spec: Spec) -> dict[str, Any]:
    """What a saved monitor needs, beside its tallies, to go on as it was."""
    note = {name: getattr(spec, name) for name in sorted(spec.given - _NOT_SAVED)}
    note |= {name: _as_text(note[name]) for name in ("since", "until", "baseline") if name in note}
    if spec.where:
        note["where"] = {name: list(wanted) for name, wanted in Question.of(spec).where.items()}
    if spec.other_windows:
        note["other_windows"] = [window._shape() for window in spec.other_windows]
    return note | ({"reference": spec.reference.scores.to_bytes()} if spec.reference else {})
