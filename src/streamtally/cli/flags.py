"""How the command spells a setting, and a format."""

from __future__ import annotations

import ast
import re
import shlex
from enum import StrEnum

from streamtally._errors import SETTING
from streamtally.spec import SETTINGS

SHORT = {"properties": ["-F"]}
_NAMES = {*SETTINGS, "format", "save", "serve"}


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    html = "html"


def flag(name: str) -> str:
    return "-X" if name == "kafka" else "--" + name.replace("_", "-")


def as_flags(text: str) -> str:
    """Spells the settings in a message as flags: `pos_label=1` becomes --pos-label 1."""

    def spelled(found: re.Match[str]) -> str:
        try:
            value = ast.literal_eval(found[2] or "True")
        except (SyntaxError, TypeError, ValueError):  # A long value has been cut short.
            value = found[2]
        if found[1] not in _NAMES:
            return found[0]
        return flag(found[1]) + ("" if value is True else f" {shlex.quote(str(value))}")

    return SETTING.sub(spelled, text)
