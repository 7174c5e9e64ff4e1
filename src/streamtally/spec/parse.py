"""How a setting is read, from the text of a flag or from a Python value.

Each function takes the value and the setting's name, and raises InputError for a bad value.
"""

from __future__ import annotations

import codecs
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from streamtally._errors import InputError, show

Parser: TypeAlias = Callable[[Any, str], Any]

MAX_EXPLAINED, MAX_EXAMPLES = 16, 1000
MAX_COST = 1e18  # Multiplied by the largest weight and then squared, it is still finite.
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


def column_or_model(value: Any, name: str) -> str:
    """A name. An integer is taken too, since a model may go by its version number."""
    if value == "":
        raise refused(value, name, "a name")
    return str(value) if type(value) is int else text(value, name)


def encoding(value: Any, name: str) -> str:
    """An encoding under Python's own name for it, so that two spellings are one setting."""
    try:
        if "a,\n".encode(text(value, name)).decode(value, "replace") == "a,\n":
            return codecs.lookup(value).name.removesuffix("-sig")
    except (LookupError, ValueError):
        pass
    raise refused(value, name, "an encoding, such as utf-8, cp1251 or shift_jis")


def texts(value: Any, name: str) -> tuple[str, ...]:
    """One name, or a list of them, each once."""
    return tuple(dict.fromkeys(text(v, name) for v in (value if _is_list(value) else [value])))


def several(value: Any, name: str) -> tuple[Any, ...]:
    """One value, or a list of them, which only the layer that uses them can check."""
    return tuple(value if _is_list(value) else [value])


def few_texts(value: Any, name: str) -> tuple[str, ...]:
    if len(found := texts(value, name)) > MAX_EXPLAINED:
        raise InputError(f"`{name}` takes up to {MAX_EXPLAINED} columns. Leave some out.")
    return found


def examples(value: Any, name: str) -> int:
    if (count := number(value, name)) % 1 or not 0 <= count <= MAX_EXAMPLES:
        raise refused(value, name, f"a whole number from 0 to {MAX_EXAMPLES:,}")
    return int(count)


def location(value: Any, name: str) -> str:
    """A path or an address. It may hold a password, so no message repeats it."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"`{name}` cannot be a {type(value).__name__}. Give a path or an address.")
    return os.fsdecode(value)


def secrets(value: Any, name: str) -> tuple[str, ...]:
    """One address, or a list of them, each once."""
    given = value if _is_list(value) else [value]
    return tuple(dict.fromkeys(location(each, name).strip() for each in given))


def web(value: Any, name: str) -> str:
    if not re.fullmatch(r"https?://[^\s?#@]+", address := location(value, name)):
        raise InputError(f"`{name}` cannot be read. Give one like https://monitors.example.com.")
    return address.rstrip("/")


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


def cost(value: Any, name: str) -> float | str:
    """A number, or the name of a column."""
    if isinstance(_number_if_it_is_one(value), str) and value.strip():
        return str(value)
    with suppress(InputError):
        if 0 <= (result := number(value, name)) <= MAX_COST:
            return result
    raise refused(value, name, f"a number from 0 to {MAX_COST:g}, or the name of a column")


def count(value: Any, name: str) -> int:
    if (result := number(value, name)) < 1 or result % 1:
        raise refused(value, name, "a whole number from 1 up")
    return int(result)


def classes(value: Any, name: str) -> tuple[Any, ...]:
    """A list of labels, or a text with commas between them."""
    if not (isinstance(value, str) or _is_list(value)) or isinstance(value, set | frozenset):
        raise refused(value, name, "the labels in their order, such as cat,dog")
    return tuple(value.split(",") if isinstance(value, str) else value)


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


def windows(value: Any, name: str) -> tuple[Any, ...]:
    """One sliding window, or a list of them."""
    return tuple(sliding(each, name) for each in (value if _is_list(value) else [value]))


def age(value: Any, name: str) -> float:
    """A duration in seconds, which may be 0."""
    is_zero = isinstance(value, str) and re.fullmatch(r"\s*0+\.?0*\s*(ms|[smhdw])?\s*", value)
    return 0.0 if is_zero or value in (0, timedelta()) else seconds(value, name)


def step(value: Any, name: str) -> str:
    """A length of calendar period, in its one spelling: 15m, 1h, day, week, month or year."""
    word = value.strip().lower() if isinstance(value, str) else None
    if word in ("day", "week", "month", "year"):
        return word
    with suppress(InputError):
        minutes = {"minute": 60, "hour": 3600}.get(word or "") or seconds(word or value, name)
        minutes /= 60
        if minutes in (1440, 7 * 1440):
            return "day" if minutes == 1440 else "week"
        if minutes % 1 == 0 and 1440 % minutes == 0:
            return f"{minutes:.0f}m" if minutes % 60 else f"{minutes / 60:.0f}h"
    wanted = "day, week, month, year, or whole minutes that divide a day, such as 15m or 1h"
    raise refused(value, name, wanted)


def zone(value: Any, name: str) -> str:
    """The name of a time zone, as the IANA database spells it."""
    import zoneinfo

    given = str(getattr(value, "key", value)).strip()
    if given.upper() in ("UTC", "Z", "ETC/UTC"):
        return "UTC"
    if "/" in given:  # The list of all zones is slow to make.
        with suppress(KeyError, ValueError, OSError):
            return zoneinfo.ZoneInfo(given).key
    known = {each.lower(): each for each in zoneinfo.available_timezones() - {"localtime"}}
    if (wanted := given.lower().replace(" ", "_")) in known:
        return known[wanted]
    import difflib

    near = [each for each in sorted(known) if each.endswith("/" + wanted)]
    near = near or difflib.get_close_matches(wanted[:100], known, n=1, cutoff=0.75)
    example = known[near[0]] if near else "Europe/Berlin"
    raise refused(value, name, f"the name of a time zone, such as {example}")


def conditions(value: Any, name: str) -> tuple[tuple[str, Any], ...]:
    """Pairs of a column and a value: from `COL=VALUE`, a list of those, or a mapping.

    In a mapping, a column may have a list of values.
    """
    if isinstance(value, Mapping):
        lists = {text(k, name): list(v) if _is_list(v) else [v] for k, v in value.items()}
        if not all(lists.values()):
            raise refused(value, name, "at least one value for each column")
        return tuple((column, each) for column, wanted in lists.items() for each in wanted)
    found = []
    for each in value if _is_list(value) else [value]:
        column, mark, wanted = each.partition("=") if isinstance(each, str) else ("", "", "")
        if not (mark and column.strip()) or column[-1] in "!<>" or wanted.startswith("="):
            raise refused(each, name, "COLUMN=VALUE, such as country=DE")
        found.append((column.strip(), wanted))
    return tuple(found)


def baseline(value: Any, name: str) -> Any:
    """A duration, a range as START/END or as a pair, or a path."""
    if isinstance(value, list | tuple) and len(value) == 2 and None not in value:
        return tuple(value)
    if isinstance(value, str | os.PathLike) and os.fsdecode(value).strip():
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return value
    raise refused(value, name, "a duration such as 7d, a range as START/END, or a path")


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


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
metric = _one_of("f1", "precision", "recall", "accuracy")
last, sliding, tumbling, decay = map(_window, ("last", "sliding", "tumbling", "decay"))
