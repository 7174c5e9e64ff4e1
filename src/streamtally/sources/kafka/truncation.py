"""Notices a log that was cut back below its cursor, even if it has since grown past it again."""

from __future__ import annotations

from typing import Any

from streamtally._errors import InputError, show
from streamtally.sources.kafka.cluster import Cluster, Messages
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.source import Fingerprint, Place


def fingerprint(message: Any) -> Fingerprint:
    epoch = message.leader_epoch()
    return Fingerprint(message.offset(), -1 if epoch is None else epoch, message.timestamp()[1])


def cut_back(place: Place, evidence: str) -> InputError:
    return InputError(
        f"Partition {place[1]} of {show(place[0])} {evidence}: its log was cut back. To count what "
        "is there, pass another `group`."
    )


class TruncationCheck:
    """Reads the last message that was counted once more, whenever the log may have changed.

    That is after a partition is taken over, an outage, a change of leader, or a step backwards.
    """

    def __init__(self, cluster: Cluster, probe: Probe) -> None:
        self._cluster, self._probe = cluster, probe
        self._read_to: dict[Place, int] = {}  # of the partitions that are not in doubt

    def doubt(self, place: Place | None = None) -> None:
        """Has the next messages of one partition, or of all, checked against the log."""
        self._read_to = {own: at for own, at in self._read_to.items() if place not in (None, own)}

    def check(self, place: Place, last: Fingerprint | None, messages: Messages) -> None:
        """Raises unless these messages are of the log that held `last`."""
        goes_on = place in self._read_to and messages.offsets[0] >= self._read_to[place]
        if last and (not goes_on or fingerprint(messages.messages[-1]).epoch > last.epoch):
            self._compare(place, last)
        self._read_to[place] = int(messages.offsets[-1]) + 1

    def _compare(self, place: Place, last: Fingerprint) -> None:
        stretch, messages = self._probe.read(place, last.offset)
        found = fingerprint(messages[0]) if messages else None
        if found == last or stretch.log_start > last.offset:
            return
        passed_over = (found.offset if found else stretch.stop) > last.offset
        if not passed_over or self._cluster.compacts(place[0]) is False:
            raise cut_back(
                place, f"no longer holds the message that was counted at offset {last.offset:,}"
            )
