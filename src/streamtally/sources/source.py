"""What the monitor's loop needs of a source, and what a source needs of the monitor."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamtally._errors import OutageError
from streamtally.events.decisions import Decisions

Place: TypeAlias = tuple[str, int]  # a topic or a file, and one of its partitions
NOT_STARTED = -1
OUTAGE_LIMIT = 60.0  # seconds, for a run that is to stop at the source's end


class Fingerprint(NamedTuple):
    """Tells a topic's message from another that later takes its offset."""

    offset: int
    epoch: int  # of the partition's leader
    timestamp: int


class Standing(NamedTuple):
    """How far a whole source has been counted, by all the processes that share it."""

    caught_up: bool
    lag: int | None
    others_waited: float = 0.0  # the age, in seconds, of their oldest checkpoint that is behind


@dataclass(slots=True)
class Cursor:
    """How far one partition has been counted. The fields before `owned` are checkpointed."""

    offset: int = NOT_STARTED
    gaps: int = 0  # offsets that were removed before they were read
    position: dict[str, Any] | None = None  # in a file
    compacted: int = 0  # offsets of a compacted topic that held no record when they were read
    last: Fingerprint | None = None  # of the last message that was counted
    owned: bool = False  # this process reads the partition
    at_end: bool = False
    reloaded: bool = False  # the counts went back to a checkpoint, and the source must follow


class Receiver(Protocol):
    """Counts what a source reads, and keeps each partition's cursor with its counts."""

    decisions: Decisions

    @property
    def cursors(self) -> Mapping[Place, Cursor]: ...

    def follow(self, topic: str, topic_id: str = "") -> None:
        """Loads a stream's checkpoints. Raises if they were counted in another way."""

    def cursor(self, place: Place) -> Cursor: ...

    def take(self, place: Place, records: Any) -> None:
        """Counts a partition's next records. The source then moves its cursor past them."""

    def discard(self, place: Place) -> None:
        """Forgets what a partition has counted since its checkpoint."""

    def refresh(self) -> None:
        """Takes up the checkpoints that other processes have written."""

    def commit(self, topics: Collection[str] | None = None) -> None:
        """Saves the partitions of these topics, or of all."""


def hand_over(receiver: Receiver, place: Place, records: Any) -> None:
    """For a reader that is past these records already: in an outage, it is sent back."""
    try:
        receiver.take(place, records)
    except OutageError:
        receiver.discard(place)
        raise


class Source:
    """A file, a pipe or a topic. It hands what it reads to a Receiver."""

    lag_unit = "bytes"  # or "messages"
    unordered = False  # a file that is read to its end, whose rows may be in any order

    @property
    def finished(self) -> bool:
        """Whether nothing more is to be read."""
        raise NotImplementedError

    def read(self, timeout: float) -> None:
        """Hands on what has come, waiting at most about `timeout` seconds for it.

        After an OutageError it may be called again, and has lost nothing.
        """
        raise NotImplementedError

    def checkpoint(self) -> None:
        """Has the receiver commit. Raises OutageError, having saved less, in an outage."""

    def lag(self, place: Place) -> int | None:
        return None

    def ends(self) -> Mapping[Place, int]:
        """Asks where a topic's partitions end now. Raises OutageError in an outage."""
        return {}

    def last_written(self) -> float | None:
        """When the latest of what has been read was written, in epoch seconds, if that is known."""
        return None

    def standing(self) -> Standing | None:
        """None if the cursors and `lag` tell it all."""
        return None

    @property
    def joined(self) -> bool:
        """Whether it is known yet which partitions this process reads."""
        return True

    @property
    def partial(self) -> bool:
        """Whether some partition is being read by nobody who shares the store."""
        return False

    @property
    def problem(self) -> str | None:
        """What keeps it from giving rows, if that is no outage and may yet be mended."""
        return None

    def pop_warnings(self) -> list[str]:
        return []

    def close(self) -> None:
        """What was not checkpointed before this will be read again."""
