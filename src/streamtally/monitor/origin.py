"""Where a monitor's events come from and what it has warned of, for a report's `about`."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence

from streamtally.report.about import About
from streamtally.spec import Spec

_WARNINGS = 20


class Origin:
    def __init__(self) -> None:
        self._sources: dict[str, None] = {}
        self._folders: set[str] = set()
        self._said: deque[str] = deque(maxlen=_WARNINGS)

    def note(self, sources: Sequence[str], spec: Spec) -> None:
        for source in filter(None, (*sources, spec.truth_from)):
            self._sources[_name_of(source)] = None
            if "://" not in source:
                self._folders.add(os.path.dirname(source.rstrip("/")))

    def recording(self, warn: Callable[[str], None]) -> Callable[[str], None]:
        def record(text: str) -> None:
            self._said.append(text)
            warn(text)

        return record

    def about(self, spec: Spec, counted: Spec, in_store: bool) -> About:
        """`counted` are the settings of the shard, which a store or a saved file may have set."""
        return About(
            title=spec.title or spec.name,
            sources=tuple(self._sources),
            folders=tuple(filter(None, self._folders)),
            model=spec.model,
            own_times=spec.time is not None,
            has_history=(in_store or counted.history != "none") and spec.retention != 0,
            said=tuple(dict.fromkeys(self._said.copy())),
        )


def _name_of(source: str) -> str:
    if source == "-":
        return "standard input"
    if "://" not in source:
        return os.path.basename(source.rstrip("/")) or source
    scheme, _, rest = source.partition("://")
    place = rest.partition("?")[0].rpartition("@")[2]
    return f"{place.partition('/')[2].rstrip('/').rpartition('/')[2]} ({scheme})".strip()
