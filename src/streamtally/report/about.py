"""Where a report's events came from, for the top of the page."""

from __future__ import annotations

from streamtally.report.record import Record


class About(Record):
    title: str | None = None
    sources: tuple[str, ...] = ()  # names, without their folders or passwords
    folders: tuple[str, ...] = ()  # the sources' folders, for the page to remove from warnings
    model: str | None = None  # the column that names each event's model
    own_times: bool = False  # whether the events' times come from a column
    has_history: bool = False  # whether it can be asked about a range of time
    said: tuple[str, ...] = ()  # the latest warnings that went only to the listener
