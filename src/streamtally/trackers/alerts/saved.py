"""Alerts that test the growth of some counts, in their saved form."""

from __future__ import annotations

import msgspec

from streamtally._errors import FormatError
from streamtally.tallies import bundle
from streamtally.tallies.state import Key
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.increments import CellSums, Sums
from streamtally.trackers.alerts.records import SavedAlert

QUIET_SECONDS = 60.0


class Watched(msgspec.Struct):
    """Detectors, with the counts that they have seen. Fields may be added, with a default."""

    alerts: list[SavedAlert]
    seen: list[tuple[Key | None, str, str, int, float, float]]
    no_data_after: float = QUIET_SECONDS

    @classmethod
    def pack(cls, detectors: list[Detector], seen: CellSums, quiet: float = QUIET_SECONDS) -> bytes:
        cells = [(*cell, *sums) for cell, sums in seen.items()]
        watched = cls([detector.save() for detector in detectors], cells, quiet)
        return bundle.pack({}, msgspec.to_builtins(watched, builtin_types=[bytes]))

    @classmethod
    def unpack(cls, data: bytes) -> tuple[list[Detector], CellSums, float]:
        try:
            watched = msgspec.convert(bundle.unpack(data)[1], cls)
        except msgspec.ValidationError as error:
            raise FormatError(f"These bytes are not a saved alert: {error}.") from None
        seen = {cell[:3]: Sums(*cell[3:]) for cell in watched.seen}
        return list(map(Detector.restore, watched.alerts)), seen, watched.no_data_after
