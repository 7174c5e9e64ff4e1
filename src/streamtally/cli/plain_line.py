"""Reads a well-formed `report` or `watch` without Typer, which takes longer to load than NumPy.

Any other command line is left to Typer, which therefore gives all help and usage errors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streamtally._errors import show
from streamtally.cli.console import warn
from streamtally.cli.flags import SHORT, Format, flag
from streamtally.spec import SETTINGS

MODULES = {"report": "report", "watch": "live"}  # in which each command has its `run`
# The options that are no settings: for each flag, its parameter and its type.
_OUTPUT = {"--format": ("output", Format), "--save": ("save", Path)}
_OWN = {"report": _OUTPUT, "watch": _OUTPUT | {"--serve": ("serve", str)}}


class Line(NamedTuple):
    """The values that Typer would pass to the command."""

    command: str
    arguments: list[Any]
    options: dict[str, Any]


def read(words: Sequence[str]) -> Line | None:
    """The command line after the program's name, or None if it is for Typer."""
    rest = iter(words)
    if (command := next(rest, "")) not in MODULES:
        return None
    own, paths = _OWN[command], []
    options: dict[str, Any] = {name: None for name, _ in own.values()}
    settings: dict[str, str] = {}
    for name, setting in SETTINGS.items():
        if command in setting.commands:
            options[name] = None if setting.placeholder else False
            settings |= dict.fromkeys([flag(name), *SHORT.get(name, ())], name)
    try:
        for word in rest:
            key, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
            if word == "-" or not word.startswith("-"):
                paths.append(word)
            elif key in own:
                name, kind = own[key]
                options[name] = kind(value if equals else next(rest))
            elif SETTINGS[name := settings[key]].placeholder:
                options[name] = [*(options[name] or ()), value if equals else next(rest)]
            elif equals:
                return None
            else:
                options[name] = True
    except (KeyError, StopIteration, ValueError):  # no such option, no value, or no such format
        return None
    if command == "watch":
        return Line(command, paths, options) if len(paths) == 1 else None
    return Line(command, [paths], options) if paths else None


def last_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with only the last value of each setting that takes one."""
    return {name: _last(name, values) for name, values in options.items()}


def _last(name: str, values: Any) -> Any:
    if name not in SETTINGS or SETTINGS[name].repeats or not isinstance(values, list):
        return values
    if len(set(values)) > 1:
        # Other settings may hold a password.
        value = f", {show(values[-1])}," if SETTINGS[name].panel == "Columns" else ""
        warn(f"`{name}` is given {len(values)} times, and only the last{value} is used.")
    return values[-1] if values else None
