"""A topic's JSON messages, as batches."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from streamtally._errors import InputError
from streamtally.events.batch import Batch, positions
from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.events.fields import Fields
from streamtally.sources.kafka.cluster import Messages
from streamtally.sources.messages import JsonDecoder

_LATEST_MILLISECOND = 9 * 10**12


class TopicDecoder:
    """Which default fields the topic has is decided once, by the first consumer that can tell.

    If `stamped`, a message without a field for its time has its Kafka timestamp. If only
    `dated`, so it has, but one without a timestamp still counts.
    """

    def __init__(
        self, fields: Fields, stamped: bool, decisions: Decisions, dated: bool = False
    ) -> None:
        self._fields, self._decisions = fields, decisions
        self._stamped, self._needs_time = (stamped or dated) and fields.time is None, stamped
        self._decoder: JsonDecoder | None = None  # once the fields are decided
        self._complained = False
        self.warnings: list[str] = []

    def __call__(self, messages: Messages) -> Batch:
        values = messages.values()
        decoder = self._decoder or self._first_decoder(values)
        batch = decoder.decode(values, messages.offsets, messages.place)
        return self._with_times(batch, messages) if self._stamped and len(batch) else batch

    def _first_decoder(self, values: list[Any]) -> JsonDecoder:
        guessing = JsonDecoder(self._fields, "The topic")
        if (columns := self._decisions.decide(COLUMNS)) is None:
            guessing.guess(values)
            self._complain(values)
            found = guessing.columns
            if (columns := self._decisions.decide(COLUMNS, found and found.roles)) is None:
                return guessing
        self._decoder = JsonDecoder(self._fields.fixed_to(columns), "The topic", asked=self._fields)
        return self._decoder

    def _complain(self, values: list[Any]) -> None:
        """Warns once of a field that the first messages lack, since it may be mistyped."""
        try:
            JsonDecoder(self._fields, "The topic so far").settle(values)
        except InputError as error:
            self.warnings += [] if self._complained else [str(error)]
            self._complained = True

    def _with_times(self, batch: Batch, messages: Messages) -> Batch:
        millis = messages.times()[np.searchsorted(messages.offsets, positions(batch.rows))]
        usable = (millis >= 0) & (millis < _LATEST_MILLISECOND)
        if not self._needs_time:
            return replace(
                batch, time=np.where(usable, millis * 1_000_000, -(2**63)).view("M8[ns]")
            )
        if not usable.all():
            row, skipped = int(usable.argmin()), batch.skipped
            value, mend = f"its timestamp is {millis[row]}", "Name a field with `time`."
            skipped.add("bad_time", int((~usable).sum()), batch.where(row), value, mend)
            batch, millis = batch.take(usable, with_skipped=True), millis[usable]
        return replace(batch, time=(millis * 1_000_000).view("M8[ns]"))
