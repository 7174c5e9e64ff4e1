"""Which windows can hold the events of a join."""

from __future__ import annotations

from streamtally._errors import InputError
from streamtally.windows import Decay, Sliding, Tumbling, Window
from streamtally.windows.times import SECOND, duration_text


def check_window(window: Window | None, wait: int | None, assuming: bool) -> None:
    """A joined event takes its prediction's time, so the window must outlast the wait."""
    if window is None:
        return
    if window._ordered:
        raise InputError(
            f"Under {window!r} events would count in the order of their labels, which favours the "
            "quick ones. Use a time window that is as long as the wait."
        )
    if wait is None:
        return
    keeps = 0.0
    if isinstance(window, Sliding | Tumbling):
        keeps = window.span if isinstance(window, Sliding) else window.size * window.keep
    elif isinstance(window, Decay):
        keeps = window.half_life or 0.0
    if keeps < wait / SECOND:
        raise InputError(
            f"The window ({window}) is shorter than the wait ({duration_text(wait / SECOND)}): it "
            "would drop the slow labels and bias recall. Lengthen it, or shorten the wait."
        )
    if assuming and keeps == wait / SECOND and not isinstance(window, Decay):
        raise InputError(
            f"The window ({window}) ends just as the wait does, so the predictions that get no "
            "label would never be in view. Lengthen it, or shorten the wait."
        )
