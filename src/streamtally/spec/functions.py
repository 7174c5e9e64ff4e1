"""Settings that name a function of the user's, as `module:function`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from streamtally._errors import InputError, show
from streamtally.spec.parse import refused


def parse(value: Any, name: str) -> Any:
    """The function, or its name. Nothing is imported yet."""
    if callable(value) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
        return value
    raise refused(value, name, "module:function, such as decoders:read for read() in decoders.py")


def load(value: Any, name: str) -> Callable[..., Any]:
    """Imports the function. Installed modules are searched first, and then the current folder."""
    function = value
    if isinstance(value, str):
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            import pkgutil

            function = pkgutil.resolve_name(value)
        except Exception as error:  # Importing runs the user's code.
            raise InputError(
                f"`{name}` cannot load {show(value)}: {type(error).__name__} {show(str(error))}. "
                "Put the module in the current folder or on PYTHONPATH, and check that it imports."
            ) from error
    if not callable(function):
        raise refused(value, name, "the name of a function")
    return function  # type: ignore[no-any-return]


def name_of(value: Any) -> str | None:
    """The function's name, as a checkpoint records it."""
    if value is None or isinstance(value, str):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"
