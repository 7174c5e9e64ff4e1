"""Alert: the library's way to watch a floor."""

from __future__ import annotations

import time
from typing import Any, Self

import msgspec

from streamtally._core import Label
from streamtally._core.native import Guard
from streamtally._errors import FormatError, InputError
from streamtally.tallies import Confusion, Grouped, read
from streamtally.tallies.labels import as_label, check_type
from streamtally.trackers.alerts import increments
from streamtally.trackers.alerts.detector import DEFAULT_RATE, Detector
from streamtally.trackers.alerts.increments import CellSums
from streamtally.trackers.alerts.records import Firing
from streamtally.trackers.alerts.saved import QUIET_SECONDS, Watched
from streamtally.windows.times import Duration, seconds_in


class Alert:
    """Fires when there is strong evidence that a metric has fallen below a floor.

    While the metric is at or above the floor, false alarms come at most at `false_alarm_rate` for
    each event that bears on it, however often it is checked and over all groups together.

    >>> from streamtally import Confusion
    >>> alert, cm = Alert("recall<0.75"), Confusion()
    >>> cm.update_many([1] * 200, [1, 0] * 100)
    >>> alert.check(cm), alert.firings[0].event
    ('firing', 200)
    """

    def __init__(
        self,
        rule: str,
        *,
        false_alarm_rate: float = DEFAULT_RATE,
        pos_label: Label | None = None,
        no_data_after: Duration = QUIET_SECONDS,
    ) -> None:
        label = None if pos_label is None else as_label(pos_label, "pos_label")
        self._detector = Detector(rule, false_alarm_rate, pos_label=label)
        if self._detector.floor is None:
            raise InputError(
                "An Alert needs a number for its floor. For a baseline, use a Monitor."
            )
        self._quiet = seconds_in(no_data_after, "no_data_after")
        if not self._quiet > 0:
            raise InputError("no_data_after must be above 0. Give math.inf for never.")
        self._seen: CellSums = {}
        self._heard, self._lock = time.monotonic(), Guard()

    def check(self, tally: Confusion | Grouped[Confusion]) -> str:
        """Test what the tally has gained since the last check, and give the `state`.

        Pass the same growing tally each time, or the merge of the same shards. It has no window:
        the test finds how far back to look. A `Grouped` is tested as a whole and by group.
        """
        inner = read.pattern(tally)
        if not isinstance(inner, Confusion) or inner.window is not None:
            raise InputError(
                "An alert checks a Confusion with no window, or a Grouped of one. Count one beside "
                "a windowed tally; of Scores, pass scores.at(threshold)."
            )
        by, detector = tally.by if isinstance(tally, Grouped) else [], self._detector
        with self._lock:
            now = increments.counts_of([tally])
            pos_label = inner.pos_label if detector.pos_label is None else detector.pos_label
            if pos_label is not None:
                check_type(pos_label, read.known_labels(tally), "pos_label")
            same = (by, pos_label) == (detector.by, detector.pos_label)
            if detector.events and (not same or increments.has_shrunk(self._seen, now)):
                raise InputError(
                    "This tally does not continue the one last checked: a count has fallen, or a "
                    "setting differs. Pass the running total each time, or start a new Alert."
                )
            detector.by, detector.pos_label, before = by, pos_label, detector.events
            events = increments.events_in(now)
            increments.add_growth([detector], self._seen, now, events, time.time())
            self._seen = now
            if detector.events > before:
                self._heard = time.monotonic()
            return self.state

    @property
    def rule(self) -> str:
        """The rule in its standard spelling, such as "recall<0.75"."""
        return self._detector.rule

    @property
    def state(self) -> str:
        """Either "ok", "firing" (for the whole or any group), or "no_data".

        It is "no_data" until an event counts toward the metric, and again once events stop.
        """
        with self._lock:
            return self._detector.state(time.monotonic() - self._heard > self._quiet)

    @property
    def firings(self) -> list[Firing]:
        """Each time it fired, oldest first.

        A firing has `key`, `event`, `value` and `time`, and once it has ended also `resolved_event`
        and `resolved_time`.
        """
        with self._lock:
            return [msgspec.structs.replace(firing) for firing in self._detector.firings]

    def _reading(self) -> tuple[Detector, bool]:
        with self._lock:
            return self._detector.copy(), self.state == "no_data"

    def to_bytes(self) -> bytes:
        """The alert's state. Save it with the tally, and it goes on after a restart."""
        with self._lock:
            return Watched.pack([self._detector], self._seen, self._quiet)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The alert that `to_bytes` saved."""
        detectors, seen, quiet = Watched.unpack(data)
        if len(detectors) != 1:
            raise FormatError("These bytes are not one saved alert.")
        alert = cls(detectors[0].rule, no_data_after=quiet)
        alert._detector, alert._seen = detectors[0], seen
        return alert

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Alert {self.rule}: {self.state}>"
