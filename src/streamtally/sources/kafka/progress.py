"""How far a whole topic has been counted, by this consumer and by all the others."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamtally._errors import UnreachableError
from streamtally.sources.kafka.cluster import Cluster, OffsetRequest, marks
from streamtally.sources.source import NOT_STARTED, Cursor, Place, Standing

_LOOK_SECONDS = 1.0
_SLACK_SECONDS = 3.0
_STALLED_SECONDS = 15.0


class _Look(NamedTuple):
    time: float
    ends: dict[int, int]


class Progress:
    """Asks for the partitions' ends once a second, without waiting for the answer.

    A busy partition is never at its end, least of all in another consumer's checkpoint. It keeps
    up if it has passed where its end was a few seconds ago, and is behind by no more than usually
    comes in that time.
    """

    def __init__(
        self,
        topic: str,
        ends: dict[int, int],
        cluster: Cluster,
        consumer: Any,
        cursors: Mapping[Place, Cursor],
    ) -> None:
        self._topic, self._cluster = topic, cluster
        self._consumer, self._cursors = consumer, cursors
        self._asked_at = self._refreshed_at = self._unhindered_since = time.monotonic()
        self._looks = deque([_Look(self._asked_at, ends)])
        self._partitions, self._knows_leaders = len(ends), True
        self._log_starts = dict.fromkeys(ends, 0)
        self._requests: tuple[OffsetRequest, OffsetRequest] | None = None
        # How old the others' checkpoints may be when all is well: a round of theirs, one of ours.
        self._delay = _SLACK_SECONDS + 2 * _LOOK_SECONDS
        self._moved: dict[int, tuple[int, float]] = {}  # each one's offset, and when it got there

    def _cursor(self, index: int) -> Cursor:
        return self._cursors.get((self._topic, index)) or Cursor()

    def look(self) -> None:
        """Takes an answer that has come, or asks again. Raises UnreachableError if none came."""
        if self._requests is None and time.monotonic() - self._asked_at >= _LOOK_SECONDS:
            places = [(self._topic, index) for index in range(self._partitions)]
            new = [place for place in places if self._cursor(place[1]).offset == NOT_STARTED]
            self._asked_at = time.monotonic()
            self._requests = self._cluster.ask_ends(places), self._cluster.ask_log_starts(new)
        if self._requests is None or not all(request.done for request in self._requests):
            return
        requests, self._requests = self._requests, None
        try:
            ends, starts = ({i: at for (_, i), at in q.answer().items()} for q in requests)
        except UnreachableError:
            self._knows_leaders = False
            self.excuse_others()
            raise
        self._log_starts |= starts
        self._looks.append(_Look(self._asked_at, ends))
        while self._looks[1].time < self._asked_at - 2 * self._delay:
            self._looks.popleft()

    def follow(self, partitions: int) -> None:
        """Call it at each checkpoint, once the others' have been loaded."""
        if partitions != self._partitions or not self._knows_leaders:
            self._cluster.learn_leaders(self._topic)
            self._partitions, self._knows_leaders = partitions, True
        now = time.monotonic()
        pause = now - max(self._refreshed_at, self._unhindered_since)
        self._delay, self._refreshed_at = _SLACK_SECONDS + 2 * max(pause, _LOOK_SECONDS), now
        for index in range(partitions):
            offset = self._cursor(index).offset
            if not self.lag(index) or offset != self._moved.get(index, (None,))[0]:
                self._moved[index] = offset, now

    def excuse_others(self) -> None:
        """Restarts the stall timers: in an outage or a rebalance, no consumer can checkpoint."""
        self._unhindered_since = time.monotonic()

    def _reached(self, index: int) -> int:
        offset = self._cursor(index).offset
        return self._log_starts.get(index, 0) if offset == NOT_STARTED else offset

    def lag(self, index: int) -> int:
        end = self._looks[-1].ends.get(index, 0)
        if self._cursor(index).owned:  # The last fetch is more recent.
            end = max(end, marks(self._consumer, (self._topic, index))[1])
        return max(end - self._reached(index), 0)

    def _end_as_of(self, index: int, seconds_ago: float) -> int:
        then = self._looks[-1].time - seconds_ago
        look = next((look for look in reversed(self._looks) if look.time <= then), self._looks[0])
        return look.ends.get(index, 0)

    def _keeps_up(self, index: int) -> bool:
        cursor, lag = self._cursor(index), self.lag(index)
        earlier, lately = (self._end_as_of(index, n * self._delay) for n in (2, 1))
        if self._reached(index) < lately:
            return False
        return (cursor.owned and cursor.at_end) or lag <= 2 * (lately - earlier)

    def _waiting(self) -> dict[int, float]:
        """The others' partitions that are behind, each with when its checkpoint last moved."""
        return {
            index: moved_at
            for index, (_, moved_at) in self._moved.items()
            if not self._cursor(index).owned and self.lag(index)
        }

    @property
    def stalled(self) -> list[int]:
        """The others' partitions whose messages no checkpoint in this store is taking in."""
        limit = self._refreshed_at - max(_STALLED_SECONDS, 2 * self._delay)
        waiting = self._waiting().items()
        return [index for index, at in waiting if max(at, self._unhindered_since) < limit]

    def standing(self) -> Standing:
        indices, now = range(self._partitions), time.monotonic()
        waited = now - min(self._waiting().values(), default=now)
        return Standing(all(map(self._keeps_up, indices)), sum(map(self.lag, indices)), waited)
