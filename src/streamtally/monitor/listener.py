"""The callbacks through which a monitor reports warnings and progress."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple


class Listener(NamedTuple):
    """By default, warnings go through Python's own, and progress goes nowhere."""

    warn: Callable[[str], None] = warnings.warn
    # Gets what is being done, and the share of it that is done if that is known.
    progress: Callable[[str, float | None], None] = lambda text, share: None
    # Gets each warning about rows or scores that were not counted, once for each kind.
    left_out: Callable[[str], None] = warnings.warn
