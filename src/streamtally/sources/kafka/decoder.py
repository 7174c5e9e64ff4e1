"""A topic's messages, as batches."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtally._core import Ints
from streamtally._errors import InputError, show
from streamtally.events.batch import Batch, positions
from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.events.fields import Fields
from streamtally.events.screen import screen_truths
from streamtally.events.skips import Skips
from streamtally.sources.json_objects import typical
from streamtally.sources.kafka import envelope
from streamtally.sources.kafka.cluster import Messages
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.messages import JsonDecoder
from streamtally.sources.registry import wire
from streamtally.sources.text import unused_encoding
from streamtally.sources.user_decoder import UserDecoder

if TYPE_CHECKING:
    from streamtally.sources.registry.decoder import RegistryDecoder

_LATEST_MILLISECOND = 9 * 10**12
_ENOUGH = 100  # messages, to tell which fields there are
_FIRST_SECONDS = 1.0
_Json = partial(JsonDecoder, beside=envelope.NAMES)


def _only_scores(decoder: JsonDecoder) -> bool:
    found = decoder.columns
    return found is not None and found.pred is None and found.score is not None


def registry_at(url: str | None) -> RegistryDecoder | None:
    if url is None:
        return None
    from streamtally.sources.registry.decoder import RegistryDecoder

    return RegistryDecoder(url)


class TopicDecoder:
    """Which default fields the topic has is decided once, by the first consumer that can tell.

    If `stamped`, a message without a field for its time has its Kafka timestamp. If only
    `dated`, so it has, but one without a timestamp still counts.
    """

    probe: Probe | None = None  # reads ahead in the topic, before the fields are decided
    for_steps = False  # whether alerts need each message's timestamp

    def __init__(
        self,
        fields: Fields,
        stamped: bool,
        decisions: Decisions,
        dated: bool = False,
        registry: RegistryDecoder | None = None,
    ) -> None:
        self._fields, self._decisions, self._registry = fields, decisions, registry
        self._decided: Fields | None = None
        self._stamped, self._needs_time = (stamped or dated) and fields.time is None, stamped
        self._decoder: JsonDecoder | None = None  # once the fields are decided
        self._own = None if fields.decode is None else UserDecoder(fields, decisions)
        self._complained = False
        self.warnings = list(unused_encoding(fields, "A topic").values())

    def __call__(self, messages: Messages) -> Batch:
        batch = self._decode(messages)
        if not ((self._stamped or self.for_steps) and len(batch)):
            return batch
        millis = messages.times()
        if batch.rows is not messages.offsets:  # Some were skipped, or held several events.
            millis = millis[np.searchsorted(messages.offsets, positions(batch.rows))]
        batch = replace(batch, stamp=millis) if self.for_steps else batch
        return self._with_times(batch, millis) if self._stamped else batch

    def check(self) -> None:
        """Raises OutageError for as long as messages wait for the registry."""
        if self._registry is not None:
            self._registry.check()

    def _decode(self, messages: Messages) -> Batch:
        unframe = None if self._registry is None else self._registry.key
        beside = partial(envelope.of, messages.messages, unframe=unframe)
        if self._own is not None:
            columns = {name: partial(beside, name) for name in envelope.NAMES}
            batch = self._own(messages.messages, messages.offsets, messages.place, columns)
            if warning := self._own.dicts.warning:
                self._warn_once(warning)
            return batch
        values = messages.values()
        if self._decoder is None:
            self._check_format(messages, values)
        if (registry := self._registry) is None:
            decoder = self._decoder or self._first_decoder(messages, values)
            return decoder.decode(values, messages.offsets, messages.place, beside=beside)
        rows, place = messages.offsets, messages.place
        if self._decided is not None:
            whole = registry.by_column(values, self._decided, rows, place, envelope.NAMES, beside)
            if whole is not None:
                return whole
        values, kept, skipped = registry.as_json(values, rows, place)
        if not kept:
            return Batch(range(0), skipped=skipped)
        messages = messages.take(kept) if skipped else messages
        decoder = self._decoder or self._first_decoder(messages, values)
        beside = partial(envelope.of, messages.messages, unframe=unframe)
        batch = decoder.decode(values, messages.offsets, place, beside=beside)
        batch.skipped.merge(skipped)
        return batch

    def _check_format(self, messages: Messages, values: list[Any]) -> None:
        """Stops a run that would skip a whole topic for want of the right registry."""
        if not wire.all_look_framed(values) or self._decisions.decide(COLUMNS) is not None:
            return
        if self.probe is not None:
            values = values + self.probe.sample(messages.topic)
        if self._registry is not None:
            self._registry.refuse_strangers(values)
        elif wire.all_look_framed(values):
            raise InputError(
                f"The messages of {show(messages.topic)} are Avro, Protobuf or JSON Schema in "
                "Confluent's wire format. Give their registry's address as `schema_registry`."
            )

    def _first_decoder(self, messages: Messages, values: list[Any]) -> JsonDecoder:
        if (columns := self._decisions.decide(COLUMNS)) is None:
            guessing = self._guess(values)
            if guessing.columns:
                values = self._sample(messages)
                if self._registry is not None:
                    values = self._registry.as_json(values, range(len(values)), "")[0]
                values = typical(values, self._fields)
                guessing = wider if (wider := self._guess(values)).columns else guessing
            self._complain(values)
            if _only_scores(guessing) and (batch := guessing.decode(values)).y_true and len(batch):
                screen_truths(batch, self._decisions, Skips())  # It decides the negative label.
            found = guessing.columns
            if (columns := self._decisions.decide(COLUMNS, found and found.roles)) is None:
                return guessing
        self._decided = self._fields.fixed_to(columns)
        self._decoder = _Json(self._decided, "The topic", asked=self._fields)
        return self._decoder

    def _guess(self, values: list[Any]) -> JsonDecoder:
        decoder = _Json(self._fields, "The topic")
        decoder.guess(values)
        return decoder

    def _sample(self, messages: Messages) -> list[Any]:
        """Messages of several partitions, so that an odd one decides nothing by being first."""
        if self.probe is None:
            return messages.values()
        sample = self.probe.sample(messages.topic)
        age = time.time() - int(messages.times()[0]) / 1000
        if len(sample) < _ENOUGH and age < _FIRST_SECONDS:  # Others may be on their way.
            time.sleep(_FIRST_SECONDS - max(age, 0))
            sample = self.probe.sample(messages.topic)
        return sample if len(sample) >= _ENOUGH else sample + messages.values()

    def _complain(self, values: list[Any]) -> None:
        """Warns once of a field that the first messages lack, since it may be mistyped."""
        try:
            decoder = _Json(self._fields, "The topic so far", learn=True)
            decoder.settle(values)
            if decoder.columns and decoder.columns.paths:  # Only its values tell if a path fits.
                decoder.decode(values)
        except InputError as error:
            self._warn_once(str(error))

    def _warn_once(self, warning: str) -> None:
        if not self._complained:
            self._complained = True
            self.warnings.append(warning)

    def _with_times(self, batch: Batch, millis: Ints) -> Batch:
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
