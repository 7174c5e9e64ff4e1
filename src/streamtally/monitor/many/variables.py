"""Reads `${NAME}` from the environment, and keeps the values out of messages."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from streamtally._errors import InputError

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}", re.ASCII)
_SHORTEST = 4  # Shorter values are not hidden, since they would match ordinary words.


def expanded(text: str, key: str) -> str:
    """The text with each `${NAME}` replaced by its value. `$${NAME}` gives a plain `${NAME}`."""

    def looked_up(found: re.Match[str]) -> str:
        if not found[1] and found[2] not in os.environ:
            raise InputError(f"`{key}` needs the environment variable {found[2]}. Set it.")
        return found[0][1:] if found[1] else os.environ[found[2]]

    return _VARIABLE.sub(looked_up, text)


def named_in(text: str) -> dict[str, str]:
    """The values of the variables that a file names."""
    names = (name for escaped, name in _VARIABLE.findall(text) if not escaped)
    return {name: os.environ[name] for name in names if name in os.environ}


def hidden(message: str, values: Mapping[str, str]) -> str:
    """The message with `${NAME}` in place of each value, even an escaped or truncated one."""
    names: dict[str, str] = {}
    for name, value in values.items():
        if len(value := value.strip()) >= _SHORTEST:
            starts = (value[:size] for size in range(_SHORTEST, min(len(value), 80)))
            cut = (f"{_escaped(start)}..." for start in starts if "..." in message)
            names |= dict.fromkeys((value, _escaped(value), *cut), f"${{{name}}}")
    if not (found := sorted((form for form in names if form in message), key=len, reverse=True)):
        return message
    return re.sub("|".join(map(re.escape, found)), lambda match: names[match[0]], message)


def _escaped(text: str) -> str:
    return repr(text)[1:-1].replace("`", r"\x60")
