"""Counts what the user's own decoder makes of a topic's messages."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.batch import positions
from streamtally.events.decisions import LABEL, NEGATIVE, Decisions
from streamtally.events.fields import Fields
from streamtally.monitor.policy import Policy
from streamtally.sources import frames
from streamtally.sources.kafka.cluster import Messages
from streamtally.tallies import Scores, Tally, convert, read
from streamtally.trackers.shard import Shard

Decode = Callable[[Sequence[Any]], Any]
# Counts what `decode` gave for some messages. An InputError must have changed nothing.
Add = Callable[[Shard, Any, Messages], None]


@dataclass(frozen=True)
class OwnDecoder:
    """An error of a kind in `bad` marks a bad message, which is skipped alone."""

    decode: Decode
    bad: tuple[type[Exception], ...]
    add: Add

    def __call__(self, shard: Shard, messages: Messages) -> None:
        values = messages.values()
        if empty := [row for row, value in enumerate(values) if value is None]:
            where = f"{messages.place} {messages.offsets[empty[0]]}"
            shard.skips.add("tombstone", len(empty), where, "no value")
            messages = messages.take(row for row, value in enumerate(values) if value is not None)
        if len(messages.offsets):
            self._count(shard, messages)
        if shard.spec.strict:
            shard.skips.refuse()

    def _count(self, shard: Shard, messages: Messages) -> None:
        """Halves a batch that fails, until the messages at fault stand alone."""
        failure, size = self._failure(shard, messages), len(messages.offsets)
        if failure and size == 1:
            where = f"{messages.place} {messages.offsets[0]}"
            shard.skips.add(failure[0], 1, where, show(str(failure[1])))
        elif failure:
            self._count(shard, messages.take(range(size // 2)))
            self._count(shard, messages.take(range(size // 2, size)))

    def _failure(self, shard: Shard, messages: Messages) -> tuple[str, Exception] | None:
        try:
            decoded = self.decode(messages.messages)
        except self.bad as error:
            return "undecodable", error
        try:
            self.add(shard, decoded, messages)
        except NoTimesError:
            raise
        except InputError as error:
            return "refused", error
        return None


class NoTimesError(InputError):
    """The decoder's rows have no times, and cannot take those of their messages."""


def _check_rows(rows: int, messages: Messages) -> None:
    if rows != len(messages.offsets):
        raise NoTimesError("decode() must give a row for each message, or else the rows' times.")


def to_tally(decisions: Decisions) -> Add:
    """For a decoder that gives the arguments of a tally's `update_many`."""

    def add(shard: Shard, decoded: Mapping[str, Any], messages: Messages) -> None:
        tally, arguments = shard.counts.first, dict(decoded)
        if tally._window._uses_time and arguments.get("t") is None:
            _check_rows(len(arguments["y_true"]), messages)
            millis = messages.times()
            arguments["t"] = np.where(millis < 0, np.nan, millis / 1e3)
        _share_labels(tally, arguments, decisions)
        tally.update_many(**arguments)
        truth = arguments["y_true"]
        shard.events += truth.shape[0] if hasattr(truth, "shape") else len(truth)
        shard.counts.text = any(isinstance(label, str) for label in read.known_labels(tally)[:1])

    return add


def _share_labels(tally: Tally, arguments: dict[str, Any], decisions: Decisions) -> None:
    """Makes the tally refuse labels that would not merge with the other partitions'.

    All must be of one type, text or integer. Scores with no `pos_label` must also share one
    negative label, 0 or -1.
    """
    pattern = read.pattern(tally)
    binary = isinstance(pattern, Scores) and pattern.pos_label is None
    name = NEGATIVE if binary else LABEL
    if (label := decisions.decide(name)) is None:  # Decide before counting: another may win.
        trial = tally.clone()
        trial.update_many(**arguments)
        labels = (label for label in read.known_labels(trial) if not (binary and label == 1))
        label = decisions.decide(name, next(labels, None))
    if label is not None:
        (convert.take_negative if binary else convert.take_type_of)(tally, label)


def to_monitor(policy: Policy, fields: Fields) -> Add:
    """For a decoder that gives a list of dicts, as `Monitor.update_many` takes."""
    of_dicts = frames.DictDecoder(fields, policy.decisions)

    def add(shard: Shard, decoded: Any, messages: Messages) -> None:
        if not isinstance(decoded, list):
            raise TypeError("For a Monitor, decode() must give a list of dicts.")
        for event in decoded:
            if not isinstance(event, Mapping):  # as json.loads gives for the message `null`
                raise InputError(f"An event is a dict of its columns, not {show(event)}.")
        window, times = shard.spec.window, None
        if window is not None and window._uses_time and fields.time is None:
            _check_rows(len(decoded), messages)
            times = np.maximum(messages.times(), 0) * 1_000_000
        batch = of_dicts(list(map(of_dicts.take, decoded)), times)
        if shard.spec.for_steps and len(batch):
            # Where rows do not match messages one to one, they are spread over them in order.
            rows = positions(batch.rows) - (of_dicts.rows_read - len(decoded) + 1)
            stamps = messages.times()[rows * len(messages.offsets) // len(decoded)]
            batch = replace(batch, stamp=stamps)
        policy.count(shard, batch)

    return add
