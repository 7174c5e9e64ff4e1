"""How a setting is read, from the text of a flag or from a Python value.

Each function takes the value and the setting's name, and raises InputError for a bad value.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from streamtally._errors import InputError, show

Parser: TypeAlias = Callable[[Any, str], Any]

CLIENT_SETTING = re.compile(r"([a-z_][a-z0-9._-]*)\s*=\s*(.*)", re.DOTALL)


def refused(value: object, name: str, wanted: str) -> InputError:
    return InputError(f"`{name}` cannot be {show(value)}. Give {wanted}.")


def as_given(value: Any, name: str) -> Any:
    """For a setting that only the layer which uses it can check."""
    return value


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise refused(value, name, "a name, as text")
    return str(value)


def texts(value: Any, name: str) -> tuple[str, ...]:
    """One name, or a list of them, each once."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return tuple(dict.fromkeys(text(each, name) for each in (value if several else [value])))


def location(value: Any, name: str) -> str:
    """A path or an address. It may hold a password, so no message repeats it."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"`{name}` cannot be a {type(value).__name__}. Give a path or an address.")
    return os.fsdecode(value)


def path(value: Any, name: str) -> Path:
    return Path(location(value, name))


def flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise refused(value, name, "True or False")
    return bool(value)


def number(value: Any, name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        # By way of its text, so that a float32 means the decimal that it prints as.
        if math.isfinite(result := float(str(value))):
            return result
    raise refused(value, name, "a finite number")


def positive(value: Any, name: str) -> float:
    if (result := number(value, name)) <= 0:
        raise refused(value, name, "a finite number above 0")
    return result


def _one_of(*choices: str) -> Parser:
    def parse(value: Any, name: str) -> str:
        if value not in choices:
            raise refused(value, name, " or ".join(choices))
        return str(value)

    return parse


def _number_if_it_is_one(value: Any) -> Any:
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value


def seconds(value: Any, name: str) -> float:
    from streamtally.windows.times import SECOND, length_of

    try:
        return length_of(_number_if_it_is_one(value), "the value") / SECOND
    except InputError:
        wanted = "a duration such as 90s, 15m, 1h or 7d, from a microsecond to 126 years"
        raise refused(value, name, wanted) from None


def _window(kind: str) -> Parser:
    """Reads the size of a window of this kind. The library's own window serves too."""

    def parse(value: Any, name: str) -> Any:
        from streamtally.windows import KINDS

        if isinstance(value, KINDS[kind]):
            return value
        try:
            return KINDS[kind](_number_if_it_is_one(value))  # type: ignore[call-arg]
        except InputError as error:
            raise InputError(f"`{name}`: {error}") from None

    return parse


def pairs(value: Any, name: str) -> dict[str, str]:
    """A mapping, or a list of `key=value`. Values may be secrets, so no message repeats one."""
    if isinstance(value, Mapping):
        value = [f"{key}={str(v).lower() if type(v) is bool else v}" for key, v in value.items()]
    settings = {}
    for place, pair in enumerate([value] if isinstance(value, str) else value, 1):
        if not (match := CLIENT_SETTING.fullmatch(str(pair))):
            raise InputError(
                f"`{name}` number {place} is not key=value, as in security.protocol=SASL_SSL."
            )
        settings[match[1]] = match[2]
    return settings


date_order, scale = _one_of("dmy", "mdy"), _one_of("probability", "real")
last, sliding, tumbling, decay = map(_window, ("last", "sliding", "tumbling", "decay"))
