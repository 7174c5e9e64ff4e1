"""The names under which version 1 of a store keeps streams and their settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamtally._errors import show
from streamtally.spec import parse

OFFSETS = "/join-offsets"  # ends the group of checkpoints that hold only where a join has got to
LIBRARY_JOIN = ("library", "join")  # the group and the topic of a streamtally.Join
_MARK = "--"


def options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as a checkpoint records them. Those that are None are left out."""
    return {
        name if name == "window" else _MARK + name.replace("_", "-"): value
        for name, value in settings.items()
        if value is not None
    }


def settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `options`."""
    return {_setting(key): value for key, value in recorded.items()}


def _setting(key: str) -> str:
    return key.removeprefix(_MARK).replace("-", "_")


def zone_of(recorded: Mapping[str, Any]) -> str:
    return parse.zone(recorded.get(_MARK + "zone", "UTC"), "zone")


def changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The settings that differ between two sets of recorded options, each with both its values."""
    keys = [key for key in sorted(then.keys() | now.keys()) if then.get(key) != now.get(key)]
    if "--threshold" in keys and "" in (then.get("--pred"), now.get("--pred")):
        # A threshold is recorded with an empty `pred`, which the user did not give.
        keys = [key for key in keys if key != "--pred"]
    return {_setting(key): (then.get(key), now.get(key)) for key in keys}


def changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Each of those differences, in words."""

    def in_words(name: str, values: tuple[Any, Any]) -> str:
        before, after = ("left out" if value is None else show(value) for value in values)
        return f"{name if name == 'window' else f'`{name}`'} was {before}, and is {after} now"

    return [in_words(*each) for each in changed(then, now).items()]
