"""What the first events of a stream decide for all the rest."""

from __future__ import annotations

from typing import Any, Protocol

COLUMNS = "columns"  # which of the default columns the stream has
POSITIVE, NEGATIVE = "positive", "negative"  # the labels under a threshold, if none was named
CLASSES = "classes"  # those that have a score, if they were not named
LABEL = "label"  # any one label from the user's own decoder, whose type all others must have


class Register(Protocol):
    """Where the processes that share a stream keep its decisions."""

    def __call__(self, name: str, proposal: Any) -> Any:
        """Records the proposal unless it is None or comes second; gives what is recorded."""


class Decisions:
    """A decision holds for the whole stream, in all its partitions. The first proposal wins."""

    def __init__(self, register: Register | None = None) -> None:
        self.register = register
        self._made: dict[str, Any] = {}

    def decide(self, name: str, proposal: Any = None) -> Any:
        """The decision in force, which is `proposal` if there was none. None proposes nothing."""
        if self._made.get(name) is None:
            self._made[name] = self.register(name, proposal) if self.register else proposal
        return self._made[name]
