"""Users' text, made safe for the place where it is shown."""

from __future__ import annotations

import re
from datetime import datetime

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(value: object) -> str:
    """One line with no control character in it: each is written as its Python escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spreadsheet_safe(text: str) -> str:
    """A cell that no spreadsheet runs as a formula. Plain numbers stay as they are."""
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
