"""Users' columns and values as valid, distinct Prometheus labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Labels = Mapping[str, str]

OWN_LABELS = ("class", "average", "reason", "rule", "topic", "partition", "le", "quantile")


def label_value(value: object) -> str:
    """A user's value as UTF-8 text. The client library escapes it."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def group_label_names(columns: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """A valid and distinct label name for each column: its own, wherever that can be."""
    used, names = {*OWN_LABELS, "job", "instance", *taken}, []
    for column in columns:
        # promtool takes camelCase for a fault.
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)
        name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
        if not name[:1].isalpha() or name in used:
            name = f"by_{name}".rstrip("_")
        stem, number = name, 1
        while name in used:
            number += 1
            name = f"{stem}_{number}"
        used.add(name)
        names.append(name)
    return names


def group_labels(names: Sequence[str], keys: Iterable[tuple[Any, ...]]) -> list[Labels]:
    """Distinct labels for each key. Where two values would read alike, text is quoted."""
    keys = list(keys)
    spellings = []
    for column in zip(*keys, strict=True):
        spelled = {value: label_value(value) for value in column if not isinstance(value, str)}
        used = set(spelled.values())
        for value in sorted({value for value in column if isinstance(value, str)}):
            text = label_value(value)
            while text in used:
                text = f'"{text}"'
            used.add(text)
            spelled[value] = text
        spellings.append(spelled)
    return [
        {name: spelled[value] for name, spelled, value in zip(names, spellings, key, strict=True)}
        for key in keys
    ]
