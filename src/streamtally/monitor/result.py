"""The report that a Monitor gives: the typed results, with the ways to draw them."""

from __future__ import annotations

from typing import Any

from streamtally.report import Report


class MonitorReport(Report):
    """Its fields have the names of the command's JSON. `print` shows the command's table."""

    def to_frame(self, what: str = "groups") -> Any:
        """A pandas frame of the "groups", "classes", "history", "slices" or "examples"."""
        from streamtally.outputs import frames

        return frames.to_frame(self, what)

    def to_html(self) -> str:
        """The page, as one file that loads nothing. A notebook shows a compact form of it."""
        from streamtally.outputs import page

        return page.to_html(self).decode()

    def _repr_html_(self) -> str:
        from streamtally.outputs import notebook

        return notebook.to_html(self)

    def __str__(self) -> str:
        from streamtally.outputs.terminal import as_text

        return as_text(self)
