"""Turns options into the library's values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamtally._errors import InputError, show
from streamtally.monitor.counting import Counting
from streamtally.monitor.detector import DEFAULT_RATE
from streamtally.monitor.estimator import Estimator
from streamtally.monitor.rules import Rules
from streamtally.sources import values
from streamtally.sources.fields import Fields
from streamtally.windows import Decay, Last, Sliding, Tumbling, Window
from streamtally.windows.times import SECOND, length_of


def window(
    last: int | None, sliding: str | None, tumbling: str | None, half_life: str | None
) -> Window | None:
    """The window that the options ask for, if any."""
    options: list[tuple[str, Callable[[Any], Window], int | str | None]] = [
        ("--last", Last, last),
        ("--sliding", Sliding, sliding),
        ("--tumbling", Tumbling, tumbling),
        ("--half-life", Decay, half_life),
    ]
    given = [option for option in options if option[2] is not None]
    if len(given) > 1:
        raise InputError(f"{given[0][0]} and {given[1][0]} are two windows. Give one.")
    if not given:
        return None
    flag, kind, value = given[0]
    try:
        return kind(_seconds_or_text(value) if isinstance(value, str) else value)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def _seconds_or_text(duration: str) -> float | str:
    try:
        return float(duration)
    except ValueError:
        return duration


def label(text: str | None, flag: str) -> int | str | None:
    """Read as a cell is, so that `true` and `1.0` both name the label 1."""
    value = None if text is None else values.label(text, keep_na=True)
    if isinstance(value, values.Fault):
        raise InputError(f"{flag} {show(text)} is not a label.")
    return value


def given(
    window: Window | None,
    pos_label: str | None,
    threshold: float | None,
    scale: str | None,
    by: list[str] | None,
) -> dict[str, Any]:
    """The fields of Counting that the user set. A saved tally may supply the others."""
    settings = {
        "window": window,
        "pos_label": label(pos_label, "--pos-label"),
        "threshold": threshold,
        "scale": scale and str(scale),
        "by": tuple(dict.fromkeys(by)) if by else None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def fields_for(counting: Counting, fields: Fields) -> Fields:
    """The columns to read, given how they are counted."""
    if counting.threshold is None:
        return replace(fields, by=counting.by)
    if fields.pred or fields.score == "":
        raise InputError(
            "With a threshold, predictions are made from the scores. "
            "Leave out --pred, and name the scores with --score."
        )
    return replace(fields, pred="", by=counting.by)


def rules(
    alerts: list[str] | None, rate: float | None, page: bool, estimator: Estimator | None
) -> Rules:
    return Rules(tuple(alerts or ()), DEFAULT_RATE if rate is None else rate, page, estimator)


def seconds(duration: str, flag: str) -> float:
    return length_of(_seconds_or_text(duration), flag) / SECOND
