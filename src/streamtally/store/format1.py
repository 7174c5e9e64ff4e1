"""The names under which version 1 of a store keeps streams and their settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamtally._errors import show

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


def changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Each difference between two sets of recorded options, in words."""
    keys = [key for key in sorted(then.keys() | now.keys()) if then.get(key) != now.get(key)]
    if "--threshold" in keys and "" in (then.get("--pred"), now.get("--pred")):
        # A threshold is recorded with an empty `pred`, which the user did not give.
        keys = [key for key in keys if key != "--pred"]

    def in_words(key: str) -> str:
        name = f"`{key[2:].replace('-', '_')}`" if key.startswith(_MARK) else key
        before, after = (show(side[key]) if key in side else "left out" for side in (then, now))
        return f"{name} was {before}, and is {after} now"

    return list(map(in_words, keys))
